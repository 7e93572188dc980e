/* The arithmetic of docs/numerics.md on one vector of a row, for every dtype and option.
 * Where the format is a constant, the compiler keeps only the lines that it needs. */
#ifndef CPU_STEPS_H
#define CPU_STEPS_H

#include "row.h"
#include VEC_HEADER

#ifndef BF16_PAIRED /* see vec/avx2.h */
#define BF16_PAIRED RMS_BF16
#define BF16_RARELY_TIED RMS_BF16
INLINE vec vec_pair(vec v) { return v; }
INLINE vec vec_unpair(vec v) { return v; }
#endif

#ifndef VEC_IS_ONE_REGISTER /* see vec/avx512.h */
#define VEC_IS_ONE_REGISTER false
INLINE vec vec_load_beside_stream(const void *from) { return vec_load(from, RMS_F32); }
#endif

/* The dtype of each slot, or NONE where the call lacks it, and the options. */
typedef struct format {
    rms_dtype of[SLOTS];
    rms_dtype early_rounding;
    bool offset; /* is still to be added to the weight */
} format;

/* What the passes know of a row, beside its operands. */
typedef struct factors {
    float weight_offset;
    float inverse;  /* f32(r) */
    float along;    /* -f32(c) */
    float *partial; /* of dweight, or NULL */
    bool partial_is_new, has_dsum;
} factors;

INLINE void *element_at(const row *r, const format *f, int slot, int64_t i) {
    return (void *)(r->at[slot] + (uintptr_t)(i * rms_dtype_size(f->of[slot])));
}

/* Elements i to i + 15, of which `count` exist. The others read as zeros. */
INLINE vec load(const row *r, const format *f, int slot, int64_t i, int64_t count) {
    const void *from = element_at(r, f, slot, i);
    return count < LANES ? vec_load_part(from, f->of[slot], count) : vec_load(from, f->of[slot]);
}

/* The same, for a step whose store may stream. */
INLINE vec reload(const row *r, const format *f, int slot, int64_t i, int64_t count, bool stream) {
    return VEC_IS_ONE_REGISTER && stream && f->of[slot] == RMS_F32
               ? vec_load_beside_stream(element_at(r, f, slot, i))
               : load(r, f, slot, i, count);
}

INLINE void store(const row *r, const format *f, int slot, int64_t i, int64_t count, vec v,
                  bool stream) {
    if (count < LANES) {
        vec_store_part(element_at(r, f, slot, i), f->of[slot], count, v);
    } else {
        const bool rarely_tied = f->of[slot] == BF16_PAIRED && slot == OUT && !f->early_rounding;
        vec_store(element_at(r, f, slot, i), rarely_tied ? BF16_RARELY_TIED : f->of[slot], v,
                  stream);
    }
}

INLINE vec load_scale(const row *r, const format *f, const factors *k, int64_t i, int64_t count) {
    if (!f->of[WEIGHT]) return vec_splat(1);
    /* Beside paired rows, an f32 weight is the prepared one, whose last vector is whole. */
    const bool is_paired = f->of[X] == BF16_PAIRED;
    const bool whole = is_paired && f->of[X] != RMS_BF16 && f->of[WEIGHT] == RMS_F32;
    const vec weight = load(r, f, WEIGHT, i, whole ? LANES : count);
    return f->offset ? vec_add(weight, vec_splat(k->weight_offset)) : weight;
}

typedef struct sums {
    vec squares, products;
} sums;

INLINE sums sums_add(sums a, sums b) {
    return (sums){vec_add(a.squares, b.squares), vec_add(a.products, b.products)};
}

/* One more link on 16 chains. */
INLINE sums sum_step(const row *r, const format *f, const factors *k, sums chains, int64_t i,
                     int64_t count) {
    if (f->of[RESIDUAL])
        store(r, f, X, i, count,
              vec_add(load(r, f, ADDEND, i, count), load(r, f, RESIDUAL, i, count)), false);
    const vec x = load(r, f, X, i, count);
    chains.squares = vec_fma(x, x, chains.squares);
    if (!f->of[DY]) return chains;
    const vec g = vec_mul(load(r, f, DY, i, count), load_scale(r, f, k, i, count));
    chains.products = vec_fma(g, x, chains.products);
    return chains;
}

/* 16 elements of y, or of dx and dweight. */
INLINE void write_step(const row *r, const format *f, const factors *k, int64_t i, int64_t count,
                       bool stream) {
    const vec inverse = vec_splat(k->inverse), scale = load_scale(r, f, k, i, count);
    vec normalized = vec_mul(reload(r, f, X, i, count, stream), inverse);
    if (!f->of[DY]) {
        /* A NaN that came from bf16 allows the quicker rounding. */
        const bool from_bf16 =
            f->early_rounding == RMS_BF16 && (f->of[X] == RMS_BF16 || f->of[X] == BF16_PAIRED);
        if (f->early_rounding)
            normalized = vec_round(normalized, from_bf16 ? BF16_PAIRED : f->early_rounding);
        store(r, f, OUT, i, count, vec_mul(normalized, scale), stream);
        return;
    }
    const vec dy = reload(r, f, DY, i, count, stream);
    const vec t = vec_fma(normalized, vec_splat(k->along), vec_mul(dy, scale));
    if (k->partial) {
        const vec so_far = k->partial_is_new ? vec_splat(0) : vec_load(k->partial + i, RMS_F32);
        vec_store(k->partial + i, RMS_F32, vec_fma(dy, normalized, so_far), false);
    }
    if (f->of[WEIGHTED]) store(r, f, WEIGHTED, i, count, vec_mul(normalized, scale), false);
    if (!f->of[OUT]) return;
    const vec dx = k->has_dsum ? vec_fma(t, inverse, reload(r, f, DSUM, i, count, stream))
                               : vec_mul(t, inverse);
    store(r, f, OUT, i, count, dx, stream);
}

#endif
