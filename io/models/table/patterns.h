/* Matches the name of a tensor against a pattern of the table. In a pattern:
 *
 *   #      stands for a number, such as that of a layer
 *   {a,b}  stands for a or b, which are two different norms
 *   (a|b)  stands for a or b, which are two spellings of one norm
 *
 * Groups may nest, and an alternative may be empty. Any other character stands for itself. Patterns
 * come only from the table, so their brackets are known to balance. */
#ifndef IO_MODELS_TABLE_PATTERNS_H
#define IO_MODELS_TABLE_PATTERNS_H

#include <stdbool.h>
#include <stddef.h>

#include "io/models/model.h"

/* Tells one norm from another, whatever their spellings. It is a string of the numbers in the name
 * and the choices among braces, and is only good for comparing with another. */
typedef struct norm_identity {
    char text[2 * MAX_LAYER_NAME_BYTES];
} norm_identity;

void identity_add_number(norm_identity *identity, size_t number);

/* Whether the whole text from `name` up to `end` matches. Only a match adds to the identity. */
bool pattern_matches(const char *pattern, const char *name, const char *end,
                     norm_identity *identity);

#endif
