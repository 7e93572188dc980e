/* The norm's formulas from docs/reference/numerics.md, on one vector. The stages of all dtypes and
 * both layouts share them, and differ only in the loops around them. */
#ifndef CPU_KERNELS_STEPS_H
#define CPU_KERNELS_STEPS_H

#include "elements.h"

/* The dtypes that a stage is compiled for. Where these are constants, the compiler drops the code
 * for all others. */
typedef struct stage_format {
    rms_dtype x, dy, dsum, out, scale, early_rounding;
    bool paired;
    bool adds_weight_offset;
    bool flushes; /* see "Flushing stages" in kernels.h */
    bool unrolls; /* the loops over wide rows are unrolled, which takes long to compile */
} stage_format;

INLINE bool is_backward(stage_format format) { return format.dy != RMS_DTYPE_NONE; }

/* Forward's sum depends on x alone, so it can pair a bf16 x whatever y's dtype is. */
INLINE stage_format format_of_sum(stage_format format) {
    return is_backward(format) ? format
                               : (stage_format){.x = format.x,
                                                .paired = format.x == RMS_BF16,
                                                .unrolls = format.unrolls};
}

/* The format of a stage that tests the tile's dtypes as it goes. */
INLINE stage_format format_of(const norm_tile *tile) {
    return (stage_format){.x = tile->x.dtype,
                          .dy = tile->dy.dtype,
                          .dsum = tile->dsum.dtype,
                          .out = tile->out.dtype,
                          .scale = tile->scale.dtype,
                          .early_rounding = tile->early_rounding,
                          .adds_weight_offset = tile->weight_offset != 0};
}

INLINE vec load_scale(line scale, stage_format format, float offset, int64_t i, int64_t count) {
    if (!format.scale) return vec_splat(1);
    /* An f32 scale beside paired rows is the prepared one. Its last vector is whole, and is in the
     * paired order, so a partial load would get the wrong lanes. */
    const bool is_padded = format.paired && format.scale == RMS_F32;
    const vec weight = load(scale, i, is_padded ? LANES : count);
    return format.adds_weight_offset ? vec_add(weight, vec_splat(offset)) : weight;
}

/* A channels-first tile always has a prepared scale. */
INLINE vec scale_of_channel(const norm_tile *tile, int64_t channel) {
    return vec_splat(((const float *)tile->scale.address)[channel]);
}

/* --- The sums --- */

/* 16 lanes of dot(x, x) and of dot(g, x). Forward leaves the products out. */
typedef struct sums {
    vec squares, products;
} sums;

INLINE sums add_sums(sums a, sums b) {
    return (sums){vec_add(a.squares, b.squares), vec_add(a.products, b.products)};
}

INLINE sums start_chains(vec x, vec g) { return (sums){vec_mul(x, x), vec_mul(g, x)}; }

INLINE sums extend_chains(sums chains, vec x, vec g) {
    return (sums){vec_fma(x, x, chains.squares), vec_fma(g, x, chains.products)};
}

/* --- The outputs --- */

INLINE store_mode store_mode_of(stage_format format, bool streams) {
    return (store_mode){
        .streams = streams, .ties_are_rare = !format.early_rounding, .flushes = format.flushes};
}

/* The early rounding, if there is one, of one or two vectors. Times the scale, they are then y. */
INLINE void round_x_hat(vec *x_hat, int vectors, stage_format format) {
    const bool has_short_nans = format.x == RMS_BF16; /* any NaN in it then came from bf16 */
    round_vectors(x_hat, vectors, format.early_rounding, has_short_nans,
                  (store_mode){.ties_are_rare = true, .flushes = format.flushes});
}

/* g less its component along x_hat. Times rstd, that is dx. */
INLINE vec projected_g(vec x_hat, vec dy, vec scale, vec minus_mean_g_xhat) {
    return vec_fma(x_hat, minus_mean_g_xhat, vec_mul(dy, scale));
}

INLINE vec dx_of(vec projected, vec rstd, line dsum, bool has_dsum, int64_t i, int64_t count) {
    return has_dsum ? vec_fma(projected, rstd, load(dsum, i, count)) : vec_mul(projected, rstd);
}

INLINE vec add_dweight_term(vec partial, vec dy, vec x_hat) { return vec_fma(dy, x_hat, partial); }

#endif
