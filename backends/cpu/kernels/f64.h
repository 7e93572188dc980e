/* Computes one row of the norm in f64. Two kinds of row come here:
 *
 *   - A rescued row of an f32 call. Its bits are defined under "Rescued rows" in docs/numerics.md:
 *     scale, g and x_hat are still rounded to f32, and so is its part of dweight.
 *   - Every row of a call that has an f64 operand. If its values are so large or small that even
 *     f64 could overflow or underflow, it goes on to extreme.c.
 *
 * Both take their sums in the same order as the f32 passes, so their bits too are the same on every
 * instruction set. */
#ifndef CPU_KERNELS_F64_H
#define CPU_KERNELS_F64_H

#include <math.h>

#include "extreme.h"
#include "f64_segment.h"
#include "scale.h"

typedef struct f64_row {
    const cpu_plan *plan;
    norm_row row;           /* with the caller's weight, not the prepared scale */
    void *dweight_partial;  /* initialized, in the plan's working dtype; or NULL */
    bool partial_is_paired; /* its lanes are in the paired order */
} f64_row;

INLINE row_view f64_operand(const f64_row *row, norm_operand operand) {
    return (row_view){.address = row->row.address[operand],
                      .dtype = row->plan->format.dtype[operand]};
}

/* The functions below take `rescued` as a constant, so that their loops have no branch. */
INLINE double to_f32_if(bool rescued, double value) { return rescued ? (float)value : value; }

INLINE double scale_of(bool rescued, double weight, double offset) {
    return to_f32_if(rescued, weight + offset);
}

INLINE double g_of(bool rescued, double dy, double weight, double offset) {
    return to_f32_if(rescued, dy * scale_of(rescued, weight, offset));
}

/* --- The sums --- */

/* The 16 lanes of each of a row's sums, before the fold. Forward does not set the products. */
typedef struct f64_sums {
    double squares[LANES], products[LANES];
} f64_sums;

/* Sums a * b along the 64 chains of a padded segment, and adds those in pairs into 16 lanes. */
INLINE void dot_segment(const double *a, const double *b, int64_t count, double lanes[LANES]) {
    double chains[LINK];
    if (count == SEGMENT) { /* each chain stays in a register */
#pragma omp simd
        for (int c = 0; c < LINK; c++) {
            double chain = a[c] * b[c];
#pragma GCC unroll 3
            for (int64_t i = c + LINK; i < c + SEGMENT; i += LINK) chain = fma(a[i], b[i], chain);
            chains[c] = chain;
        }
    } else {
#pragma omp simd
        for (int c = 0; c < LINK; c++) chains[c] = a[c] * b[c];
        for (int64_t i = LINK; i < count; i += LINK) {
#pragma omp simd
            for (int c = 0; c < LINK; c++) chains[c] = fma(a[i + c], b[i + c], chains[c]);
        }
    }
#pragma omp simd
    for (int c = 0; c < LANES; c++)
        lanes[c] =
            (chains[c] + chains[LANES + c]) + (chains[2 * LANES + c] + chains[3 * LANES + c]);
}

INLINE void compute_g(bool rescued, const double *dy, const double *weight, double offset,
                      int64_t count, double *g) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++) g[i] = g_of(rescued, dy[i], weight[i], offset);
}

OUT_OF_LINE void sum_segment_in_f64(const f64_row *row, row_segment segment, f64_sums *sums) {
    const cpu_plan *plan = row->plan;
    f64_buffer buffers[3];
    const double *x = read_segment(f64_operand(row, X), segment, 0, buffers[0]);
    dot_segment(x, x, segment.count, sums->squares);
    if (!is_backward(&plan->format)) return;

    const double *dy = read_segment(f64_operand(row, DY), segment, 0, buffers[1]);
    const double *weight = read_segment(f64_operand(row, WEIGHT), segment, 1, buffers[2]);
    double *g = buffers[1];
    if (plan->in_f64) {
        compute_g(false, dy, weight, offset_to_add(plan), padded_count(segment), g);
    } else {
        compute_g(true, dy, weight, offset_to_add(plan), padded_count(segment), g);
    }
    dot_segment(g, x, segment.count, sums->products);
}

