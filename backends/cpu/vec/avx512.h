/* The vector layer for AVX-512 F, BW and VL, where a vec is one register. portable.h and vec.h say
 * what each vec_ function does. Only vec.h includes this file.
 *
 * It is compiled a second time for processors that can convert to bf16 themselves. */
#include <immintrin.h>

#define VEC_HAS_PARTIAL_LOADS 1
#define VEC_HAS_PARTIAL_STORES 1
#define VEC_HAS_TRANSPOSES 1
#define VEC_HAS_PAIRED_BF16 1
#define VEC_IS_ONE_REGISTER 1
#define VEC_STORES_TWO_BF16 1
#ifdef CONVERTS_TO_BF16
#define VEC_FLUSHES_BF16 1
#endif

typedef __m512 vec;

INLINE __m512i to_bits(vec v) { return _mm512_castps_si512(v); }
INLINE vec from_bits(__m512i bits) { return _mm512_castsi512_ps(bits); }
INLINE __m256i low_half(vec v) { return _mm512_castsi512_si256(to_bits(v)); }
INLINE __m256i high_half(vec v) { return _mm512_extracti64x4_epi64(to_bits(v), 1); }

/* --- Arithmetic --- */

INLINE vec vec_splat(float value) { return _mm512_set1_ps(value); }
INLINE vec vec_add(vec a, vec b) { return _mm512_add_ps(a, b); }
INLINE vec vec_mul(vec a, vec b) { return _mm512_mul_ps(a, b); }
INLINE vec vec_fma(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }

