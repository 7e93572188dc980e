/* Fills an rms_error_map: a small picture of a tensor, in which each cell holds the largest error
 * among the elements that it covers. */
#ifndef CHECK_COMPARE_ERROR_MAP_H
#define CHECK_COMPARE_ERROR_MAP_H

#include <rmsnorm/check.h>

/* Clears the map, for a tensor of this many rows and columns. */
void start_map(rms_error_map *map, int64_t rows, int64_t columns);

/* Records that the element at row-major `index` is off by `ulp`, which is not negative. */
void add_to_map(rms_error_map *map, int64_t index, double ulp);

#endif