INLINE void add_lanes(double to[LANES], const double from[LANES]) {
#pragma omp simd
    for (int i = 0; i < LANES; i++) to[i] += from[i];
}

/* Sums `count` elements, by adding their segments in pairs. That is the same as splitting them at
 * the largest power of two that leaves a remainder, and adding the sums of the two sides. */
OUT_OF_LINE void sum_in_f64(const f64_row *row, int64_t start, int64_t count, f64_sums *sums) {
    if (count <= SEGMENT) {
        sum_segment_in_f64(row, (row_segment){.start = start, .count = count}, sums);
        return;
    }
    const int64_t left_count = INT64_C(1) << (bit_length(count - 1) - 1);
    f64_sums right;
    sum_in_f64(row, start, left_count, sums);
    sum_in_f64(row, start + left_count, count - left_count, &right);
    add_lanes(sums->squares, right.squares);
    if (is_backward(&row->plan->format)) add_lanes(sums->products, right.products);
}

/* Overwrites the lanes. Adding 0 at the end turns a sum of -0 into 0. */
static double fold_in_f64(double lanes[LANES]) {
    for (int half = LANES / 2; half > 0; half /= 2) {
        for (int i = 0; i < half; i++) lanes[i] += lanes[i + half];
    }
    return lanes[0] + 0.0;
}

typedef struct f64_statistics {
    double mean_square; /* with eps added */
    double rstd;
    double mean_g_xhat; /* 0 in forward */
} f64_statistics;

static f64_statistics statistics_in_f64(const f64_row *row) {
    const cpu_plan *plan = row->plan;
    f64_sums sums;
    sum_in_f64(row, 0, plan->width, &sums);
    const double inverse_width = 1 / (double)plan->width;
    f64_statistics statistics = {0};
    statistics.mean_square = fma(fold_in_f64(sums.squares), inverse_width, plan->call->eps);
    statistics.rstd = 1 / sqrt(statistics.mean_square);
    if (is_backward(&plan->format))
        statistics.mean_g_xhat = fold_in_f64(sums.products) * inverse_width * statistics.rstd;
    return statistics;
}

/* --- The outputs --- */

/* Stores one segment of x * rstd * scale. `buffer` may be the one that holds x. */
INLINE void write_weighted(bool rescued, row_view output, row_segment segment, const double *x,
                           double rstd, const double *weight, double offset, f64_buffer buffer) {
    double *result = place_to_compute(output, segment, buffer);
#pragma omp simd
    for (int64_t i = 0; i < padded_count(segment); i++)
        result[i] = to_f32_if(rescued, x[i] * rstd) * scale_of(rescued, weight[i], offset);
    write_segment(output, segment, result);
}

INLINE void write_y_segment(bool rescued, const f64_row *row, row_segment segment, double rstd,
                            f64_buffer buffers[2]) {
    const rms_dtype early_rounding = row->plan->format.early_rounding;
    const double *x = read_segment(f64_operand(row, X), segment, 0, buffers[0]);
    const double *weight = read_segment(f64_operand(row, WEIGHT), segment, 1, buffers[1]);
    if (early_rounding) {
        /* Rounding does not vectorize, so it has a loop of its own, which leaves x normalized. */
        for (int64_t i = 0; i < padded_count(segment); i++)
            buffers[0][i] = rms_round(to_f32_if(rescued, x[i] * rstd), early_rounding);
        x = buffers[0];
        rstd = 1;
    }
    write_weighted(rescued, f64_operand(row, OUT), segment, x, rstd, weight,
                   offset_to_add(row->plan), buffers[0]);
}

/* A rescued row adds to the same f32 partial row as the ordinary rows around it. */
INLINE void add_to_f32_dweight(const f64_row *row, row_segment segment, const double *x,
                               const double *dy, double rstd) {
    float *partial = (float *)row->dweight_partial + segment.start;
    for (int64_t i = 0; i < segment.count; i += LANES) {
        double wide_x_hat[LANES];
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++) wide_x_hat[lane] = x[i + lane] * rstd;
        vec x_hat = vec_from_f64(wide_x_hat), gradient = vec_from_f64(dy + i);
        if (row->partial_is_paired) {
            x_hat = vec_pair(x_hat);
            gradient = vec_pair(gradient);
        }
        const vec so_far = vec_load(partial + i, RMS_F32);
        vec_store(partial + i, RMS_F32, vec_fma(gradient, x_hat, so_far), false);
    }
}