INLINE float vec_fold(vec v) {
    const __m256 eight =
        _mm256_add_ps(_mm512_castps512_ps256(v), _mm256_castsi256_ps(high_half(v)));
    const __m128 four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
    const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

/* --- Across rows --- */

/* Each of these does one step of the fold for two registers, and packs their results into one. The
 * first two move whole 128-bit quarters, and the other two work within those. */
INLINE vec fold_16_to_8(vec a, vec b) {
    return vec_add(_mm512_shuffle_f32x4(a, b, _MM_SHUFFLE(1, 0, 1, 0)),
                   _mm512_shuffle_f32x4(a, b, _MM_SHUFFLE(3, 2, 3, 2)));
}

INLINE vec fold_8_to_4(vec a, vec b) {
    return vec_add(_mm512_shuffle_f32x4(a, b, _MM_SHUFFLE(2, 0, 2, 0)),
                   _mm512_shuffle_f32x4(a, b, _MM_SHUFFLE(3, 1, 3, 1)));
}

INLINE vec fold_4_to_2(vec a, vec b) {
    return vec_add(_mm512_shuffle_ps(a, b, _MM_SHUFFLE(1, 0, 1, 0)),
                   _mm512_shuffle_ps(a, b, _MM_SHUFFLE(3, 2, 3, 2)));
}

INLINE vec fold_2_to_1(vec a, vec b) {
    return vec_add(_mm512_shuffle_ps(a, b, _MM_SHUFFLE(2, 0, 2, 0)),
                   _mm512_shuffle_ps(a, b, _MM_SHUFFLE(3, 1, 3, 1)));
}

#define VEC_FOLDED_ROWS 16
INLINE void vec_fold_rows(const float *rows, int64_t stride, float *sums) {
    vec fours[4]; /* rows j, j + 4, j + 8 and j + 12, one in each quarter */
#pragma GCC unroll 4
    for (int j = 0; j < 4; j++) {
        const float *row = rows + j * stride;
        fours[j] = fold_8_to_4(
            fold_16_to_8(_mm512_loadu_ps(row), _mm512_loadu_ps(row + 4 * stride)),
            fold_16_to_8(_mm512_loadu_ps(row + 8 * stride), _mm512_loadu_ps(row + 12 * stride)));
    }
    _mm512_storeu_ps(sums,
                     fold_2_to_1(fold_4_to_2(fours[0], fours[1]), fold_4_to_2(fours[2], fours[3])));
}

INLINE __m128 load_4_floats(const void *from) { return _mm_castsi128_ps(_mm_loadu_si128(from)); }

/* Lines l, l + 4, l + 8 and l + 12 share a register, so no shuffle has to cross its quarters. */
INLINE void vec_load_transposed(const char *from, int64_t stride, vec columns[4]) {
    vec in[4];
#pragma GCC unroll 4
    for (int l = 0; l < 4; l++) {
        const char *first = from + l * stride;
        in[l] = _mm512_castps128_ps512(load_4_floats(first));
        in[l] = _mm512_insertf32x4(in[l], load_4_floats(first + 4 * stride), 1);
        in[l] = _mm512_insertf32x4(in[l], load_4_floats(first + 8 * stride), 2);
        in[l] = _mm512_insertf32x4(in[l], load_4_floats(first + 12 * stride), 3);
    }
    const vec a = _mm512_unpacklo_ps(in[0], in[1]), b = _mm512_unpacklo_ps(in[2], in[3]);
    const vec c = _mm512_unpackhi_ps(in[0], in[1]), d = _mm512_unpackhi_ps(in[2], in[3]);
    columns[0] = _mm512_shuffle_ps(a, b, _MM_SHUFFLE(1, 0, 1, 0));
    columns[1] = _mm512_shuffle_ps(a, b, _MM_SHUFFLE(3, 2, 3, 2));
    columns[2] = _mm512_shuffle_ps(c, d, _MM_SHUFFLE(1, 0, 1, 0));
    columns[3] = _mm512_shuffle_ps(c, d, _MM_SHUFFLE(3, 2, 3, 2));
}

/* Gathers the low 16 bits of all lanes if `half` is 0, and their high 16 bits if it is 1. */
INLINE __m256i gather_halves(__m512i bits, int16_t half) {
    const __m256i low =
        _mm256_setr_epi16(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    const __m256i places = _mm256_add_epi16(low, _mm256_set1_epi16(half));
    return _mm512_castsi512_si256(_mm512_permutexvar_epi16(_mm512_castsi256_si512(places), bits));
}

INLINE void vec_store_halves(void *low, void *high, vec v) {
    _mm256_storeu_si256(low, gather_halves(to_bits(v), 0));
    _mm256_storeu_si256(high, gather_halves(to_bits(v), 1));
}

/* --- For the gate's activation --- */

INLINE vec vec_reciprocal(vec v) { return _mm512_div_ps(_mm512_set1_ps(1), v); }

/* The order of max's operands matters: given a NaN, it returns the second. */
INLINE vec vec_clamped_negative_abs(vec v, float lower_bound) {
    const vec negative = from_bits(_mm512_or_si512(to_bits(v), _mm512_set1_epi32(INT32_MIN)));
    return _mm512_max_ps(_mm512_set1_ps(lower_bound), negative);
}

INLINE vec vec_select_by_sign(vec v, vec if_negative, vec if_positive) {
    const uint16_t is_negative = _mm512_cmpgt_epi32_mask(_mm512_setzero_si512(), to_bits(v));
    return _mm512_mask_blend_ps(is_negative, if_positive, if_negative);
}

INLINE vec vec_low_bits_as_exponent(vec v) { return from_bits(_mm512_slli_epi32(to_bits(v), 23)); }

/* --- bf16, which is the high half of an f32 --- */

INLINE __m512i lane_numbers(void) {
    return _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
}

/* Widens the 16 elements from `first` on. */
INLINE vec widen_16_of_32(__m512i bits, int first) {
    const __m512i places =
        _mm512_slli_epi32(_mm512_add_epi32(lane_numbers(), _mm512_set1_epi32(first)), 16);
    const uint32_t high_halves = 0xaaaaaaaa;
    return from_bits(_mm512_maskz_permutexvar_epi16(high_halves, places, bits));
}

INLINE vec widen_from_bf16(__m256i bits) { return widen_16_of_32(_mm512_castsi256_si512(bits), 0); }

/* The table has four bits for each class of values, with quiet and signalling NaNs first. A 3 gives
 * the default NaN, and a 0 keeps the value. */
INLINE vec shorten_nans(vec v) { return _mm512_fixupimm_ps(v, v, _mm512_set1_epi32(0x33), 0); }

/* Leaves the nearest bf16 in each lane's high half. All NaNs must be short.
 *
 * Adding half of the last kept bit rounds to nearest. The one case to skip is a tie whose kept part
 * is already even, and in that case bit 16 and bits 0 to 14 are all zero. */
INLINE __m512i round_high_halves(vec v) {
    const __m512i bits = to_bits(v);
    const uint16_t needs_half = _mm512_test_epi32_mask(bits, _mm512_set1_epi32(0x17fff));
    return _mm512_mask_add_epi32(bits, needs_half, bits, _mm512_set1_epi32(0x8000));
}

/* All NaNs must be short. */
INLINE __m256i narrow_to_bf16(vec v) { return gather_halves(round_high_halves(v), 1); }

INLINE vec vec_round_with_short_nans(vec v, bool ties_are_rare) {
    (void)ties_are_rare;
    return from_bits(_mm512_and_si512(round_high_halves(v), _mm512_set1_epi32(-0x10000)));
}

/* --- Conversion --- */

INLINE vec widen_from_16_bits(__m256i bits, rms_dtype dtype) {
    switch (dtype) {
    case RMS_F16: return _mm512_cvtph_ps(bits);
    case RMS_BF16: return widen_from_bf16(bits);
    case RMS_F32:
    case RMS_F64:
    case RMS_DTYPE_NONE: break;
    }
    __builtin_unreachable();
}

INLINE __m256i narrow_to_16_bits(vec v, rms_dtype dtype) {
    switch (dtype) {
    case RMS_F16: return _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
    case RMS_BF16: return narrow_to_bf16(shorten_nans(v));
    case RMS_F32:
    case RMS_F64:
    case RMS_DTYPE_NONE: break;
    }
    __builtin_unreachable();
}

INLINE vec vec_round(vec v, rms_dtype dtype) {
    if (dtype == RMS_BF16) return vec_round_with_short_nans(shorten_nans(v), false);
    return widen_from_16_bits(narrow_to_16_bits(v, dtype), dtype);
}

/* --- Loads --- */

INLINE uint16_t first_lanes(int64_t count) { return (uint16_t)((1U << count) - 1); }

INLINE vec vec_load(const void *from, rms_dtype dtype) {
    if (dtype == RMS_F32) return _mm512_loadu_ps(from);
    return widen_from_16_bits(_mm256_loadu_si256(from), dtype);
}

/* On Zen 5, whole loads slow streaming stores down by a quarter if malloc has aligned the rows. */
INLINE vec vec_load_beside_stream(const void *from) {
    __m256i low = _mm256_loadu_si256(from);
    __asm__("" : "+x"(low)); /* or else the compiler joins the two loads */
    const __m256i high = _mm256_loadu_si256((const __m256i *)from + 1);
    return from_bits(_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1));
}

INLINE void vec_keep_order(vec loaded) {
    (void)loaded;
#ifdef __AVX512F__ /* the tests also build this file for AVX2, where no register holds a vec */
    __asm__ volatile("" : : "v"(loaded));
#endif
}

INLINE vec vec_load_part(const void *from, rms_dtype dtype, int64_t count) {
    if (dtype == RMS_F32) return _mm512_maskz_loadu_ps(first_lanes(count), from);
    return widen_from_16_bits(_mm256_maskz_loadu_epi16(first_lanes(count), from), dtype);
}

/* --- Stores --- */

/* Streams 16 bytes at a time, since streaming stores must be aligned and malloc gives no more. */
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
        store_256(to, narrow_to_16_bits(v, dtype), stream);
    } else if (stream) {
        store_256(to, low_half(v), true);
        store_256((char *)to + 32, high_half(v), true);
    } else {
        _mm512_storeu_ps(to, v);
        /* This keeps the stores in ascending order, for the reason that avx2.h gives. */
        __asm__ volatile("" : "+m"(*(__m512_u *)to));
    }
}

