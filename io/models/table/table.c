#include "io/models/table/table.h"

#include <string.h>

/* table.inc writes the three fields of a gate as, for example, GATE(OPTIONAL, BEFORE, SILU). */
#define GATE(need, order, activation)                                                              \
    .gating = RMS_GATE_##need, .gate_order = RMS_GATE_##order,                                     \
    .gate_activation = RMS_GATE_##activation

/* The rows are sorted by type. */
static const table_row rows[] = {
#include "io/models/table/table.inc"
};
enum { ROW_COUNT = sizeof rows / sizeof *rows };

row_range table_rows(const char *type) {
    /* A binary search finds the first row whose type does not come before this one. */
    size_t first = 0, limit = ROW_COUNT;
    while (first < limit) {
        const size_t middle = (first + limit) / 2;
        if (strcmp(rows[middle].type, type) < 0) {
            first = middle + 1;
        } else {
            limit = middle;
        }
    }
    size_t end = first;
    while (end < ROW_COUNT && strcmp(rows[end].type, type) == 0) end++;
    return (row_range){.begin = rows + first, .end = rows + end};
}

size_t table_row_index(const table_row *row) { return (size_t)(row - rows); }
