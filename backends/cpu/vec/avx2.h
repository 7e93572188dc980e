/* The vector layer for AVX2 with FMA and F16C. portable.h says what each function does. */
#include <immintrin.h>

#include "../plan.h"

typedef struct vec {
    __m256 low, high;
} vec;

INLINE vec vec_splat(float value) { return (vec){_mm256_set1_ps(value), _mm256_set1_ps(value)}; }

INLINE vec vec_add(vec a, vec b) {
    return (vec){_mm256_add_ps(a.low, b.low), _mm256_add_ps(a.high, b.high)};
}

INLINE vec vec_mul(vec a, vec b) {
    return (vec){_mm256_mul_ps(a.low, b.low), _mm256_mul_ps(a.high, b.high)};
}

INLINE vec vec_fma(vec a, vec b, vec c) {
    return (vec){_mm256_fmadd_ps(a.low, b.low, c.low), _mm256_fmadd_ps(a.high, b.high, c.high)};
}

INLINE vec vec_reciprocal(vec v) { return (vec){1 / v.low, 1 / v.high}; }

INLINE vec vec_negative_above(vec v, float least) {
    const __m256 sign = _mm256_set1_ps(-0.0F), bound = _mm256_set1_ps(least);
    return (vec){_mm256_max_ps(bound, _mm256_or_ps(v.low, sign)),
                 _mm256_max_ps(bound, _mm256_or_ps(v.high, sign))};
}

INLINE vec vec_by_sign(vec v, vec negative, vec positive) {
    return (vec){_mm256_blendv_ps(positive.low, negative.low, v.low),
                 _mm256_blendv_ps(positive.high, negative.high, v.high)};
}

INLINE vec vec_low_bits_as_exponent(vec v) {
    return (vec){_mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(v.low), 23)),
                 _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(v.high), 23))};
}

INLINE float vec_fold(vec v) {
    const __m256 eight = _mm256_add_ps(v.low, v.high);
    const __m128 four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
    const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

/* Widening bf16 in order takes shuffles, but its even and odd elements part with a shift and a
 * mask. So where all rows are bf16, vectors may stay "paired": evens in `low`, odds in `high`.
 * A paired store needs the low 16 bits of a NaN to be zero, as they are if it came from bf16, from
 * an invalid operation, or through vec_pair. */
#define BF16_PAIRED ((rms_dtype)(RMS_BF16 | 0x80))

/* The same, for storing full f32 products. One in 65536 is a tie, so it pays to look for one. */
#define BF16_RARELY_TIED ((rms_dtype)(RMS_BF16 | 0xc0))

INLINE __m256 clean_nan(__m256 v) {
    return _mm256_blendv_ps(v, _mm256_set1_ps(NAN), _mm256_cmp_ps(v, v, _CMP_UNORD_Q));
}

INLINE __m256 swap_middle(__m256 v) {
    return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(v), 0xd8));
}

INLINE vec vec_pair(vec v) {
    return (vec){clean_nan(swap_middle(_mm256_shuffle_ps(v.low, v.high, 0x88))),
                 clean_nan(swap_middle(_mm256_shuffle_ps(v.low, v.high, 0xdd)))};
}

INLINE vec vec_unpair(vec v) {
    const __m256 a = _mm256_unpacklo_ps(v.low, v.high), b = _mm256_unpackhi_ps(v.low, v.high);
    return (vec){_mm256_insertf128_ps(a, _mm256_castps256_ps128(b), 1),
                 _mm256_insertf128_ps(b, _mm256_extractf128_ps(a, 1), 0)};
}

INLINE vec widen_paired(__m256i bits) {
    __asm__("" : "+x"(bits)); /* or GCC loads it twice, at times by way of the stack */
    return (vec){_mm256_castsi256_ps(_mm256_slli_epi32(bits, 16)),
                 _mm256_castsi256_ps(_mm256_and_si256(bits, _mm256_set1_epi32(-0x10000)))};
}

INLINE __m256i plus_half(__m256i bits) { return _mm256_add_epi32(bits, _mm256_set1_epi32(0x8000)); }

/* After rounding half up, a tie is left with nothing dropped. This clears its last bit. */
INLINE __m256i ties_to_even(__m256i kept, __m256i dropped) {
    return _mm256_and_si256(kept, _mm256_adds_epu16(dropped, _mm256_set1_epi16(-2)));
}

/* Of values that plus_half gave. */
INLINE bool has_tie(__m256i even, __m256i odd) {
    const __m256i zeros = _mm256_cmpeq_epi16(_mm256_min_epu16(even, odd), _mm256_setzero_si256());
    return __builtin_expect(_mm256_movemask_epi8(zeros) & 0x33333333, 0);
}

INLINE __m256i narrow_paired(vec v, bool rarely_tied) {
    const __m256i even = plus_half(_mm256_castps_si256(v.low)),
                  odd = plus_half(_mm256_castps_si256(v.high));
    const __m256i kept = _mm256_blend_epi16(_mm256_srli_epi32(even, 16), odd, 0xaa);
    if (rarely_tied && !has_tie(even, odd)) return kept;
    return ties_to_even(kept, _mm256_blend_epi16(even, _mm256_slli_si256(odd, 2), 0xaa));
}

INLINE __m256 widen_8(__m128i bits, rms_dtype dtype) {
    if (dtype == RMS_F16) return _mm256_cvtph_ps(bits);
    const __m256i to_high_halves = _mm256_setr_epi16(-1, 0x100, -1, 0x302, -1, 0x504, -1, 0x706, -1,
                                                     0x908, -1, 0xb0a, -1, 0xd0c, -1, 0xf0e);
    return _mm256_castsi256_ps(
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bits), to_high_halves));
}

