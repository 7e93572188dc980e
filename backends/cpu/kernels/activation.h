/* A gate's activation, SiLU or the sigmoid, and its slope, as "The gate" in
 * docs/reference/numerics.md defines them. The f32 version uses only IEEE operations, so any
 * backend can match its bits. */
#ifndef CPU_KERNELS_ACTIVATION_H
#define CPU_KERNELS_ACTIVATION_H

#include <math.h>

#include "../vec/vec.h"

/* exp of anything less than this rounds to 0 in f32. */
#define MIN_EXP_ARGUMENT (-104.0F)

#define LOG2_E 0x1.715476p0F

/* ln 2 in two parts. The first is short enough that its product with any k below is exact. */
#define LN2_HIGH 0x1.62e4p-1F
#define LN2_LOW 0x1.7f7d1cp-20F

/* Adding this to a small float rounds it to an integer, which then is in the sum's lowest bits. */
#define ROUND_TO_INTEGER 0x1.8p23F

/* 2^k can be too small for a normal f32. So it is made 2^33 times too large, and the polynomial as
 * much too small. Their product is then rounded only once, even where it is subnormal. */
#define EXTRA_EXPONENT 33
#define POLYNOMIAL_FACTOR 0x1p-33F
#define F32_EXPONENT_BIAS 127

/* exp(-abs(z)), which docs/reference/numerics.md calls `decay`. It writes the argument as k * ln 2
 * + rest, for an integer k, and returns 2^k times a polynomial for exp(rest). */
INLINE vec exp_of_negative_abs(vec z) {
    /* From the highest power to the lowest. */
    const float coefficients[] = {
        0x1.6a23fp-10F, 0x1.123a0ap-7F, 0x1.5558f2p-5F, 0x1.555492p-3F, 0x1.fffffcp-2F, 1, 1};
    /* With this added, the lowest bits of biased_k are the exponent field of 2^(k + 33). */
    const float bias = ROUND_TO_INTEGER + F32_EXPONENT_BIAS + EXTRA_EXPONENT;
    const vec argument = vec_clamped_negative_abs(z, MIN_EXP_ARGUMENT);
    const vec biased_k = vec_fma(argument, vec_splat(LOG2_E), vec_splat(bias));
    const vec k = vec_add(biased_k, vec_splat(-bias));
    const vec rest = vec_fma(k, vec_splat(-LN2_LOW), vec_fma(k, vec_splat(-LN2_HIGH), argument));

    vec polynomial = vec_splat(coefficients[0] * POLYNOMIAL_FACTOR);
#pragma GCC unroll 6
    for (size_t i = 1; i < sizeof coefficients / sizeof *coefficients; i++)
        polynomial = vec_fma(polynomial, rest, vec_splat(coefficients[i] * POLYNOMIAL_FACTOR));
    return vec_mul(polynomial, vec_low_bits_as_exponent(biased_k));
}

typedef struct activation_values {
    vec value, slope;
} activation_values;

/* With e = exp(-abs(z)), the sigmoid is 1 / (e + 1) at abs(z), and e times that at -abs(z). Neither
 * form can overflow or cancel, and their product is the sigmoid's slope. */
INLINE activation_values activation_of(vec z, vec e, bool is_silu) {
    const vec upper = vec_reciprocal(vec_add(e, vec_splat(1)));
    const vec lower = vec_mul(e, upper);
    const activation_values sigmoid = {.value = vec_select_by_sign(z, lower, upper),
                                       .slope = vec_mul(lower, upper)};
    if (!is_silu) return sigmoid;
    return (activation_values){.value = vec_mul(z, sigmoid.value),
                               .slope = vec_fma(z, sigmoid.slope, sigmoid.value)};
}

static void activation_in_f64(double z, bool is_silu, double *value, double *slope) {
    const double e = exp(-fabs(z));
    const double upper = 1 / (e + 1), lower = e * upper;
    const double sigmoid = z < 0 ? lower : upper, sigmoid_slope = lower * upper;
    *value = is_silu ? z * sigmoid : sigmoid;
    *slope = is_silu ? fma(z, sigmoid_slope, sigmoid) : sigmoid_slope;
}

#endif
