/* Collects the names that are nearest to one that was not found, for an error message. Set
 * `wanted`, leave the rest zero, and offer each name that exists. */
#ifndef IO_SUPPORT_SUGGESTIONS_H
#define IO_SUPPORT_SUGGESTIONS_H

#include <stddef.h>

enum { MAX_SUGGESTIONS = 5, MAX_SUGGESTION_BYTES = 120 };

typedef struct suggestion {
    const char *name; /* borrowed */
    size_t distance;
} suggestion;

typedef struct suggestions {
    const char *wanted; /* if this is "", the first names that are offered are kept */
    int count;
    suggestion nearest[MAX_SUGGESTIONS]; /* the nearest first */
    char text[MAX_SUGGESTIONS * (MAX_SUGGESTION_BYTES + sizeof ", ''")];
} suggestions;

void suggestions_offer(suggestions *list, const char *name);

/* Returns the names in the form 'a', 'b'. The string is part of the list. */
const char *suggestions_text(suggestions *list);

#endif