INLINE void add_to_f64_dweight(const f64_row *row, row_segment segment, const double *x,
                               const double *dy, double rstd) {
    double *partial = (double *)row->dweight_partial + segment.start;
#pragma omp simd
    for (int64_t i = 0; i < padded_count(segment); i++)
        partial[i] = fma(dy[i], x[i] * rstd, partial[i]);
}

/* dx comes last, since it may overwrite x or dy. */
INLINE void write_gradients_segment(bool rescued, const f64_row *row, row_segment segment,
                                    double rstd, double mean_g_xhat, f64_buffer buffers[4]) {
    const norm_format *format = &row->plan->format;
    const double *x = read_segment(f64_operand(row, X), segment, 0, buffers[0]);
    const double *dy = read_segment(f64_operand(row, DY), segment, 0, buffers[1]);
    if (row->dweight_partial && rescued) add_to_f32_dweight(row, segment, x, dy, rstd);
    if (row->dweight_partial && !rescued) add_to_f64_dweight(row, segment, x, dy, rstd);

    const double *weight = read_segment(f64_operand(row, WEIGHT), segment, 1, buffers[2]);
    const double offset = offset_to_add(row->plan);
    if (has(format, WEIGHTED))
        write_weighted(rescued, f64_operand(row, WEIGHTED), segment, x, rstd, weight, offset,
                       buffers[3]);

    /* The loop vectorizes only if it always loads dsum. Without one, it loads x and ignores it. */
    const bool has_dsum = has(format, DSUM);
    const double *dsum =
        has_dsum ? read_segment(f64_operand(row, DSUM), segment, 0, buffers[3]) : x;
    double *dx = place_to_compute(f64_operand(row, OUT), segment, buffers[0]);
#pragma omp simd
    for (int64_t i = 0; i < padded_count(segment); i++) {
        const double g = g_of(rescued, dy[i], weight[i], offset);
        const double projected_g = fma(-(x[i] * rstd), mean_g_xhat, g);
        const double addend = dsum[i];
        dx[i] = fma(projected_g, rstd, has_dsum ? addend : -0.0);
    }
    write_segment(f64_operand(row, OUT), segment, dx);
}

/* Prefetches the next row while this one is written. It guesses that the rows are adjacent. */
INLINE void prefetch_next_row(const f64_row *row, norm_operand operand, row_segment segment) {
    const row_view view = f64_operand(row, operand);
    const uintptr_t next = (uintptr_t)element_address(view, row->plan->width + segment.start);
    for (int64_t at = 0; at < segment.count * rms_dtype_size(view.dtype); at += CACHE_LINE_BYTES)
        __builtin_prefetch((const void *)(next + (uintptr_t)at));
}

INLINE void write_outputs(bool rescued, const f64_row *row, double rstd, double mean_g_xhat) {
    const cpu_plan *plan = row->plan;
    f64_buffer buffers[4];
    for (int64_t start = 0; start < plan->width; start += SEGMENT) {
        const row_segment segment = segment_at(start, plan->width);
        if (!rescued && plan->exceeds_cache) {
            prefetch_next_row(row, X, segment);
            prefetch_next_row(row, DY, segment);
        }
        if (is_backward(&plan->format)) {
            write_gradients_segment(rescued, row, segment, rstd, mean_g_xhat, buffers);
        } else {
            write_y_segment(rescued, row, segment, rstd, buffers);
        }
    }
}

/* These are out of line so that their buffers and the sums' are not on the stack at once. */
OUT_OF_LINE void write_rescued_row(const f64_row *row, double rstd, double mean_g_xhat) {
    write_outputs(true, row, rstd, mean_g_xhat);
}

OUT_OF_LINE void write_f64_row(const f64_row *row, double rstd, double mean_g_xhat) {
    write_outputs(false, row, rstd, mean_g_xhat);
}

