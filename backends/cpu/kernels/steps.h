/* The f32 arithmetic of docs/numerics.md. A step is that arithmetic on one vector of a row:
 *
 *   sum step    x = addend + residual, stored as the sum       (only with a residual)
 *               squares  += x * x
 *               products += g * x, where g = dy * scale        (only in backward)
 *
 *   write step  x_hat = x * rstd
 *     forward   y = early_rounding(x_hat) * scale
 *     backward  dx = (g - x_hat * mean_g_xhat) * rstd + dsum
 *               dweight += dy * x_hat
 *
 * It is written once, for every dtype, option and instruction set. Where the format is a constant,
 * the compiler keeps only the lines that the format needs. `i` and `count` are as in elements.h.
 *
 * A step loads its inputs before it stores the caller's output, which may be the same memory. */
#ifndef CPU_KERNELS_STEPS_H
#define CPU_KERNELS_STEPS_H

#include "elements.h"

/* What the steps need to know of a row, other than its operands. */
typedef struct row_factors {
    float weight_offset;
    bool has_dsum; /* is not part of the format, since that would double the backward passes */

    /* For the write step only. */
    float rstd;
    float negated_mean_g_xhat;
    float
        *dweight_partial; /* the partial row to add to, which is padded to whole vectors; or NULL */
    bool starts_partial;  /* nothing is in that row yet, so its content is not read */
} row_factors;

/* scale = weight + weight_offset, or 1 without a weight. */
INLINE vec load_scale(const norm_row *row, const norm_format *format, const row_factors *factors,
                      int64_t i, int64_t count) {
    if (!has(format, WEIGHT)) return vec_splat(1);
    /* Beside paired rows, an f32 weight is always the prepared scale. Its lanes are already in the
     * paired order, so its last vector must be loaded whole. */
    const bool is_in_paired_order = format->paired && format->dtype[WEIGHT] == RMS_F32;
    const vec weight = load(view_of(row, format, WEIGHT), i, is_in_paired_order ? LANES : count);
    return format->adds_weight_offset ? vec_add(weight, vec_splat(factors->weight_offset)) : weight;
}

/* --- The sum step --- */

/* 16 chains of each of a row's two sums. Forward leaves the products at zero. */
typedef struct vector_sums {
    vec squares, products;
} vector_sums;

INLINE vector_sums zero_sums(void) { return (vector_sums){vec_splat(0), vec_splat(0)}; }

INLINE vector_sums add_sums(vector_sums a, vector_sums b) {
    return (vector_sums){vec_add(a.squares, b.squares), vec_add(a.products, b.products)};
}

/* Adds one more term to each of 16 chains. */
INLINE vector_sums sum_step(const norm_row *row, const norm_format *format,
                            const row_factors *factors, vector_sums chains, int64_t i,
                            int64_t count) {
    if (has(format, RESIDUAL)) {
        /* The sum is loaded again below, because what gets normalized is its rounded value. */
        const vec sum = vec_add(load(view_of(row, format, ADDEND), i, count),
                                load(view_of(row, format, RESIDUAL), i, count));
        store(view_of(row, format, X), i, count, sum, false);
    }
    const vec x = load(view_of(row, format, X), i, count);
    chains.squares = vec_fma(x, x, chains.squares);
    if (is_backward(format)) {
        const vec g = vec_mul(load(view_of(row, format, DY), i, count),
                              load_scale(row, format, factors, i, count));
        chains.products = vec_fma(g, x, chains.products);
    }
    return chains;
}

/* --- The write step --- */

/* Loads an input of the write step. `stream` says whether the step streams its output, which it
 * does only for whole vectors. */
INLINE vec load_for_write(row_view input, int64_t i, int64_t count, bool stream) {
    if (VEC_IS_ONE_REGISTER && stream && input.dtype == RMS_F32)
        return vec_load_beside_stream(element_address(input, i));
    return load(input, i, count);
}

INLINE vec round_early(const norm_format *format, vec x_hat) {
    if (!format->early_rounding) return x_hat;
    /* Any NaN that comes from a bf16 x is short, which allows a quicker rounding. */
    if (format->early_rounding == RMS_BF16 && format->dtype[X] == RMS_BF16)
        return vec_round_with_short_nans(x_hat);
    return vec_round(x_hat, format->early_rounding);
}

INLINE void add_to_dweight(const row_factors *factors, int64_t i, vec dy, vec x_hat) {
    float *partial = factors->dweight_partial + i;
    const vec so_far = factors->starts_partial ? vec_splat(0) : vec_load(partial, RMS_F32);
    vec_store(partial, RMS_F32, vec_fma(dy, x_hat, so_far), false);
}

/* Writes 16 elements of y, or of dx and dweight. */
INLINE void write_step(const norm_row *row, const norm_format *format, const row_factors *factors,
                       int64_t i, int64_t count, bool stream) {
    const vec rstd = vec_splat(factors->rstd);
    const vec scale = load_scale(row, format, factors, i, count);
    const vec x_hat = vec_mul(load_for_write(view_of(row, format, X), i, count, stream), rstd);
    if (!is_backward(format)) {
        const vec y = vec_mul(round_early(format, x_hat), scale);
        store(view_of(row, format, OUT), i, count, y, stream);
        return;
    }

    const vec dy = load_for_write(view_of(row, format, DY), i, count, stream);
    const vec g = vec_mul(dy, scale);
    const vec projected_g = vec_fma(x_hat, vec_splat(factors->negated_mean_g_xhat), g);
    if (factors->dweight_partial) add_to_dweight(factors, i, dy, x_hat);
    if (has(format, WEIGHTED))
        store(view_of(row, format, WEIGHTED), i, count, vec_mul(x_hat, scale), false);
    if (!has(format, OUT)) return;

    vec dx;
    if (factors->has_dsum) {
        const vec dsum = load_for_write(view_of(row, format, DSUM), i, count, stream);
        dx = vec_fma(projected_g, rstd, dsum);
    } else {
        dx = vec_mul(projected_g, rstd);
    }
    store(view_of(row, format, OUT), i, count, dx, stream);
}

#endif
