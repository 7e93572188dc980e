/* Names one element of an operand in a message, as "y[2, 17]" or "dweight[17]". */
#ifndef CHECK_COMPARE_ELEMENT_NAME_H
#define CHECK_COMPARE_ELEMENT_NAME_H

#include <inttypes.h>
#include <stdio.h>

#include "common/call.h"

/* Being a struct, it can be returned. Its text then lasts until the end of the statement. */
typedef struct element_name {
    char text[64];
} element_name;

/* An element of an array that has no rows. */
static inline element_name name_flat_element(const char *array, int64_t index) {
    element_name name;
    (void)snprintf(name.text, sizeof name.text, "%s[%" PRId64 "]", array, index);
    return name;
}

/* The row is left out for a flat operand, which is one row that all of x shares. */
static inline element_name name_element(rms_role role, bool is_flat, int64_t row, int64_t column) {
    if (is_flat) return name_flat_element(role_name(role), column);
    element_name name;
    (void)snprintf(name.text, sizeof name.text, "%s[%" PRId64 ", %" PRId64 "]", role_name(role),
                   row, column);
    return name;
}

#endif
