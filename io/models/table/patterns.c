/* The patterns in which the table names tensors. */
#include <string.h>

#include "io/models/table/table.h"

static bool separates(char letter) { return letter == ',' || letter == '|'; }

/* From the bracket or separator before an option to the one after it. */
static const char *past_option(const char *pattern) {
    for (int depth = 0;;) {
        const char letter = *++pattern;
        if (letter == '{' || letter == '(') depth++;
        if (letter == '}' || letter == ')') depth--;
        if (depth < 0 || (depth == 0 && separates(letter))) return pattern;
    }
}

static void note(identity *found, const char *text, size_t length) {
    const size_t used = strlen(found->text);
    (void)snprintf(found->text + used, sizeof found->text - used, "%.*s.", (int)length, text);
}

void note_place(identity *found, size_t place) {
    char text[24];
    note(found, text, (size_t)snprintf(text, sizeof text, "%zu", place));
}

bool pattern_matches(const char *pattern, const char *text, const char *end, identity *found) {
    for (; !strchr("{(#", *pattern); pattern++) {
        while (separates(*pattern)) pattern = past_option(pattern);
        if (strchr("})", *pattern)) continue;
        if (text == end || *text++ != *pattern) return false;
    }
    if (!*pattern) return text == end;
    if (*pattern == '#') {
        const size_t digits = text < end ? strspn(text, "0123456789") : 0;
        if (!digits || !pattern_matches(pattern + 1, text + digits, end, found)) return false;
        note(found, text, digits);
        return true;
    }
    const char *option = pattern;
    while (!pattern_matches(option + 1, text, end, found)) {
        option = past_option(option);
        if (!separates(*option)) return false;
    }
    if (*pattern == '{') note_place(found, strlen(option));
    return true;
}
