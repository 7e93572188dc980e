/* The table's rows, by type. */
#include "io/models/table/table.h"

#include <string.h>

#define GATE(need, order, activation)                                                              \
    .gating = RMS_GATE_##need, .gate_order = RMS_GATE_##order, .gate_activation = RMS_##activation

/* Sorted by type. */
static const table_row rows[] = {
#include "table.inc"
    {.type = ""},
};

const table_row *rows_of(const char *type) {
    size_t low = 0, high = sizeof rows / sizeof *rows - 1;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (strcmp(rows[middle].type, type) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return &rows[low];
}