/* --- Values that are extreme even for f64 ---
 *
 * No step on the way to a result has more than six factors. If each is within 2^-160 to 2^160, then
 * their product stays inside f64's range. */

#define MAX_SAFE_EXPONENT 160
#define MIN_SAFE_MEAN_SQUARE 0x1p-320
#define MAX_SAFE_MEAN_SQUARE 0x1p320

INLINE int64_t bits_of_power_of_two(int exponent) { return (int64_t)(exponent + 1023) << 52; }

/* Whether any value is finite and not zero, but outside the safe range. It compares bit patterns by
 * subtracting them and collecting the signs, which vectorizes on every instruction set. */
static bool has_extreme_exponent(const double *values, int64_t count) {
    const int64_t smallest = bits_of_power_of_two(-MAX_SAFE_EXPONENT);
    const int64_t largest = bits_of_power_of_two(MAX_SAFE_EXPONENT);
    const int64_t infinity = bits_of_power_of_two(1024);
    int64_t signs = 0;
#pragma omp simd reduction(| : signs)
    for (int64_t i = 0; i < count; i++) {
        int64_t magnitude;
        memcpy(&magnitude, &values[i], sizeof magnitude);
        magnitude &= INT64_MAX;
        const int64_t negative_if_tiny = (0 - magnitude) & (magnitude - smallest);
        const int64_t negative_if_huge = (largest - magnitude) & (magnitude - infinity);
        signs |= negative_if_tiny | negative_if_huge;
    }
    return signs < 0;
}

static bool has_extreme_element(row_view row, int64_t count) {
    switch (row.dtype) {
    case RMS_F64: return has_extreme_exponent((const double *)row.address, count);
    case RMS_F32: /* these have no values outside the safe range */
    case RMS_F16:
    case RMS_BF16:
    case RMS_DTYPE_NONE: break;
    }
    return false;
}

/* Whether the weight of any group, or its offset, is extreme. */
static bool has_extreme_scale(const cpu_plan *plan) {
    if (!plan->tensors[WEIGHT]) return false;
    return has_extreme_exponent(&plan->call->weight_offset, 1) ||
           has_extreme_element(callers_weight(plan, 0), plan->call->width);
}

/* Forward need not scan x if its mean square is safe, since it has no other products of x. */
static bool has_extreme_inputs(const f64_row *row, double mean_square) {
    const cpu_plan *plan = row->plan;
    const bool mean_square_is_safe =
        mean_square > MIN_SAFE_MEAN_SQUARE && mean_square < MAX_SAFE_MEAN_SQUARE;
    if (mean_square_is_safe && !is_backward(&plan->format)) return false;
    return has_extreme_element(f64_operand(row, X), plan->width) ||
           has_extreme_element(f64_operand(row, DY), plan->width) ||
           (!mean_square_is_safe && has_extreme_exponent(&plan->call->eps, 1));
}

/* --- A whole row --- */

/* With a residual, the f32 pass has already stored the sum. */
static void compute_rescued_row(const f64_row *row) {
    const f64_statistics statistics = statistics_in_f64(row);
    write_rescued_row(row, statistics.rstd, statistics.mean_g_xhat);
}

OUT_OF_LINE void add_residual_in_f64(const f64_row *row) {
    const int64_t width = row->plan->width;
    f64_buffer buffers[2];
    for (int64_t start = 0; start < width; start += SEGMENT)
        add_segments(f64_operand(row, ADDEND), f64_operand(row, RESIDUAL), f64_operand(row, SUM),
                     segment_at(start, width), buffers);
}

/* For a call with an f64 operand. `scale_is_extreme` is what has_extreme_scale gave. */
static void compute_f64_row(const f64_row *row, bool scale_is_extreme) {
    if (has(&row->plan->format, RESIDUAL)) add_residual_in_f64(row);
    const f64_statistics statistics = statistics_in_f64(row);
    if (scale_is_extreme || has_extreme_inputs(row, statistics.mean_square)) {
        compute_extreme_row(row->plan, &row->row, row->dweight_partial);
    } else {
        write_f64_row(row, statistics.rstd, statistics.mean_g_xhat);
    }
}

#endif
