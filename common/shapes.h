/* Comparing and printing shapes. */
#ifndef COMMON_SHAPES_H
#define COMMON_SHAPES_H

#include <rmsnorm/tensor.h>

/* A shape as a string for a message. The string lasts until the end of the statement. */
#define SHAPE_TEXT(shape) (rms_shape_format(shape).text)

static inline bool dims_equal(const int64_t *a, const int64_t *b, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        if (a[i] != b[i]) return false;
    }
    return true;
}

static inline bool shape_equal(const rms_shape *a, const rms_shape *b) {
    return a->rank == b->rank && dims_equal(a->dims, b->dims, a->rank);
}

/* Whether `coarse` results from `fine` by merging neighbouring dimensions, and by adding or
 * removing dimensions of size 1. */
static inline bool is_flattening_of(rms_shape coarse, rms_shape fine) {
    uint64_t coarse_product = 1, fine_product = 1;
    int32_t next = 0;
    for (int32_t axis = 0; axis < coarse.rank; axis++) {
        coarse_product *= (uint64_t)coarse.dims[axis];
        while (fine_product < coarse_product && next < fine.rank)
            fine_product *= (uint64_t)fine.dims[next++];
        if (fine_product != coarse_product) return false;
    }
    while (next < fine.rank) fine_product *= (uint64_t)fine.dims[next++];
    return fine_product == coarse_product;
}

/* Whether two shapes hold the same rows in the same order, as [6, 8] and [1, 2, 3, 8] do. [3, 2, 8]
 * does not match the second, since it is more likely a transposition than a reshape. */
static inline bool same_rows(rms_shape a, rms_shape b) {
    if (a.rank > RMS_MAX_RANK || b.rank > RMS_MAX_RANK) return false;
    return shape_equal(&a, &b) || is_flattening_of(a, b) || is_flattening_of(b, a);
}

#endif
