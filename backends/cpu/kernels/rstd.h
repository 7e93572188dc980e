/* The stage between a tile's sums and its outputs. It computes each row's rstd, and in backward its
 * mean(g * x_hat), in f64 as docs/numerics.md says. It also marks the rows that must be rescued. */
#ifndef CPU_KERNELS_RSTD_H
#define CPU_KERNELS_RSTD_H

#include "rescue.h"
#include "share.h"

/* The f64 values in one register, or in two of NEON's. */
#define ROWS_AT_ONCE (VEC_IS_ONE_REGISTER ? 8 : 4)

INLINE row_statistics statistics_of(const share_state *share, const row_tile *tile, int64_t j,
                                    double eps) {
    const double mean_square = fma(tile->squares[j], share->inverse_width, eps);
    const double rstd = 1 / sqrt(mean_square);
    /* Adding 0 turns a sum of -0 into 0. A sum of squares is never -0. */
    const double mean_g_x = (tile->products[j] + 0.0F) * share->inverse_width;
    return (row_statistics){.mean_square = mean_square,
                            .rstd = rstd,
                            .mean_g_x = mean_g_x,
                            .mean_g_xhat = mean_g_x * rstd};
}

/* It returns an int and uses & in place of &&, so that the loop below has no branches. */
INLINE int has_magnitude_within(float value, float low, float high) {
    return (fabsf(value) >= low) & (fabsf(value) <= high);
}

/* A quick test in f32, which nearly every tile passes. Each limit is one of rescue.h's, moved
 * inwards by a factor of two to leave room for rounding. */
INLINE bool is_far_from_rescue(const share_state *share, const row_tile *tile) {
    const float min_rstd = (float)(2 / sqrt(MAX_MEAN_SQUARE));
    const float max_rstd = (float)(0.5 / sqrt(MIN_MEAN_SQUARE));
    const float max_mean_g_xhat = (float)(0.5 * MAX_MEAN_G_XHAT);
    const float min_products =
        is_backward(&share->pass.format) ? (float)(2 * MIN_MEAN_G_X) * (float)share->pass.width : 0;
    const int count = (int)tile->count;
    int all_are_far = 1;
#pragma omp simd simdlen(ROWS_AT_ONCE) reduction(& : all_are_far)
    for (int j = 0; j < count; j++)
        all_are_far &= has_magnitude_within(tile->rstd[j], min_rstd, max_rstd) &
                       has_magnitude_within(tile->negated_mean_g_xhat[j], 0, max_mean_g_xhat) &
                       has_magnitude_within(tile->products[j], min_products, INFINITY);
    return all_are_far;
}

OUT_OF_LINE void mark_rescued_rows(const share_state *share, row_tile *tile) {
    const cpu_plan *plan = share->plan;
    for (int64_t j = 0; j < tile->count; j++) {
        const norm_row row = row_of_tile(tile, share->pass.strides, j);
        if (needs_rescue(plan, &row, tile->group[j],
                         statistics_of(share, tile, j, plan->call->eps)))
            tile->rescued_rows |= UINT64_C(1) << j;
    }
}

static void compute_rstd(const share_state *share, row_tile *tile) {
    const double eps = share->plan->call->eps;
    const int count = (int)tile->count;
#pragma omp simd simdlen(ROWS_AT_ONCE)
    for (int j = 0; j < count; j++) {
        const row_statistics statistics = statistics_of(share, tile, j, eps);
        tile->rstd[j] = (float)statistics.rstd;
        tile->negated_mean_g_xhat[j] = -(float)statistics.mean_g_xhat;
    }
    tile->rescued_rows = 0;
    if (!is_far_from_rescue(share, tile)) mark_rescued_rows(share, tile);
}

#endif
