/* The gate's activation and its slope, as docs/numerics.md defines them. */
#ifndef CPU_ACTIVATION_H
#define CPU_ACTIVATION_H

#include "steps.h"

/* exp(-abs(z)). The power of two is 2^33 too large, which keeps it normal, and the polynomial makes
 * up for that. */
INLINE vec decay(vec z) {
    const float shift = 0x1.8p23F + 127 + 33, unit = 0x1p-33F;
    const float terms[] = {0x1.123a0ap-7F, 0x1.5558f2p-5F, 0x1.555492p-3F, 0x1.fffffcp-2F, 1, 1};
    const vec t = vec_negative_above(z, -104);
    const vec shifted = vec_fma(t, vec_splat(0x1.715476p0F), vec_splat(shift));
    const vec k = vec_add(shifted, vec_splat(-shift));
    const vec rest =
        vec_fma(k, vec_splat(-0x1.7f7d1cp-20F), vec_fma(k, vec_splat(-0x1.62e4p-1F), t));
    vec p = vec_splat(0x1.6a23fp-10F * unit);
#pragma GCC unroll 6
    for (int i = 0; i < 6; i++) p = vec_fma(p, rest, vec_splat(terms[i] * unit));
    return vec_mul(p, vec_low_bits_as_exponent(shifted));
}

typedef struct activated {
    vec value, slope;
} activated;

INLINE activated activate(vec z, bool silu) {
    const vec e = decay(z), larger = vec_reciprocal(vec_add(e, vec_splat(1)));
    const vec smaller = vec_mul(e, larger);
    const vec sigmoid = vec_by_sign(z, smaller, larger), slope = vec_mul(smaller, larger);
    return silu ? (activated){vec_mul(z, sigmoid), vec_fma(z, slope, sigmoid)}
                : (activated){sigmoid, slope};
}

static void activate_in_f64(double z, bool silu, double *value, double *slope) {
    const double e = exp(-fabs(z)), larger = 1 / (e + 1), smaller = e * larger;
    const double sigmoid = z < 0 ? smaller : larger;
    *value = silu ? z * sigmoid : sigmoid;
    *slope = silu ? fma(z, smaller * larger, sigmoid) : smaller * larger;
}

#endif
