/* A gate's activation, SiLU or the sigmoid, and its slope, as "The gate" in docs/numerics.md
 * defines them. The f32 version uses only IEEE operations, so any backend can match its bits. */
#ifndef CPU_KERNELS_ACTIVATION_H
#define CPU_KERNELS_ACTIVATION_H

#include <math.h>

#include "../vec/vec.h"

/* An activation is one long chain of operations, each of which needs the result of the last. Where
 * there are registers to spare, several vectors are interleaved to keep the processor busy.
 *
 * Functions that take a number of `vectors` are inlined in every build. If that number is not a
 * constant, GCC warns that the other vectors may be uninitialized. */
enum { INTERLEAVED_VECTORS = VEC_IS_ONE_REGISTER ? 4 : 1 };
/* NOLINTNEXTLINE(bugprone-macro-parentheses): v is a name to declare */
#define EACH_VECTOR(v, vectors) _Pragma("GCC unroll 4") for (int v = 0; v < (vectors); v++)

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

/* exp(-abs(z)), which docs/numerics.md calls `decay`. It writes the argument as k * ln 2 + rest,
 * for an integer k, and returns 2^k times a polynomial for exp(rest). */
ALWAYS_INLINE void exp_of_negative_abs(const vec *z, int vectors, vec *result) {
    /* From the highest power to the lowest. */
    const float coefficients[] = {
        0x1.6a23fp-10F, 0x1.123a0ap-7F, 0x1.5558f2p-5F, 0x1.555492p-3F, 0x1.fffffcp-2F, 1, 1};
    /* With this added, the lowest bits of biased_k are the exponent field of 2^(k + 33). */
    const float bias = ROUND_TO_INTEGER + F32_EXPONENT_BIAS + EXTRA_EXPONENT;
    vec rest[INTERLEAVED_VECTORS], biased_k[INTERLEAVED_VECTORS], k[INTERLEAVED_VECTORS];
    EACH_VECTOR (v, vectors) rest[v] = vec_clamped_negative_abs(z[v], MIN_EXP_ARGUMENT);
    EACH_VECTOR (v, vectors) biased_k[v] = vec_fma(rest[v], vec_splat(LOG2_E), vec_splat(bias));
    EACH_VECTOR (v, vectors) k[v] = vec_add(biased_k[v], vec_splat(-bias));
    EACH_VECTOR (v, vectors) rest[v] = vec_fma(k[v], vec_splat(-LN2_HIGH), rest[v]);
    EACH_VECTOR (v, vectors) rest[v] = vec_fma(k[v], vec_splat(-LN2_LOW), rest[v]);

    EACH_VECTOR (v, vectors) result[v] = vec_splat(coefficients[0] * POLYNOMIAL_FACTOR);
#pragma GCC unroll 6
    for (size_t i = 1; i < sizeof coefficients / sizeof *coefficients; i++) {
        const vec coefficient = vec_splat(coefficients[i] * POLYNOMIAL_FACTOR);
        EACH_VECTOR (v, vectors) result[v] = vec_fma(result[v], rest[v], coefficient);
    }
    EACH_VECTOR (v, vectors) result[v] = vec_mul(result[v], vec_low_bits_as_exponent(biased_k[v]));
}

/* The functions below know only these two. If a third is added, the compiler points this out. */
INLINE bool is_silu_activation(rms_activation function) {
    switch (function) {
    case RMS_SILU: return true;
    case RMS_SIGMOID: break;
    }
    return false;
}

/* With e = exp(-abs(z)), the sigmoid is 1 / (e + 1) at abs(z), and e times that at -abs(z). Neither
 * form can overflow or cancel, and their product is the sigmoid's slope. */
ALWAYS_INLINE void activate(const vec *z, int vectors, bool is_silu, vec *activation, vec *slope) {
    vec e[INTERLEAVED_VECTORS], upper[INTERLEAVED_VECTORS];
    exp_of_negative_abs(z, vectors, e);
    EACH_VECTOR (v, vectors) upper[v] = vec_reciprocal(vec_add(e[v], vec_splat(1)));
    EACH_VECTOR (v, vectors) {
        const vec lower = vec_mul(e[v], upper[v]);
        const vec sigmoid = vec_select_by_sign(z[v], lower, upper[v]);
        const vec sigmoid_slope = vec_mul(lower, upper[v]);
        activation[v] = sigmoid;
        slope[v] = sigmoid_slope;
        if (is_silu) {
            slope[v] = vec_fma(z[v], sigmoid_slope, sigmoid);
            activation[v] = vec_mul(z[v], sigmoid);
        }
    }
}

static void activate_in_f64(double z, bool is_silu, double *activation, double *slope) {
    const double e = exp(-fabs(z));
    const double upper = 1 / (e + 1), lower = e * upper;
    const double sigmoid = z < 0 ? lower : upper, sigmoid_slope = lower * upper;
    *activation = is_silu ? z * sigmoid : sigmoid;
    *slope = is_silu ? fma(z, sigmoid_slope, sigmoid) : sigmoid_slope;
}

#endif
