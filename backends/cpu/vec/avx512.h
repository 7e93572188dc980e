/* The vector layer for AVX-512 F, BW and VL. portable.h says what each function does.
 * The processor's own bf16 conversion flushes subnormals, so it is not used. */
#include <immintrin.h>

#include "../plan.h"

/* So there are registers for more chains, and the loops outrun the memory sooner. */
#define VEC_IS_ONE_REGISTER true
typedef __m512 vec;

INLINE vec vec_splat(float value) { return _mm512_set1_ps(value); }
INLINE vec vec_add(vec a, vec b) { return _mm512_add_ps(a, b); }
INLINE vec vec_mul(vec a, vec b) { return _mm512_mul_ps(a, b); }
INLINE vec vec_fma(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }

INLINE vec vec_reciprocal(vec v) { return _mm512_div_ps(_mm512_set1_ps(1), v); }

INLINE vec vec_negative_above(vec v, float least) {
    const __m512i negative = _mm512_or_si512(_mm512_castps_si512(v), _mm512_set1_epi32(INT32_MIN));
    return _mm512_max_ps(_mm512_set1_ps(least), _mm512_castsi512_ps(negative));
}

INLINE vec vec_by_sign(vec v, vec negative, vec positive) {
    return _mm512_mask_blend_ps(
        _mm512_cmpgt_epi32_mask(_mm512_setzero_si512(), _mm512_castps_si512(v)), positive,
        negative);
}

INLINE vec vec_low_bits_as_exponent(vec v) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(v), 23));
}

INLINE __m256i high_256(__m512i bits) { return _mm512_extracti64x4_epi64(bits, 1); }

INLINE float vec_fold(vec v) {
    const __m256 eight = _mm256_add_ps(_mm512_castps512_ps256(v),
                                       _mm256_castsi256_ps(high_256(_mm512_castps_si512(v))));
    const __m128 four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
    const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

/* As in avx2.h, but the lanes stay in order. What is left is the promise that the low 16 bits of a
 * NaN are zero, which saves a step in each rounding. */
#define BF16_PAIRED ((rms_dtype)(RMS_BF16 | 0x80))
#define BF16_RARELY_TIED BF16_PAIRED

/* The table makes both kinds of NaN the default one, and keeps all other values. */
INLINE vec clean_nan(vec v) { return _mm512_fixupimm_ps(v, v, _mm512_set1_epi32(0x33), 0); }
INLINE vec vec_pair(vec v) { return clean_nan(v); }
INLINE vec vec_unpair(vec v) { return v; }

INLINE vec widen_16(__m256i bits, rms_dtype dtype) {
    if (dtype == RMS_F16) return _mm512_cvtph_ps(bits);
    const __m512i places = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    return _mm512_castsi512_ps(_mm512_maskz_permutexvar_epi16(
        0xaaaaaaaa, _mm512_slli_epi32(places, 16), _mm512_castsi256_si512(bits)));
}

INLINE vec vec_load(const void *from, rms_dtype dtype) {
    return dtype == RMS_F32 ? _mm512_loadu_ps(from) : widen_16(_mm256_loadu_si256(from), dtype);
}

/* Whole loads slow streaming stores down by a quarter, where malloc has aligned the rows. */
INLINE vec vec_load_beside_stream(const void *from) {
    __m256i low = _mm256_loadu_si256(from);
    __asm__("" : "+x"(low)); /* or the compiler joins the two loads */
    return _mm512_castsi512_ps(_mm512_inserti64x4(
        _mm512_castsi256_si512(low), _mm256_loadu_si256((const __m256i *)from + 1), 1));
}

INLINE uint16_t first_lanes(int64_t count) { return (uint16_t)((1U << count) - 1); }

INLINE vec vec_load_part(const void *from, rms_dtype dtype, int64_t count) {
    if (dtype == RMS_F32) return _mm512_maskz_loadu_ps(first_lanes(count), from);
    return widen_16(_mm256_maskz_loadu_epi16(first_lanes(count), from), dtype);
}

/* Leaves the nearest bf16 in each lane's high half: half is added, except to an even tie. */
INLINE __m512i round_bf16(vec v, rms_dtype dtype) {
    const __m512i bits = _mm512_castps_si512(dtype == BF16_PAIRED ? v : clean_nan(v));
    return _mm512_mask_add_epi32(bits, _mm512_test_epi32_mask(bits, _mm512_set1_epi32(0x17fff)),
                                 bits, _mm512_set1_epi32(0x8000));
}

INLINE __m256i narrow_16(vec v, rms_dtype dtype) {
    if (dtype == RMS_F16) return _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
    const __m256i high_halves =
        _mm256_setr_epi16(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
    return _mm512_castsi512_si256(
        _mm512_permutexvar_epi16(_mm512_castsi256_si512(high_halves), round_bf16(v, dtype)));
}

/* Streams in pieces, since malloc aligns to 16 bytes and no more. */
INLINE void store_256(char *to, __m256i bits, bool stream) {
    if (stream) {
        _mm_stream_si128((__m128i *)to, _mm256_castsi256_si128(bits));
        _mm_stream_si128((__m128i *)(to + 16), _mm256_extracti128_si256(bits, 1));
    } else {
        _mm256_storeu_si256((__m256i *)to, bits);
    }
}

INLINE void vec_store(void *to, rms_dtype dtype, vec v, bool stream) {
    if (dtype != RMS_F32) {
        store_256(to, narrow_16(v, dtype), stream);
    } else if (stream) {
        store_256(to, _mm512_castsi512_si256(_mm512_castps_si512(v)), true);
        store_256((char *)to + 32, high_256(_mm512_castps_si512(v)), true);
    } else {
        _mm512_storeu_ps(to, v);
    }
}

INLINE void vec_store_part(void *to, rms_dtype dtype, int64_t count, vec v) {
    if (dtype == RMS_F32) {
        _mm512_mask_storeu_ps(to, first_lanes(count), v);
    } else {
        _mm256_mask_storeu_epi16(to, first_lanes(count), narrow_16(v, dtype));
    }
}

INLINE vec vec_round(vec v, rms_dtype dtype) {
    if (dtype == RMS_F16) return _mm512_cvtph_ps(narrow_16(v, dtype));
    return _mm512_castsi512_ps(_mm512_and_si512(round_bf16(v, dtype), _mm512_set1_epi32(-0x10000)));
}

INLINE void vec_end_stream(void) { _mm_sfence(); }
