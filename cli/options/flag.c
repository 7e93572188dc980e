#include "cli/options/flag.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void add_flag(flag_list *list, flag_info flag) {
    /* No input can cause this. It means that a new flag needs a larger MAX_FLAGS. */
    if (list->count == MAX_FLAGS) abort();
    list->flags[list->count++] = flag;
}

void add_flags(flag_list *list, const flag_info *table) {
    for (; table->name; table++) add_flag(list, *table);
}

const flag_info *flag_abbreviated(const flag_list *list, const char *name, size_t length) {
    const flag_info *found = NULL;
    int matches = 0;
    for (int i = 0; i < list->count; i++) {
        if (strncmp(list->flags[i].name, name, length) != 0) continue;
        found = &list->flags[i];
        if (found->name[length] == '\0') return found;
        matches++;
    }
    return matches == 1 ? found : NULL;
}

const flag_info *flag_named(const flag_list *list, const char *name, size_t length) {
    const flag_info *flag = flag_abbreviated(list, name, length);
    return flag && flag->name[length] == '\0' ? flag : NULL;
}

const flag_info *flag_with_letter(const flag_list *list, char letter) {
    for (int i = 0; letter && i < list->count; i++) {
        if (list->flags[i].letter == letter) return &list->flags[i];
    }
    return NULL;
}

value_text describe_value(const flag_info *flag) {
    value_text value = {""};
    if (flag->value_name) (void)snprintf(value.text, sizeof value.text, "%s", flag->value_name);
    for (int i = 0; flag->value == VALUE_CHOICE && flag->choices[i]; i++) {
        const size_t used = strlen(value.text);
        (void)snprintf(value.text + used, sizeof value.text - used, "%s%s", i > 0 ? "|" : "",
                       flag->choices[i]);
    }
    return value;
}
