/* The vector layer for AArch64, where a vec is four registers. portable.h says what each vec_
 * function does. Only vec.h includes this file. */
#include <arm_neon.h>

#define VEC_HAS_PARTIAL_LOADS 0
#define VEC_HAS_PARTIAL_STORES 0
#define VEC_HAS_TRANSPOSES 0
#define VEC_HAS_PAIRED_BF16 0
#define VEC_STORES_TWO_BF16 0
#define VEC_IS_ONE_REGISTER 0

/* Lanes 0 to 3 are in q0, lanes 4 to 7 in q1, and so on. */
typedef struct vec {
    float32x4_t q0, q1, q2, q3;
} vec;

/* --- Arithmetic --- */

INLINE vec vec_splat(float value) {
    const float32x4_t all = vdupq_n_f32(value);
    return (vec){all, all, all, all};
}

INLINE vec vec_add(vec a, vec b) {
    return (vec){vaddq_f32(a.q0, b.q0), vaddq_f32(a.q1, b.q1), vaddq_f32(a.q2, b.q2),
                 vaddq_f32(a.q3, b.q3)};
}

INLINE vec vec_mul(vec a, vec b) {
    return (vec){vmulq_f32(a.q0, b.q0), vmulq_f32(a.q1, b.q1), vmulq_f32(a.q2, b.q2),
                 vmulq_f32(a.q3, b.q3)};
}

INLINE vec vec_fma(vec a, vec b, vec c) {
    return (vec){vfmaq_f32(c.q0, a.q0, b.q0), vfmaq_f32(c.q1, a.q1, b.q1),
                 vfmaq_f32(c.q2, a.q2, b.q2), vfmaq_f32(c.q3, a.q3, b.q3)};
}

INLINE float vec_fold(vec v) {
    const float32x4_t four = vaddq_f32(vaddq_f32(v.q0, v.q2), vaddq_f32(v.q1, v.q3));
    return vpadds_f32(vadd_f32(vget_low_f32(four), vget_high_f32(four)));
}

/* --- For the gate's activation --- */

INLINE vec vec_reciprocal(vec v) { return (vec){1 / v.q0, 1 / v.q1, 1 / v.q2, 1 / v.q3}; }

INLINE vec vec_clamped_negative_abs(vec v, float lower_bound) {
    const float32x4_t bound = vdupq_n_f32(lower_bound);
    return (vec){vmaxq_f32(-vabsq_f32(v.q0), bound), vmaxq_f32(-vabsq_f32(v.q1), bound),
                 vmaxq_f32(-vabsq_f32(v.q2), bound), vmaxq_f32(-vabsq_f32(v.q3), bound)};
}

INLINE float32x4_t select_by_sign(float32x4_t v, float32x4_t if_negative, float32x4_t if_positive) {
    return vbslq_f32(vcltzq_s32(vreinterpretq_s32_f32(v)), if_negative, if_positive);
}

INLINE vec vec_select_by_sign(vec v, vec if_negative, vec if_positive) {
    return (vec){select_by_sign(v.q0, if_negative.q0, if_positive.q0),
                 select_by_sign(v.q1, if_negative.q1, if_positive.q1),
                 select_by_sign(v.q2, if_negative.q2, if_positive.q2),
                 select_by_sign(v.q3, if_negative.q3, if_positive.q3)};
}

INLINE float32x4_t as_exponent(float32x4_t v) {
    return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(v), 23));
}

INLINE vec vec_low_bits_as_exponent(vec v) {
    return (vec){as_exponent(v.q0), as_exponent(v.q1), as_exponent(v.q2), as_exponent(v.q3)};
}

/* --- Conversion of four elements --- */

INLINE uint16x4_t narrow_to_bf16(float32x4_t v) {
#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
    return vreinterpret_u16_bf16(vcvt_bf16_f32(v));
#else
    /* Adding just under half of the last kept bit, and that bit itself, rounds ties to even. */
    const uint32x4_t bits = vreinterpretq_u32_f32(v);
    const uint32x4_t last_kept_bit = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
    const uint16x4_t rounded = vaddhn_u32(vaddq_u32(bits, last_kept_bit), vdupq_n_u32(0x7fff));
    const uint16x4_t is_number = vmovn_u32(vceqq_f32(v, v));
    return vorn_u16(rounded, is_number); /* a NaN becomes all ones, which is a NaN too */
#endif
}

INLINE uint16x4_t narrow_to_16_bits(float32x4_t v, rms_dtype dtype) {
    switch (dtype) {
    case RMS_F16: return vreinterpret_u16_f16(vcvt_f16_f32(v));
    case RMS_BF16: return narrow_to_bf16(v);
    case RMS_F32:
    case RMS_F64:
    case RMS_DTYPE_NONE: break;
    }
    __builtin_unreachable();
}

INLINE float32x4_t widen_from_16_bits(uint16x4_t bits, rms_dtype dtype) {
    switch (dtype) {
    case RMS_F16: return vcvt_f32_f16(vreinterpret_f16_u16(bits));
    case RMS_BF16: return vreinterpretq_f32_u32(vshll_n_u16(bits, 16));
    case RMS_F32:
    case RMS_F64:
    case RMS_DTYPE_NONE: break;
    }
    __builtin_unreachable();
}

INLINE float32x4_t round_to_16_bits(float32x4_t v, rms_dtype dtype) {
    return widen_from_16_bits(narrow_to_16_bits(v, dtype), dtype);
}

INLINE vec vec_round(vec v, rms_dtype dtype) {
    return (vec){round_to_16_bits(v.q0, dtype), round_to_16_bits(v.q1, dtype),
                 round_to_16_bits(v.q2, dtype), round_to_16_bits(v.q3, dtype)};
}

/* --- Memory --- */

INLINE vec vec_load(const void *from, rms_dtype dtype) {
    if (dtype == RMS_F32) {
        const float *values = from;
        return (vec){vld1q_f32(values), vld1q_f32(values + 4), vld1q_f32(values + 8),
                     vld1q_f32(values + 12)};
    }
    const uint16x8_t low = vld1q_u16(from), high = vld1q_u16((const uint16_t *)from + 8);
    return (vec){widen_from_16_bits(vget_low_u16(low), dtype),
                 widen_from_16_bits(vget_high_u16(low), dtype),
                 widen_from_16_bits(vget_low_u16(high), dtype),
                 widen_from_16_bits(vget_high_u16(high), dtype)};
}

/* These cores detect a run of whole-line stores by themselves, so `stream` changes nothing. */
INLINE void vec_store(void *to, rms_dtype dtype, vec v, bool stream) {
    (void)stream;
    if (dtype == RMS_F32) {
        float *values = to;
        vst1q_f32(values, v.q0);
        vst1q_f32(values + 4, v.q1);
        vst1q_f32(values + 8, v.q2);
        vst1q_f32(values + 12, v.q3);
        return;
    }
    uint16_t *bits = to;
    vst1q_u16(bits, vcombine_u16(narrow_to_16_bits(v.q0, dtype), narrow_to_16_bits(v.q1, dtype)));
    vst1q_u16(bits + 8,
              vcombine_u16(narrow_to_16_bits(v.q2, dtype), narrow_to_16_bits(v.q3, dtype)));
}

INLINE void vec_end_stream(void) {}
