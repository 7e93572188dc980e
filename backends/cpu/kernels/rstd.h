/* The stage between a tile's sums and its outputs. It computes each norm row's rstd, and in
 * backward its mean(g * x_hat), in f64 as docs/reference/numerics.md says. A square root and a
 * division are slow, so it takes as many rows at once as a register holds. */
#ifndef CPU_KERNELS_RSTD_H
#define CPU_KERNELS_RSTD_H

#include "rescue.h"

/* The f32 values in one register, or in two of NEON's. */
#define ROWS_AT_ONCE (VEC_IS_ONE_REGISTER ? 16 : 8)
#define FEWEST_ROWS_AT_ONCE 8

/* It returns an int and uses & in place of &&, so that the loop below has no branches. */
INLINE int has_magnitude_within(float value, float low, float high) {
    return (fabsf(value) >= low) & (fabsf(value) <= high);
}

/* Whether a norm row is far from needing a rescue. That is a quick test in f32, which nearly every
 * row passes. Each of its limits is one of rescue.h's, moved inwards by a factor of two to leave
 * room for rounding. */
INLINE int is_ordinary(bool backward, row_values values, int j, double width) {
    const int rstd_is_ordinary = has_magnitude_within(
        values.rstd[j], (float)(2 / sqrt(MAX_MEAN_SQUARE)), (float)(0.5 / sqrt(MIN_MEAN_SQUARE)));
    if (!backward) return rstd_is_ordinary;
    return rstd_is_ordinary &
           has_magnitude_within(values.minus_mean_g_xhat[j], 0, (float)(0.5 * MAX_MEAN_G_XHAT)) &
           has_magnitude_within(values.products[j], (float)(2 * MIN_MEAN_G_X * width), INFINITY);
}

/* Sets one norm row's values, and returns whether they are ordinary. */
INLINE int compute_one_rstd(bool backward, row_values values, int j, double width,
                            statistic_terms terms) {
    const float products = backward ? values.products[j] : 0;
    const row_statistics exact = statistics_of_f32(values.squares[j], products, terms);
    values.rstd[j] = (float)exact.rstd;
    if (backward) values.minus_mean_g_xhat[j] = -(float)exact.mean_g_xhat;
    return is_ordinary(backward, values, j, width);
}

/* Takes so many rows at once, from row `j` on, for as long as that many are left. It returns the
 * next row. Each row that is not ordinary clears one of `all_ordinary`. */
INLINE int compute_rstd_of_rows(int at_once, bool backward, const norm_tile *tile, int j, int count,
                                statistic_terms terms, int all_ordinary[ROWS_AT_ONCE]) {
    const row_values values = tile->values;
    const double width = (double)tile->width;
    for (; j + at_once <= count; j += at_once) {
#pragma omp simd simdlen(ROWS_AT_ONCE)
        for (int k = 0; k < at_once; k++)
            all_ordinary[k] &= compute_one_rstd(backward, values, j + k, width, terms);
    }
    return j;
}

INLINE bool compute_rstd_in(bool backward, const norm_tile *tile, int count,
                            statistic_terms terms) {
    int j = 0, are_ordinary = 1;
    if (count >= FEWEST_ROWS_AT_ONCE) {
        int all_ordinary[ROWS_AT_ONCE];
        for (int k = 0; k < ROWS_AT_ONCE; k++) all_ordinary[k] = 1;
        j = compute_rstd_of_rows(ROWS_AT_ONCE, backward, tile, j, count, terms, all_ordinary);
        if (ROWS_AT_ONCE > FEWEST_ROWS_AT_ONCE)
            j = compute_rstd_of_rows(FEWEST_ROWS_AT_ONCE, backward, tile, j, count, terms,
                                     all_ordinary);
        for (int k = 0; k < ROWS_AT_ONCE; k++) are_ordinary &= all_ordinary[k];
    }
    for (; j < count; j++)
        are_ordinary &= compute_one_rstd(backward, tile->values, j, (double)tile->width, terms);
    return are_ordinary;
}

/* Each direction has one loop that clamps, and one that need not. */
INLINE bool compute_rstd_with(bool has_floor, const norm_tile *tile, int count,
                              statistic_terms terms) {
    terms.has_floor = has_floor;
    return tile->dy.dtype ? compute_rstd_in(true, tile, count, terms)
                          : compute_rstd_in(false, tile, count, terms);
}

static bool compute_rstd(const norm_tile *tile, int64_t count, rms_statistic statistic, double eps,
                         bool *is_suspect) {
    const statistic_terms terms = terms_of(statistic, eps, tile->width);
    if (terms.has_floor ? compute_rstd_with(true, tile, (int)count, terms)
                        : compute_rstd_with(false, tile, (int)count, terms))
        return true;
    const bool backward = tile->dy.dtype != RMS_DTYPE_NONE;
    for (int j = 0; j < count; j++)
        is_suspect[j] = !is_ordinary(backward, tile->values, j, (double)tile->width);
    return false;
}

#endif
