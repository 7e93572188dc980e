/* One norm row that is computed in f64, and so by itself and not as part of a tile. It is either a
 * row of a call that has an f64 operand, or a rescued row of any other call. */
#ifndef CPU_KERNELS_F64_ROW_H
#define CPU_KERNELS_F64_ROW_H

#include "../../tile.h"

typedef struct f64_row {
    int64_t width;
    line x, dy, dsum, out; /* as in a norm_tile */
    line weight;           /* the caller's, and not the prepared scale */
    line weighted;         /* if present, backward stores x_hat * scale there */
    double eps, weight_offset;
    rms_statistic statistic;
    rms_dtype early_rounding;
    bool is_rescued;
    bool prefetches; /* the next row is to be prefetched while this one is written */
    bool streams;    /* `out` is f64, and is written past the cache */

    /* This row's group of the current partial row, which has been initialized; or NULL. It is f32
     * for a rescued row. Otherwise it is f64, and `large_dweight_terms` goes with it. */
    void *dweight_partial;
    double *large_dweight_terms; /* see extreme.h */
    bool partial_is_paired;
} f64_row;

/* Adding -0 changes no value, whereas adding 0 would turn a weight of -0 into 0. */
INLINE double offset_to_add(double weight_offset) {
    return weight_offset != 0 ? weight_offset : -0.0;
}

#endif
