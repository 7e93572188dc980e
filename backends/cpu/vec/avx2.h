/* The vector layer for AVX2 with FMA and F16C, where a vec is two registers. portable.h and vec.h
 * say what each vec_ function does. Only vec.h includes this file. */
#include <immintrin.h>
#include <math.h>

#define VEC_HAS_PARTIAL_LOADS 1
#define VEC_HAS_PARTIAL_STORES 1
#define VEC_HAS_TRANSPOSES 1
#define VEC_HAS_PAIRED_BF16 1
#define VEC_STORES_TWO_BF16 1
#define VEC_IS_ONE_REGISTER 0

/* `low` holds elements 0 to 7, and `high` elements 8 to 15. In a paired vector, `low` holds the
 * even elements and `high` the odd ones. */
typedef struct vec {
    __m256 low, high;
} vec;

INLINE __m256i to_bits(__m256 v) { return _mm256_castps_si256(v); }
INLINE __m256 from_bits(__m256i bits) { return _mm256_castsi256_ps(bits); }

/* --- Arithmetic --- */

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

INLINE float vec_fold(vec v) {
    const __m256 eight = _mm256_add_ps(v.low, v.high);
    const __m128 four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
    const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

/* --- Across rows --- */

/* Each of these does one step of the fold for two registers, and packs their results into one. */
INLINE __m256 fold_8_to_4(__m256 a, __m256 b) {
    return _mm256_add_ps(_mm256_permute2f128_ps(a, b, 0x21), _mm256_blend_ps(a, b, 0xf0));
}

INLINE __m256 fold_4_to_2(__m256 a, __m256 b) {
    return _mm256_add_ps(_mm256_shuffle_ps(a, b, _MM_SHUFFLE(1, 0, 1, 0)),
                         _mm256_shuffle_ps(a, b, _MM_SHUFFLE(3, 2, 3, 2)));
}

INLINE __m256 fold_2_to_1(__m256 a, __m256 b) {
    return _mm256_add_ps(_mm256_shuffle_ps(a, b, _MM_SHUFFLE(2, 0, 2, 0)),
                         _mm256_shuffle_ps(a, b, _MM_SHUFFLE(3, 1, 3, 1)));
}

INLINE __m256 fold_16_to_8(const float *row) {
    return _mm256_add_ps(_mm256_loadu_ps(row), _mm256_loadu_ps(row + 8));
}

#define VEC_FOLDED_ROWS 8
INLINE void vec_fold_rows(const float *rows, int64_t stride, float *sums) {
    __m256 fours[4]; /* row j in the low 128 bits, and row j + 4 in the high ones */
#pragma GCC unroll 4
    for (int j = 0; j < 4; j++)
        fours[j] =
            fold_8_to_4(fold_16_to_8(rows + j * stride), fold_16_to_8(rows + (j + 4) * stride));
    _mm256_storeu_ps(sums,
                     fold_2_to_1(fold_4_to_2(fours[0], fours[1]), fold_4_to_2(fours[2], fours[3])));
}

INLINE __m128 load_4_floats(const void *from) { return _mm_castsi128_ps(_mm_loadu_si128(from)); }

/* Transposes 8 lines of 4 floats. Lines l and l + 4 share a register, so no shuffle has to cross
 * its two halves. */
INLINE void transpose_8_lines(const char *from, int64_t stride, __m256 columns[4]) {
    __m256 in[4];
#pragma GCC unroll 4
    for (int l = 0; l < 4; l++)
        in[l] = _mm256_set_m128(load_4_floats(from + (l + 4) * stride),
                                load_4_floats(from + l * stride));
    const __m256 a = _mm256_unpacklo_ps(in[0], in[1]), b = _mm256_unpacklo_ps(in[2], in[3]);
    const __m256 c = _mm256_unpackhi_ps(in[0], in[1]), d = _mm256_unpackhi_ps(in[2], in[3]);
    columns[0] = _mm256_shuffle_ps(a, b, _MM_SHUFFLE(1, 0, 1, 0));
    columns[1] = _mm256_shuffle_ps(a, b, _MM_SHUFFLE(3, 2, 3, 2));
    columns[2] = _mm256_shuffle_ps(c, d, _MM_SHUFFLE(1, 0, 1, 0));
    columns[3] = _mm256_shuffle_ps(c, d, _MM_SHUFFLE(3, 2, 3, 2));
}

INLINE void vec_load_transposed(const char *from, int64_t stride, vec columns[4]) {
    __m256 low[4], high[4];
    transpose_8_lines(from, stride, low);
    transpose_8_lines(from + 8 * stride, stride, high);
#pragma GCC unroll 4
    for (int k = 0; k < 4; k++) columns[k] = (vec){low[k], high[k]};
}

typedef struct halves {
    __m256i low, high;
} halves;

/* Gathers the low and the high 16 bits of 16 lanes. In each result, the second and third runs of
 * four elements have changed places, which in_order undoes. */
INLINE halves separate_halves(__m256i first, __m256i second) {
    const __m256i low_then_high = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
    first = _mm256_shuffle_epi8(first, low_then_high);
    second = _mm256_shuffle_epi8(second, low_then_high);
    return (halves){_mm256_unpacklo_epi64(first, second), _mm256_unpackhi_epi64(first, second)};
}

INLINE __m256i in_order(__m256i v) { return _mm256_permute4x64_epi64(v, _MM_SHUFFLE(3, 1, 2, 0)); }

INLINE void vec_store_halves(void *low, void *high, vec v) {
    const halves separated = separate_halves(to_bits(v.low), to_bits(v.high));
    _mm256_storeu_si256(low, in_order(separated.low));
    _mm256_storeu_si256(high, in_order(separated.high));
}

/* --- For the gate's activation --- */

INLINE vec vec_reciprocal(vec v) { return (vec){1 / v.low, 1 / v.high}; }

/* The order of max's operands matters: given a NaN, it returns the second. */
INLINE vec vec_clamped_negative_abs(vec v, float lower_bound) {
    const __m256 sign = _mm256_set1_ps(-0.0F), bound = _mm256_set1_ps(lower_bound);
    return (vec){_mm256_max_ps(bound, _mm256_or_ps(v.low, sign)),
                 _mm256_max_ps(bound, _mm256_or_ps(v.high, sign))};
}

INLINE vec vec_select_by_sign(vec v, vec if_negative, vec if_positive) {
    return (vec){_mm256_blendv_ps(if_positive.low, if_negative.low, v.low),
                 _mm256_blendv_ps(if_positive.high, if_negative.high, v.high)};
}

INLINE vec vec_low_bits_as_exponent(vec v) {
    return (vec){from_bits(_mm256_slli_epi32(to_bits(v.low), 23)),
                 from_bits(_mm256_slli_epi32(to_bits(v.high), 23))};
}

/* --- Rounding to bf16 ---
 *
 * A bf16 is the high half of an f32. Rounding to it has two steps: round half up, by adding half of
 * the last kept bit, and then move the ties down to even. After the first step, a tie is a lane
 * whose low half is zero. */

INLINE __m256i high_halves(__m256i bits) {
    return _mm256_and_si256(bits, _mm256_set1_epi32(-0x10000));
}

INLINE __m256i round_half_up(__m256i bits) {
    return _mm256_add_epi32(bits, _mm256_set1_epi32(0x8000));
}

/* Takes the high and the low halves of 16 values that were rounded half up. The saturating add
 * gives 0xfffe for a tie, which clears its last bit, and 0xffff for any other value. */
INLINE __m256i ties_to_even(__m256i kept, __m256i dropped) {
    return _mm256_and_si256(kept, _mm256_adds_epu16(dropped, _mm256_set1_epi16(-2)));
}

/* Whether any of 16 values that were rounded half up is a tie. */
INLINE bool has_tie(__m256i a, __m256i b) {
    const __m256i is_zero = _mm256_cmpeq_epi16(_mm256_min_epu16(a, b), _mm256_setzero_si256());
    const int bytes_of_low_halves = 0x33333333;
    return __builtin_expect(_mm256_movemask_epi8(is_zero) & bytes_of_low_halves, 0);
}

/* Caps a NaN of either sign at the default payload, so that rounding cannot carry out of it. */
INLINE __m256i cap_nans(__m256 v) {
    const __m256i positive_capped = _mm256_min_epi32(to_bits(v), _mm256_set1_epi32(0x7fc00000));
    return _mm256_min_epu32(positive_capped, _mm256_set1_epi32((int)0xffc00000));
}

/* Rounds 8 values to bf16, and leaves them as f32. The mask is that of ties_to_even in each high
 * half, and zero in each low half. */
INLINE __m256 round_to_bf16(__m256i bits) {
    const __m256i rounded = round_half_up(bits);
    const __m256i mask =
        _mm256_adds_epu16(_mm256_slli_epi32(rounded, 16), _mm256_set1_epi32((int)0xfffe0000));
    return from_bits(_mm256_and_si256(rounded, mask));
}

INLINE vec vec_round_with_short_nans(vec v, bool ties_are_rare) {
    const __m256i low = round_half_up(to_bits(v.low)), high = round_half_up(to_bits(v.high));
    if (ties_are_rare && !has_tie(low, high))
        return (vec){from_bits(high_halves(low)), from_bits(high_halves(high))};
    return (vec){round_to_bf16(to_bits(v.low)), round_to_bf16(to_bits(v.high))};
}

INLINE __m256i narrow_to_bf16(vec v) {
    const halves rounded =
        separate_halves(round_half_up(cap_nans(v.low)), round_half_up(cap_nans(v.high)));
    return in_order(ties_to_even(rounded.high, rounded.low));
}

/* --- Conversion --- */

INLINE __m128i narrow_to_f16(__m256 v) { return _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT); }

