/* The arithmetic of docs/numerics.md on one vector of a row, for every dtype and option.
 * Where the recipe is a constant, the compiler keeps only the lines that it needs. */
#ifndef CPU_STEPS_H
#define CPU_STEPS_H

#include VEC_HEADER

#ifndef BF16_PAIRED /* see vec/avx2.h */
#define BF16_PAIRED RMS_BF16
INLINE vec vec_pair(vec v) { return v; }
INLINE vec vec_unpair(vec v) { return v; }
#endif

#define PREFETCH_BYTES 4096

/* How the rows of a share are computed. */
typedef struct recipe {
    format format;
    const char *weight;
    float weight_offset;
    bool prepared; /* `weight` is the scale itself: f32, in whole vectors, paired if x is */
    bool widens;   /* the first pass leaves x in f32 at `source` */
    bool prefetch, stream_out, stream_sum, downwards;
} recipe;

typedef struct row {
    row_set at;
    char *source;  /* where the second pass reads x: `at.x`, or a copy in the cache */
    float inverse; /* f32(r) */
    float along;   /* -f32(c) */
} row;

/* The row of dweight that a row adds into, paired if x is. */
typedef struct partial {
    float *data;
    bool is_zero; /* and not yet written */
} partial;

typedef struct sums {
    vec squares, products;
} sums;

/* A row's last elements pass through a padded copy, so that nothing past its end is touched. */
OUT_OF_LINE vec load_tail(const char *from, rms_dtype dtype, int64_t count) {
    float padded[LANES] = {0};
    memcpy(padded, from, (size_t)(count * rms_dtype_size(dtype)));
    return vec_load(padded, dtype);
}

OUT_OF_LINE void store_tail(char *to, rms_dtype dtype, int64_t count, vec v) {
    float padded[LANES];
    vec_store(padded, dtype, v, false);
    memcpy(to, padded, (size_t)(count * rms_dtype_size(dtype)));
}

/* Elements i to i + 15, of which `count` exist. The others read as zeros. */
INLINE vec load(const char *data, rms_dtype dtype, int64_t i, int64_t count) {
    if (count < LANES) return load_tail(data + i * rms_dtype_size(dtype), dtype, count);
    return dtype == RMS_F32 ? vec_load(data + 4 * i, RMS_F32) : vec_load(data + 2 * i, dtype);
}

INLINE void store(char *data, rms_dtype dtype, int64_t i, int64_t count, vec v, bool stream) {
    if (count < LANES) {
        store_tail(data + i * rms_dtype_size(dtype), dtype, count, v);
    } else if (dtype == RMS_F32) {
        vec_store(data + 4 * i, RMS_F32, v, stream);
    } else {
        vec_store(data + 2 * i, dtype, v, stream);
    }
}

INLINE vec load_scale(const recipe *how, int64_t i, int64_t count) {
    if (how->prepared) return load(how->weight, RMS_F32, i, LANES);
    if (!how->format.weight) return vec_splat(1);
    const vec weight = load(how->weight, how->format.weight, i, count);
    return how->format.offset ? vec_add(weight, vec_splat(how->weight_offset)) : weight;
}

INLINE sums sums_zero(void) { return (sums){vec_splat(0), vec_splat(0)}; }

INLINE sums sums_add(sums a, sums b) {
    return (sums){vec_add(a.squares, b.squares), vec_add(a.products, b.products)};
}

/* The first pass: one more link on 16 chains. */
INLINE sums sum_step(const recipe *how, const row *r, sums chains, int64_t i, int64_t count) {
    const format *f = &how->format;
    vec x;
    if (f->addends[0]) {
        const vec sum = vec_add(load(r->at.addends[0], f->addends[0], i, count),
                                load(r->at.addends[1], f->addends[1], i, count));
        store(r->at.x, f->x, i, count, sum, how->stream_sum);
        if (how->stream_sum && !how->widens) store(r->source, f->x, i, count, sum, false);
        x = f->x == RMS_F32 ? sum : vec_round(sum, f->x);
    } else {
        x = load(r->at.x, f->x, i, count);
    }
    if (how->widens) store(r->source, RMS_F32, i, count, x, false);
    chains.squares = vec_fma(x, x, chains.squares);
    if (f->dy) {
        const vec g = vec_mul(load(r->at.dy, f->dy, i, count), load_scale(how, i, count));
        chains.products = vec_fma(g, x, chains.products);
    }
    return chains;
}

/* The second pass: 16 elements of y, or of dx and dweight. */
INLINE void output_step(const recipe *how, const row *r, partial dweight, int64_t i,
                        int64_t count) {
    const format *f = &how->format;
    const vec inverse = vec_splat(r->inverse), scale = load_scale(how, i, count);
    vec normalized = vec_mul(load(r->source, how->widens ? RMS_F32 : f->x, i, count), inverse);
    if (!f->dy) {
        if (f->early_rounding) normalized = vec_round(normalized, f->early_rounding);
        store(r->at.out, f->out, i, count, vec_mul(normalized, scale), how->stream_out);
        return;
    }
    const vec dy = load(r->at.dy, f->dy, i, count);
    const vec t = vec_fma(normalized, vec_splat(r->along), vec_mul(dy, scale));
    if (f->dweight) {
        const vec so_far = dweight.is_zero ? vec_splat(0) : vec_load(dweight.data + i, RMS_F32);
        vec_store(dweight.data + i, RMS_F32, vec_fma(dy, normalized, so_far), false);
    }
    if (!f->out) return;
    const vec dx =
        f->dsum ? vec_fma(t, inverse, load(r->at.dsum, f->dsum, i, count)) : vec_mul(t, inverse);
    store(r->at.out, f->out, i, count, dx, how->stream_out);
}

/* Often reaches into the next row, or past the tensor, where a prefetch is harmless. */
INLINE void prefetch(const char *data, rms_dtype dtype, int64_t i, int vectors) {
    const uintptr_t ahead =
        (uintptr_t)data + (uintptr_t)(i * rms_dtype_size(dtype)) + PREFETCH_BYTES;
#pragma GCC unroll 4
    for (int64_t line = 0; 4 * line < vectors * rms_dtype_size(dtype); line++)
        __builtin_prefetch((const void *)(ahead + 64 * (uintptr_t)line));
}

INLINE void prefetch_row(const recipe *how, const row *r, int64_t i, int vectors) {
    const format *f = &how->format;
    if (f->addends[0]) {
        prefetch(r->at.addends[0], f->addends[0], i, vectors);
        prefetch(r->at.addends[1], f->addends[1], i, vectors);
    } else {
        prefetch(r->at.x, f->x, i, vectors);
    }
    prefetch(r->at.dy, f->dy, i, vectors);
    prefetch(r->at.dsum, f->dsum, i, vectors);
}

#endif
