/* The vector layer for AVX-512 F, BW and VL. portable.h says what each function does.
 * The processor's own bf16 conversion flushes subnormals, so it is not used. */
#include <immintrin.h>

#include "../job.h"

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

INLINE vec widen_16(__m256i bits, rms_dtype dtype) {
    if (dtype == RMS_F16) return _mm512_cvtph_ps(bits);
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(bits), 16));
}

INLINE vec vec_load(const void *from, rms_dtype dtype) {
    return dtype == RMS_F32 ? _mm512_loadu_ps(from) : widen_16(_mm256_loadu_si256(from), dtype);
}

INLINE uint16_t first_lanes(int64_t count) { return (uint16_t)((1U << count) - 1); }

INLINE vec vec_load_part(const void *from, rms_dtype dtype, int64_t count) {
    if (dtype == RMS_F32) return _mm512_maskz_loadu_ps(first_lanes(count), from);
    return widen_16(_mm256_maskz_loadu_epi16(first_lanes(count), from), dtype);
}

/* Leaves the nearest bf16 in each lane's high half. */
INLINE __m512i round_bf16(vec v) {
    const __m512i bits = _mm512_castps_si512(v);
    const __m512i odd = _mm512_and_si512(_mm512_srli_epi32(bits, 16), _mm512_set1_epi32(1));
    return _mm512_mask_add_epi32(_mm512_set1_epi32(-1), _mm512_cmp_ps_mask(v, v, _CMP_ORD_Q),
                                 _mm512_add_epi32(bits, _mm512_set1_epi32(0x7fff)), odd);
}

INLINE __m256i narrow_16(vec v, rms_dtype dtype) {
    if (dtype == RMS_F16) return _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
    return _mm512_cvtepi32_epi16(_mm512_srli_epi32(round_bf16(v), 16));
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
    return _mm512_castsi512_ps(_mm512_and_si512(round_bf16(v), _mm512_set1_epi32(-0x10000)));
}

INLINE void vec_end_stream(void) { _mm_sfence(); }