INLINE __m256 widen_from_bf16(__m128i bits) {
    /* Each lane takes zeros for its low half, and its element's two bytes for its high half. */
    const __m256i to_high_halves = _mm256_setr_epi16(-1, 0x100, -1, 0x302, -1, 0x504, -1, 0x706, -1,
                                                     0x908, -1, 0xb0a, -1, 0xd0c, -1, 0xf0e);
    return from_bits(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bits), to_high_halves));
}

INLINE __m256 widen_from_16_bits(__m128i bits, rms_dtype dtype) {
    switch (dtype) {
    case RMS_F16: return _mm256_cvtph_ps(bits);
    case RMS_BF16: return widen_from_bf16(bits);
    case RMS_F32:
    case RMS_F64:
    case RMS_DTYPE_NONE: break;
    }
    __builtin_unreachable();
}

INLINE __m256 round_to_16_bits(__m256 v, rms_dtype dtype) {
    switch (dtype) {
    case RMS_F16: return _mm256_cvtph_ps(narrow_to_f16(v));
    case RMS_BF16: return round_to_bf16(cap_nans(v));
    case RMS_F32:
    case RMS_F64:
    case RMS_DTYPE_NONE: break;
    }
    __builtin_unreachable();
}

INLINE vec vec_round(vec v, rms_dtype dtype) {
    return (vec){round_to_16_bits(v.low, dtype), round_to_16_bits(v.high, dtype)};
}