INLINE void vec_store_part(void *to, rms_dtype dtype, int64_t count, vec v) {
    if (dtype == RMS_F32) {
        _mm512_mask_storeu_ps(to, first_lanes(count), v);
    } else {
        _mm256_mask_storeu_epi16(to, first_lanes(count), narrow_to_16_bits(v, dtype));
    }
}

/* One shuffle gathers the high halves of both vectors. */
INLINE bool vec_try_store_two_bf16(void *to, const vec v[2], bool paired, bool ties_are_rare,
                                   bool stream) {
    (void)ties_are_rare;
    const __m512i first = round_high_halves(paired ? v[0] : shorten_nans(v[0]));
    const __m512i second = round_high_halves(paired ? v[1] : shorten_nans(v[1]));
    const __m512i odd_numbers = _mm512_add_epi32(
        _mm512_mullo_epi32(lane_numbers(), _mm512_set1_epi32(0x40004)), _mm512_set1_epi32(0x30001));
    vec_store(to, RMS_F32, from_bits(_mm512_permutex2var_epi16(first, odd_numbers, second)),
              stream);
    return true;
}

#ifdef CONVERTS_TO_BF16
INLINE __m512i convert_two(const vec v[2]) { return (__m512i)_mm512_cvtne2ps_pbh(v[1], v[0]); }

INLINE void vec_round_two_flushing(vec v[2]) {
    const __m512i bits = convert_two(v);
    v[0] = widen_16_of_32(bits, 0);
    v[1] = widen_16_of_32(bits, 16);
}

INLINE void vec_store_two_flushing(void *to, const vec v[2], bool stream) {
    vec_store(to, RMS_F32, from_bits(convert_two(v)), stream);
}
#endif

INLINE void vec_end_stream(void) { _mm_sfence(); }

/* --- Paired bf16 ---
 *
 * The lanes stay in their order here. The gain is that NaNs are short, which saves a step in each
 * rounding. */

INLINE vec vec_pair(vec v) { return shorten_nans(v); }
INLINE vec vec_unpair(vec v) { return v; }

INLINE vec vec_load_paired(const void *from) { return vec_load(from, RMS_BF16); }

INLINE vec vec_load_paired_part(const void *from, int64_t count) {
    return vec_load_part(from, RMS_BF16, count);
}

INLINE void vec_store_paired(void *to, vec v, bool stream) {
    store_256(to, narrow_to_bf16(v), stream);
}

INLINE void vec_store_paired_part(void *to, int64_t count, vec v) {
    _mm256_mask_storeu_epi16(to, first_lanes(count), narrow_to_bf16(v));
}
