/* The vector layer in plain C. It runs on any processor, and it defines what each function means.
 * Only vec.h includes this file. */
#include <math.h>

#define VEC_HAS_PARTIAL_LOADS 0
#define VEC_HAS_PARTIAL_STORES 0
#define VEC_HAS_TRANSPOSES 0
#define VEC_HAS_PAIRED_BF16 0
#define VEC_STORES_TWO_BF16 0
#define VEC_IS_ONE_REGISTER 0

typedef struct vec {
    float lane[LANES];
} vec;

/* --- Arithmetic --- */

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

/* Sums the lanes, by adding the upper half of them to the lower half until one is left. */
INLINE float vec_fold(vec v) {
    for (int half = LANES / 2; half > 0; half /= 2) {
        for (int i = 0; i < half; i++) v.lane[i] += v.lane[i + half];
    }
    return v.lane[0];
}

/* --- For the gate's activation --- */

/* A correctly rounded division, not an estimate. */
INLINE vec vec_reciprocal(vec v) {
    for (int i = 0; i < LANES; i++) v.lane[i] = 1 / v.lane[i];
    return v;
}

/* max(-abs(v), lower_bound). A NaN stays a NaN. */
INLINE vec vec_clamped_negative_abs(vec v, float lower_bound) {
    for (int i = 0; i < LANES; i++) {
        const float negative = -fabsf(v.lane[i]);
        v.lane[i] = negative < lower_bound ? lower_bound : negative;
    }
    return v;
}

INLINE vec vec_select_by_sign(vec v, vec if_negative, vec if_positive) {
    for (int i = 0; i < LANES; i++)
        v.lane[i] = signbit(v.lane[i]) ? if_negative.lane[i] : if_positive.lane[i];
    return v;
}

/* Shifts each lane's lowest bits past the 23 bits of the fraction, into the exponent's place. */
INLINE vec vec_low_bits_as_exponent(vec v) {
    uint32_t bits[LANES];
    memcpy(bits, &v, sizeof v);
    for (int i = 0; i < LANES; i++) bits[i] <<= 23;
    memcpy(&v, bits, sizeof v);
    return v;
}

/* --- Memory and conversion --- */

/* Loads 16 elements at any alignment, and widens them to f32. */
INLINE vec vec_load(const void *from, rms_dtype dtype) {
    vec v;
    if (dtype == RMS_F32) {
        memcpy(&v, from, sizeof v);
    } else {
        for (int i = 0; i < LANES; i++) v.lane[i] = (float)rms_load(from, dtype, i);
    }
    return v;
}

/* Rounds to `dtype`, to nearest even, and stores 16 elements. With `stream`, the store may bypass
 * the cache, and `to` must be aligned to 16 bytes. */
INLINE void vec_store(void *to, rms_dtype dtype, vec v, bool stream) {
    (void)stream;
    if (dtype == RMS_F32) {
        memcpy(to, &v, sizeof v);
    } else {
        for (int i = 0; i < LANES; i++) rms_store(to, dtype, i, v.lane[i]);
    }
}

/* Orders all streamed stores before any later store. */
INLINE void vec_end_stream(void) {}

/* Rounds each lane to the nearest value of `dtype`, which is f16 or bf16. */
INLINE vec vec_round(vec v, rms_dtype dtype) {
    for (int i = 0; i < LANES; i++) v.lane[i] = (float)rms_round(v.lane[i], dtype);
    return v;
}
