/* Replaces the compiler's <immintrin.h>, so that backends/cpu/vec/avx512.h runs unchanged on a
 * processor that has only AVX2. The SIMDe library emulates most instructions, and this adds the
 * rest. */
#pragma GCC system_header
#include_next <immintrin.h>

#ifndef SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* SIMDe 0.7 lacks the conversions to and from f16, so they are made of two 256-bit halves. It
 * shuffles quarters only as integers. */
#define __m512 simde__m512
#define __m512i simde__m512i
#define HALF(v, index) simde_mm512_extracti64x4_epi64((simde__m512i)(v), index)
#define JOIN(low, high)                                                                            \
    simde_mm512_inserti64x4(simde_mm512_castsi256_si512((__m256i)(low)), (__m256i)(high), 1)

#undef _mm512_shuffle_f32x4
#define _mm512_shuffle_f32x4(a, b, order)                                                          \
    ((__m512)simde_mm512_shuffle_i32x4((__m512i)(a), (__m512i)(b), order))

#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#define _mm512_cvtph_ps(v)                                                                         \
    ((simde__m512)JOIN(_mm256_cvtph_ps(_mm256_castsi256_si128(v)),                                 \
                       _mm256_cvtph_ps(_mm256_extracti128_si256(v, 1))))
#define _mm512_cvtps_ph(v, mode)                                                                   \
    _mm256_set_m128i(_mm256_cvtps_ph((__m256)HALF(v, 1), mode),                                    \
                     _mm256_cvtps_ph((__m256)HALF(v, 0), mode))

/* It also lacks masked loads and stores. This copies the elements that `mask` selects. */
static inline void *masked_copy(void *to, const void *from, unsigned mask, int size) {
    for (int at = 0; at < 16 * size; at++)
        if ((mask >> (at / size)) & 1) ((char *)to)[at] = ((const char *)from)[at];
    return to;
}
#define _mm512_maskz_loadu_ps(k, from) (*(__m512 *)masked_copy((__m512[1]){0}, from, k, 4))
#define _mm256_maskz_loadu_epi16(k, from) (*(__m256i *)masked_copy((__m256i[1]){0}, from, k, 2))
#define _mm512_mask_storeu_ps(to, k, v) masked_copy(to, (__m512[1]){v}, k, 4)
#define _mm256_mask_storeu_epi16(to, k, v) masked_copy(to, (__m256i[1]){v}, k, 2)

/* The conversion to bf16, as Intel's manual defines it: subnormals become zeros, and a NaN is
 * truncated and made quiet. */
typedef struct sixteen_words {
    uint32_t of[16];
} __attribute__((may_alias)) sixteen_words;
#define WORDS(v) ((const sixteen_words *)(__m512[1]){v})

static inline __m512 convert_to_bf16(const sixteen_words *high, const sixteen_words *low) {
    union {
        uint16_t halves[32];
        __m512 vector;
    } result;
    for (int i = 0; i < 32; i++) {
        uint32_t bits = i < 16 ? low->of[i] : high->of[i - 16];
        const uint32_t magnitude = bits & 0x7fffffff;
        if (magnitude < 0x800000) bits -= magnitude;
        bits = magnitude > 0x7f800000 ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
        result.halves[i] = (uint16_t)(bits >> 16);
    }
    return result.vector;
}
#define _mm512_cvtne2ps_pbh(high, low) convert_to_bf16(WORDS(high), WORDS(low))
#endif
