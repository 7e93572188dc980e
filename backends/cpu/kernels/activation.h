/* The gate's activation and its slope, as docs/numerics.md defines them. */
#ifndef CPU_ACTIVATION_H
#define CPU_ACTIVATION_H

#include "steps.h"

/* An activation is one long chain of steps. To keep the processor busy, several vectors take each
 * step abreast, where one is a single register. Functions that take their `count` are inlined in
 * every build: if it is not a constant, GCC warns that the other vectors may be uninitialized. */
enum { ABREAST = VEC_IS_ONE_REGISTER ? 4 : 1 };
#define EACH_V(count) _Pragma("GCC unroll 4") for (int v = 0; v < (count); v++)

/* e = exp(-abs(z)). The power of two is 2^33 too large, which keeps it normal, and the polynomial
 * makes up for that. */
ALWAYS_INLINE void decay(const vec *z, int count, vec *e) {
    const float shift = 0x1.8p23F + 127 + 33, unit = 0x1p-33F;
    const float terms[] = {0x1.123a0ap-7F, 0x1.5558f2p-5F, 0x1.555492p-3F, 0x1.fffffcp-2F, 1, 1};
    vec rest[ABREAST], shifted[ABREAST], k[ABREAST];
    EACH_V(count) rest[v] = vec_negative_above(z[v], -104);
    EACH_V(count) shifted[v] = vec_fma(rest[v], vec_splat(0x1.715476p0F), vec_splat(shift));
    EACH_V(count) k[v] = vec_add(shifted[v], vec_splat(-shift));
    EACH_V(count) rest[v] = vec_fma(k[v], vec_splat(-0x1.62e4p-1F), rest[v]);
    EACH_V(count) rest[v] = vec_fma(k[v], vec_splat(-0x1.7f7d1cp-20F), rest[v]);
    EACH_V(count) e[v] = vec_splat(0x1.6a23fp-10F * unit);
#pragma GCC unroll 6
    for (int i = 0; i < 6; i++) {
        EACH_V(count) e[v] = vec_fma(e[v], rest[v], vec_splat(terms[i] * unit));
    }
    EACH_V(count) e[v] = vec_mul(e[v], vec_low_bits_as_exponent(shifted[v]));
}

ALWAYS_INLINE void activate(const vec *z, int count, bool silu, vec *value, vec *slope) {
    vec e[ABREAST], larger[ABREAST];
    decay(z, count, e);
    EACH_V(count) larger[v] = vec_reciprocal(vec_add(e[v], vec_splat(1)));
    EACH_V(count) {
        const vec smaller = vec_mul(e[v], larger[v]);
        value[v] = vec_by_sign(z[v], smaller, larger[v]);
        slope[v] = vec_mul(smaller, larger[v]);
        if (!silu) continue;
        slope[v] = vec_fma(z[v], slope[v], value[v]);
        value[v] = vec_mul(z[v], value[v]);
    }
}

static void activate_in_f64(double z, bool silu, double *value, double *slope) {
    const double e = exp(-fabs(z)), larger = 1 / (e + 1), smaller = e * larger;
    const double sigmoid = z < 0 ? smaller : larger;
    *value = silu ? z * sigmoid : sigmoid;
    *slope = silu ? fma(z, smaller * larger, sigmoid) : smaller * larger;
}

#endif