/* --- Loads --- */

INLINE vec vec_load(const void *from, rms_dtype dtype) {
    if (dtype == RMS_F32)
        return (vec){_mm256_loadu_ps(from), _mm256_loadu_ps((const float *)from + 8)};
    return (vec){widen_from_16_bits(_mm_loadu_si128(from), dtype),
                 widen_from_16_bits(_mm_loadu_si128((const __m128i *)from + 1), dtype)};
}

/* A mask for the first `count` of 8 lanes. */
INLINE __m256i first_lanes(int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

/* A masked load takes 32 bits at a time, so the last element is put in separately. */
INLINE __m256i load_16_bit_part(const void *from, int64_t count) {
    const __m256i positions =
        _mm256_setr_epi16(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16);
    const __m256i is_last = _mm256_cmpeq_epi16(positions, _mm256_set1_epi16((int16_t)count));
    const __m256i last =
        _mm256_and_si256(_mm256_set1_epi16(((const int16_t *)from)[count - 1]), is_last);
    return _mm256_or_si256(_mm256_maskload_epi32(from, first_lanes(count >> 1)), last);
}

INLINE vec vec_load_part(const void *from, rms_dtype dtype, int64_t count) {
    if (dtype == RMS_F32) {
        vec v = {_mm256_maskload_ps(from, first_lanes(count)), _mm256_setzero_ps()};
        if (count > 8) v.high = _mm256_maskload_ps((const float *)from + 8, first_lanes(count - 8));
        return v;
    }
    const __m256i bits = load_16_bit_part(from, count);
    return (vec){widen_from_16_bits(_mm256_castsi256_si128(bits), dtype),
                 widen_from_16_bits(_mm256_extracti128_si256(bits, 1), dtype)};
}

/* --- Stores ---
 *
 * Ordinary stores are volatile, so that the compiler leaves them in ascending order. That lets the
 * processor merge them. */

INLINE void store_128(char *to, __m128i bits, bool stream) {
    if (stream) {
        _mm_stream_si128((__m128i *)to, bits);
    } else {
        *(volatile __m128i_u *)to = bits;
    }
}

/* Streams 16 bytes at a time, since streaming stores must be aligned and malloc gives no more. */
INLINE void store_256(char *to, __m256i bits, bool stream) {
    if (stream) {
        store_128(to, _mm256_castsi256_si128(bits), true);
        store_128(to + 16, _mm256_extracti128_si256(bits, 1), true);
    } else {
        *(volatile __m256i_u *)to = bits;
    }
}

INLINE void vec_store(void *to, rms_dtype dtype, vec v, bool stream) {
    switch (dtype) {
    case RMS_F32:
        store_256(to, to_bits(v.low), stream);
        store_256((char *)to + 32, to_bits(v.high), stream);
        return;
    case RMS_F16:
        store_128(to, narrow_to_f16(v.low), stream);
        store_128((char *)to + 16, narrow_to_f16(v.high), stream);
        return;
    case RMS_BF16: store_256(to, narrow_to_bf16(v), stream); return;
    case RMS_F64:
    case RMS_DTYPE_NONE: break;
    }
    __builtin_unreachable();
}

/* Stores the first 2 to 30 bytes, as up to four moves. A masked store is slow on AMD. */
INLINE void store_first_bytes(char *to, __m256i bits, int64_t bytes) {
    __m128i rest = _mm256_castsi256_si128(bits);
    if (bytes & 16) {
        store_128(to, rest, false);
        rest = _mm256_extracti128_si256(bits, 1);
    }
    if (bytes & 8) {
        _mm_storel_epi64((__m128i *)(to + (bytes & 16)), rest);
        rest = _mm_unpackhi_epi64(rest, rest);
    }
    if (!(bytes & 6)) return;
    uint64_t word = (uint64_t)_mm_cvtsi128_si64(rest);
    if (bytes & 4) {
        memcpy(to + (bytes & 24), &word, 4);
        word >>= 32;
    }
    if (bytes & 2) memcpy(to + (bytes & 28), &word, 2);
}

INLINE void vec_store_part(void *to, rms_dtype dtype, int64_t count, vec v) {
    switch (dtype) {
    case RMS_F32:
        if (count >= 8) {
            store_256(to, to_bits(v.low), false);
            if (count > 8) store_first_bytes((char *)to + 32, to_bits(v.high), 4 * (count - 8));
        } else {
            store_first_bytes(to, to_bits(v.low), 4 * count);
        }
        return;
    case RMS_F16:
        store_first_bytes(to, _mm256_set_m128i(narrow_to_f16(v.high), narrow_to_f16(v.low)),
                          2 * count);
        return;
    case RMS_BF16: store_first_bytes(to, narrow_to_bf16(v), 2 * count); return;
    case RMS_F64:
    case RMS_DTYPE_NONE: break;
    }
    __builtin_unreachable();
}

INLINE void vec_end_stream(void) { _mm_sfence(); }

/* --- Paired bf16 ---
 *
 * Widening bf16 elements in their order takes shuffles. But each 32 bits of a row hold an even
 * element and an odd one, and a shift or a mask turns either of those into an f32. */

INLINE __m256 shorten_nans(__m256 v) {
    return _mm256_blendv_ps(v, _mm256_set1_ps(NAN), _mm256_cmp_ps(v, v, _CMP_UNORD_Q));
}

/* A shuffle of two registers works within each 128 bits. This puts its result in order. */
INLINE __m256 swap_middle_quarters(__m256 v) {
    return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(v), _MM_SHUFFLE(3, 1, 2, 0)));
}

