/* For suggesting a name in place of one that was mistyped. */
#ifndef COMMON_EDIT_DISTANCE_H
#define COMMON_EDIT_DISTANCE_H

#include <string.h>

enum { MAX_COMPARED = 96 }; /* the bytes of a name that count; any others are ignored */

/* Levenshtein's distance: the fewest insertions, deletions and replacements that turn a into b. */
static inline size_t edit_distance(const char *a, const char *b) {
    const size_t a_length = strnlen(a, MAX_COMPARED), b_length = strnlen(b, MAX_COMPARED);
    size_t row[MAX_COMPARED + 1];
    for (size_t j = 0; j <= b_length; j++) row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            const size_t replace = diagonal + (a[i] != b[j]);
            const size_t add_or_drop = 1 + (row[j] < row[j + 1] ? row[j] : row[j + 1]);
            diagonal = row[j + 1];
            row[j + 1] = replace < add_or_drop ? replace : add_or_drop;
        }
    }
    return row[b_length];
}

#endif
