#include "io/support/suggestions.h"

#include <stdio.h>

#include "common/edit_distance.h"

void suggestions_offer(suggestions *list, const char *name) {
    const size_t distance = *list->wanted ? edit_distance(list->wanted, name) : 0;
    if (list->count < MAX_SUGGESTIONS) {
        list->count++;
    } else if (distance >= list->nearest[MAX_SUGGESTIONS - 1].distance) {
        return;
    }

    /* This is one step of an insertion sort. In a full list it overwrites the farthest name. */
    int index = list->count - 1;
    for (; index > 0 && list->nearest[index - 1].distance > distance; index--)
        list->nearest[index] = list->nearest[index - 1];
    list->nearest[index] = (suggestion){.name = name, .distance = distance};
}

const char *suggestions_text(suggestions *list) {
    char *end = list->text;
    for (int i = 0; i < list->count; i++)
        end += sprintf(end, "%s'%.*s'", i ? ", " : "", MAX_SUGGESTION_BYTES, list->nearest[i].name);
    return list->text;
}
