#include "check/compare/error_map.h"

#include <rmsnorm/scalar.h>

void start_map(rms_error_map *map, int64_t rows, int64_t columns) {
    *map = (rms_error_map){.rows = rows, .columns = columns};
}

/* Spreads `count` rows or columns evenly over at most `cells` cells. */
static int64_t cell_of(int64_t index, int64_t count, int64_t cells) {
    return count <= cells ? index : index * cells / count;
}

void add_to_map(rms_error_map *map, int64_t index, double ulp) {
    if (ulp == 0) return;
    const int64_t row = cell_of(index / map->columns, map->rows, RMS_MAP_ROWS);
    const int64_t column = cell_of(index % map->columns, map->columns, RMS_MAP_COLUMNS);
    if (ulp > map->ulp[row][column]) map->ulp[row][column] = (float)rms_round(ulp, RMS_F32);
}
