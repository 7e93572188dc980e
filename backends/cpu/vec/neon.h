/* The vector layer for AArch64. portable.h says what each function does.
 * These cores notice a run of whole-line stores by themselves, so `stream` changes nothing. */
#include <arm_neon.h>

#include "../plan.h"

typedef struct vec {
    float32x4_t a, b, c, d;
} vec;

INLINE vec vec_splat(float value) {
    const float32x4_t all = vdupq_n_f32(value);
    return (vec){all, all, all, all};
}

INLINE vec vec_add(vec u, vec v) {
    return (vec){vaddq_f32(u.a, v.a), vaddq_f32(u.b, v.b), vaddq_f32(u.c, v.c),
                 vaddq_f32(u.d, v.d)};
}

INLINE vec vec_mul(vec u, vec v) {
    return (vec){vmulq_f32(u.a, v.a), vmulq_f32(u.b, v.b), vmulq_f32(u.c, v.c),
                 vmulq_f32(u.d, v.d)};
}

INLINE vec vec_fma(vec u, vec v, vec w) {
    return (vec){vfmaq_f32(w.a, u.a, v.a), vfmaq_f32(w.b, u.b, v.b), vfmaq_f32(w.c, u.c, v.c),
                 vfmaq_f32(w.d, u.d, v.d)};
}

INLINE vec vec_reciprocal(vec v) { return (vec){1 / v.a, 1 / v.b, 1 / v.c, 1 / v.d}; }

INLINE vec vec_negative_above(vec v, float least) {
    const float32x4_t bound = vdupq_n_f32(least);
    return (vec){vmaxq_f32(-vabsq_f32(v.a), bound), vmaxq_f32(-vabsq_f32(v.b), bound),
                 vmaxq_f32(-vabsq_f32(v.c), bound), vmaxq_f32(-vabsq_f32(v.d), bound)};
}

INLINE float32x4_t by_sign(float32x4_t v, float32x4_t negative, float32x4_t positive) {
    return vbslq_f32(vcltzq_s32(vreinterpretq_s32_f32(v)), negative, positive);
}

INLINE vec vec_by_sign(vec v, vec negative, vec positive) {
    return (vec){by_sign(v.a, negative.a, positive.a), by_sign(v.b, negative.b, positive.b),
                 by_sign(v.c, negative.c, positive.c), by_sign(v.d, negative.d, positive.d)};
}

INLINE float32x4_t as_exponent(float32x4_t v) {
    return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(v), 23));
}

INLINE vec vec_low_bits_as_exponent(vec v) {
    return (vec){as_exponent(v.a), as_exponent(v.b), as_exponent(v.c), as_exponent(v.d)};
}

INLINE float vec_fold(vec v) {
    const float32x4_t four = vaddq_f32(vaddq_f32(v.a, v.c), vaddq_f32(v.b, v.d));
    return vpadds_f32(vadd_f32(vget_low_f32(four), vget_high_f32(four)));
}

INLINE float32x4_t widen_4(uint16x4_t bits, rms_dtype dtype) {
    if (dtype == RMS_F16) return vcvt_f32_f16(vreinterpret_f16_u16(bits));
    return vreinterpretq_f32_u32(vshll_n_u16(bits, 16));
}

INLINE uint16x4_t narrow_4(float32x4_t v, rms_dtype dtype) {
    if (dtype == RMS_F16) return vreinterpret_u16_f16(vcvt_f16_f32(v));
#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
    return vreinterpret_u16_bf16(vcvt_bf16_f32(v));
#else
    const uint32x4_t bits = vreinterpretq_u32_f32(v);
    const uint32x4_t odd = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
    const uint16x4_t rounded = vaddhn_u32(vaddq_u32(bits, odd), vdupq_n_u32(0x7fff));
    return vorn_u16(rounded, vmovn_u32(vceqq_f32(v, v))); /* a NaN becomes all ones */
#endif
}

INLINE vec vec_load(const void *from, rms_dtype dtype) {
    if (dtype == RMS_F32) {
        const float *values = from;
        return (vec){vld1q_f32(values), vld1q_f32(values + 4), vld1q_f32(values + 8),
                     vld1q_f32(values + 12)};
    }
    const uint16x8_t low = vld1q_u16(from), high = vld1q_u16((const uint16_t *)from + 8);
    return (vec){widen_4(vget_low_u16(low), dtype), widen_4(vget_high_u16(low), dtype),
                 widen_4(vget_low_u16(high), dtype), widen_4(vget_high_u16(high), dtype)};
}

INLINE void vec_store(void *to, rms_dtype dtype, vec v, bool stream) {
    (void)stream;
    if (dtype == RMS_F32) {
        float *values = to;
        vst1q_f32(values, v.a);
        vst1q_f32(values + 4, v.b);
        vst1q_f32(values + 8, v.c);
        vst1q_f32(values + 12, v.d);
    } else {
        vst1q_u16(to, vcombine_u16(narrow_4(v.a, dtype), narrow_4(v.b, dtype)));
        vst1q_u16((uint16_t *)to + 8, vcombine_u16(narrow_4(v.c, dtype), narrow_4(v.d, dtype)));
    }
}

INLINE vec vec_round(vec v, rms_dtype dtype) {
    return (vec){widen_4(narrow_4(v.a, dtype), dtype), widen_4(narrow_4(v.b, dtype), dtype),
                 widen_4(narrow_4(v.c, dtype), dtype), widen_4(narrow_4(v.d, dtype), dtype)};
}

INLINE void vec_end_stream(void) {}

#include "parts.h"