INLINE vec vec_load(const void *from, rms_dtype dtype) {
    if (dtype == RMS_F32)
        return (vec){_mm256_loadu_ps(from), _mm256_loadu_ps((const float *)from + 8)};
    if (dtype == BF16_PAIRED) return widen_paired(_mm256_loadu_si256(from));
    return (vec){widen_8(_mm_loadu_si128(from), dtype),
                 widen_8(_mm_loadu_si128((const __m128i *)from + 1), dtype)};
}

INLINE __m256i first_lanes(int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

#define HAS_LOAD_PART
INLINE vec vec_load_part(const void *from, rms_dtype dtype, int64_t count) {
    if (dtype == RMS_F32) {
        return (vec){_mm256_maskload_ps(from, first_lanes(count)),
                     count > 8 ? _mm256_maskload_ps((const float *)from + 8, first_lanes(count - 8))
                               : _mm256_setzero_ps()};
    }
    /* Masks cover pairs of elements, so the last one goes in by itself. */
    const __m256i places = _mm256_setr_epi16(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16);
    const __m256i last =
        _mm256_and_si256(_mm256_set1_epi16(((const int16_t *)from)[count - 1]),
                         _mm256_cmpeq_epi16(places, _mm256_set1_epi16((int16_t)count)));
    const __m256i bits =
        _mm256_or_si256(_mm256_maskload_epi32(from, first_lanes(count >> 1)), last);
    if (dtype == BF16_PAIRED) return widen_paired(bits);
    return (vec){widen_8(_mm256_castsi256_si128(bits), dtype),
                 widen_8(_mm256_extracti128_si256(bits, 1), dtype)};
}

/* Keeps a NaN's payload from carrying into its sign when it is rounded. */
INLINE __m256i tamed(__m256 v) {
    const __m256i positive =
        _mm256_min_epi32(_mm256_castps_si256(v), _mm256_set1_epi32(0x7fc00000));
    return _mm256_min_epu32(positive, _mm256_set1_epi32(-0x400000));
}

/* As narrow_paired, but in order, and for any NaN. */
INLINE __m256i narrow_bf16(vec v) {
    const __m256i halves_apart = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(2, 3, 6, 7, 10, 11, 14, 15, 0, 1, 4, 5, 8, 9, 12, 13));
    const __m256i a = _mm256_shuffle_epi8(plus_half(tamed(v.low)), halves_apart);
    const __m256i b = _mm256_shuffle_epi8(plus_half(tamed(v.high)), halves_apart);
    return _mm256_permute4x64_epi64(
        ties_to_even(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)), 0xd8);
}

INLINE __m128i narrow_f16(__m256 v) { return _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT); }

INLINE void store_128(char *to, __m128i bits, bool stream) {
    if (stream) {
        _mm_stream_si128((__m128i *)to, bits);
    } else {
        *(volatile __m128i_u *)to = bits;
    }
}

/* Streams in halves, since malloc aligns to 16 bytes and no more. */
INLINE void store_256(char *to, __m256i bits, bool stream) {
    if (stream) {
        store_128(to, _mm256_castsi256_si128(bits), true);
        store_128(to + 16, _mm256_extracti128_si256(bits, 1), true);
    } else {
        *(volatile __m256i_u *)to = bits; /* in ascending order, which lets stores merge */
    }
}

INLINE void vec_store(void *to, rms_dtype dtype, vec v, bool stream) {
    if (dtype == RMS_F32) {
        store_256(to, _mm256_castps_si256(v.low), stream);
        store_256((char *)to + 32, _mm256_castps_si256(v.high), stream);
    } else if (dtype == RMS_F16) {
        store_128(to, narrow_f16(v.low), stream);
        store_128((char *)to + 16, narrow_f16(v.high), stream);
    } else if (dtype == BF16_PAIRED || dtype == BF16_RARELY_TIED) {
        store_256(to, narrow_paired(v, dtype == BF16_RARELY_TIED), stream);
    } else {
        store_256(to, narrow_bf16(v), stream);
    }
}

INLINE __m256 round_8(__m256 v, rms_dtype dtype) {
    if (dtype == RMS_F16) return _mm256_cvtph_ps(narrow_f16(v));
    /* The same as ties_to_even, with a mask that also clears the low half. */
    const __m256i up = plus_half(dtype == BF16_PAIRED ? _mm256_castps_si256(v) : tamed(v));
    const __m256i mask = _mm256_adds_epu16(_mm256_slli_epi32(up, 16), _mm256_set1_epi32(-0x20000));
    return _mm256_castsi256_ps(_mm256_and_si256(up, mask));
}

INLINE vec vec_round(vec v, rms_dtype dtype) {
    const __m256i low = plus_half(_mm256_castps_si256(v.low)),
                  high = plus_half(_mm256_castps_si256(v.high));
    const __m256i kept = _mm256_set1_epi32(-0x10000);
    if (dtype == BF16_PAIRED && !has_tie(low, high))
        return (vec){_mm256_castsi256_ps(_mm256_and_si256(low, kept)),
                     _mm256_castsi256_ps(_mm256_and_si256(high, kept))};
    return (vec){round_8(v.low, dtype), round_8(v.high, dtype)};
}

INLINE void vec_end_stream(void) { _mm_sfence(); }

#include "parts.h"
