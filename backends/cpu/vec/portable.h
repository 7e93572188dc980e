/* The vector layer in plain C, and its definition: every other header here gives these functions
 * the same results, but for the bits of a NaN. A `vec` is 16 f32 lanes on every machine. */
#include "../plan.h"

typedef struct vec {
    float lane[LANES];
} vec;

INLINE vec vec_splat(float value) {
    vec v;
    for (int i = 0; i < LANES; i++) v.lane[i] = value;
    return v;
}

INLINE vec vec_add(vec a, vec b) {
    for (int i = 0; i < LANES; i++) a.lane[i] += b.lane[i];
    return a;
}

INLINE vec vec_mul(vec a, vec b) {
    for (int i = 0; i < LANES; i++) a.lane[i] *= b.lane[i];
    return a;
}

/* a * b + c, rounded once. */
INLINE vec vec_fma(vec a, vec b, vec c) {
    for (int i = 0; i < LANES; i++) c.lane[i] = fmaf(a.lane[i], b.lane[i], c.lane[i]);
    return c;
}

/* These four serve the gate. */
INLINE vec vec_reciprocal(vec v) {
    for (int i = 0; i < LANES; i++) v.lane[i] = 1 / v.lane[i];
    return v;
}

/* -abs(v), or `least` if that is more. A NaN stays one. */
INLINE vec vec_negative_above(vec v, float least) {
    for (int i = 0; i < LANES; i++)
        v.lane[i] = -fabsf(v.lane[i]) < least ? least : -fabsf(v.lane[i]);
    return v;
}

INLINE vec vec_by_sign(vec v, vec negative, vec positive) {
    for (int i = 0; i < LANES; i++)
        v.lane[i] = signbit(v.lane[i]) ? negative.lane[i] : positive.lane[i];
    return v;
}

/* Each lane's bits, shifted left by 23. */
INLINE vec vec_low_bits_as_exponent(vec v) {
    uint32_t bits[LANES];
    memcpy(bits, &v, sizeof v);
    for (int i = 0; i < LANES; i++) bits[i] <<= 23;
    memcpy(&v, bits, sizeof v);
    return v;
}

/* Adds the upper half of the lanes to the lower, until one is left. */
INLINE float vec_fold(vec v) {
    for (int half = LANES / 2; half > 0; half /= 2) {
        for (int i = 0; i < half; i++) v.lane[i] += v.lane[i + half];
    }
    return v.lane[0];
}

/* 16 elements, at any alignment. */
INLINE vec vec_load(const void *from, rms_dtype dtype) {
    vec v;
    if (dtype == RMS_F32) {
        memcpy(&v, from, sizeof v);
    } else {
        for (int i = 0; i < LANES; i++) v.lane[i] = (float)rms_load(from, dtype, i);
    }
    return v;
}

/* With `stream`, `to` is aligned to 16 bytes and the store may bypass the cache. */
INLINE void vec_store(void *to, rms_dtype dtype, vec v, bool stream) {
    (void)stream;
    if (dtype == RMS_F32) {
        memcpy(to, &v, sizeof v);
    } else {
        for (int i = 0; i < LANES; i++) rms_store(to, dtype, i, v.lane[i]);
    }
}

/* To the nearest f16 or bf16 value. */
INLINE vec vec_round(vec v, rms_dtype dtype) {
    for (int i = 0; i < LANES; i++) v.lane[i] = (float)rms_round(v.lane[i], dtype);
    return v;
}

/* Orders the streamed stores before all later ones. */
INLINE void vec_end_stream(void) {}

/* vec_load_part and vec_store_part take 1 to 15 elements, and touch nothing past those. The other
 * lanes load as zeros. */
#include "parts.h"