INLINE vec vec_pair(vec v) {
    const __m256 even = _mm256_shuffle_ps(v.low, v.high, _MM_SHUFFLE(2, 0, 2, 0));
    const __m256 odd = _mm256_shuffle_ps(v.low, v.high, _MM_SHUFFLE(3, 1, 3, 1));
    return (vec){shorten_nans(swap_middle_quarters(even)), shorten_nans(swap_middle_quarters(odd))};
}

INLINE vec vec_unpair(vec v) {
    const __m256 a = _mm256_unpacklo_ps(v.low, v.high); /* elements 0 to 3, and 8 to 11 */
    const __m256 b = _mm256_unpackhi_ps(v.low, v.high); /* elements 4 to 7, and 12 to 15 */
    return (vec){_mm256_insertf128_ps(a, _mm256_castps256_ps128(b), 1),
                 _mm256_insertf128_ps(b, _mm256_extractf128_ps(a, 1), 0)};
}

INLINE vec widen_paired(__m256i bits) {
    __asm__("" : "+x"(bits)); /* keeps GCC from loading it twice, at times by way of the stack */
    return (vec){from_bits(_mm256_slli_epi32(bits, 16)), from_bits(high_halves(bits))};
}

INLINE vec vec_load_paired(const void *from) { return widen_paired(_mm256_loadu_si256(from)); }

INLINE vec vec_load_paired_part(const void *from, int64_t count) {
    return widen_paired(load_16_bit_part(from, count));
}

/* Selects the second operand of a blend for each odd 16-bit element. */
#define ODD_ELEMENTS 0xaa

INLINE __m256i kept_halves(__m256i even, __m256i odd) {
    return _mm256_blend_epi16(_mm256_srli_epi32(even, 16), odd, ODD_ELEMENTS);
}

INLINE __m256i narrow_paired(vec v) {
    const __m256i even = round_half_up(to_bits(v.low)), odd = round_half_up(to_bits(v.high));
    const __m256i dropped = _mm256_blend_epi16(even, _mm256_slli_si256(odd, 2), ODD_ELEMENTS);
    return ties_to_even(kept_halves(even, odd), dropped);
}

INLINE void vec_store_paired(void *to, vec v, bool stream) {
    store_256(to, narrow_paired(v), stream);
}

INLINE void vec_store_paired_part(void *to, int64_t count, vec v) {
    store_first_bytes(to, narrow_paired(v), 2 * count);
}

/* Where ties are rare, looking for one is quicker than correcting for them every time. */
INLINE bool vec_try_store_two_bf16(void *to, const vec v[2], bool paired, bool ties_are_rare,
                                   bool stream) {
    if (!paired || !ties_are_rare) return false;
    const __m256i even[2] = {round_half_up(to_bits(v[0].low)), round_half_up(to_bits(v[1].low))};
    const __m256i odd[2] = {round_half_up(to_bits(v[0].high)), round_half_up(to_bits(v[1].high))};
    if (has_tie(_mm256_min_epu16(even[0], odd[0]), _mm256_min_epu16(even[1], odd[1]))) return false;
    store_256(to, kept_halves(even[0], odd[0]), stream);
    store_256((char *)to + 32, kept_halves(even[1], odd[1]), stream);
    return true;
}
