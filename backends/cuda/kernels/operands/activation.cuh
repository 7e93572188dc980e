/* The activation functions and their slopes, for a gate and for the epilogue.
 * docs/reference/numerics.md gives every step and constant. */
#ifndef CUDA_KERNELS_OPERANDS_ACTIVATION_CUH
#define CUDA_KERNELS_OPERANDS_ACTIVATION_CUH

#include "kernels/tile/fragment.cuh"

/* exp(-abs(z)), as 2^k * exp(rest) with an integer k and a small rest.
 *
 * 2^k can be subnormal. So this builds 2^(k + 33), which never is, and scales the polynomial by
 * 2^-33 to make up for it. The last product then rounds just once. */
DEVICE float decay(float z) {
    constexpr float log2_e = 0x1.715476p0F, ln_2_high = 0x1.62e4p-1F, ln_2_low = 0x1.7f7d1cp-20F;
    constexpr float cutoff = 104; /* exp(-104) rounds to 0 */
    constexpr float unit = 0x1p-33F;
    /* Adding this rounds a number to an integer k, and leaves the biased exponent of 2^(k + 33) in
     * the sum's lowest bits. */
    constexpr float rounder = 0x1.8p23F + 127 + 33;

    const float argument = fabsf(z) > cutoff ? -cutoff : -fabsf(z);
    const float shifted = fmaf(argument, log2_e, rounder), k = shifted - rounder;
    const float rest = fmaf(k, -ln_2_low, fmaf(k, -ln_2_high, argument));
    float polynomial = fmaf(0x1.6a23fp-10F * unit, rest, 0x1.123a0ap-7F * unit);
    polynomial = fmaf(polynomial, rest, 0x1.5558f2p-5F * unit);
    polynomial = fmaf(polynomial, rest, 0x1.555492p-3F * unit);
    polynomial = fmaf(polynomial, rest, 0x1.fffffcp-2F * unit);
    polynomial = fmaf(fmaf(polynomial, rest, unit), rest, unit);
    return polynomial * __uint_as_float(__float_as_uint(shifted) << 23);
}

struct Activated {
    float value, slope;
};

DEVICE Activated activate(rms_activation function, float z) {
    const float decayed = decay(z);
    const float larger = reciprocal_of_1_to_2(decayed + 1); /* sigmoid(abs(z)) */
    const float smaller = decayed * larger;                 /* sigmoid(-abs(z)) */
    Activated result = {z < 0 ? smaller : larger, smaller * larger};
    if (function == RMS_GATE_SILU) {
        result.slope = fmaf(z, result.slope, result.value);
        result.value *= z;
    }
    return result;
}

/* The activation of a thread's elements of the gate. Past a row's end the gate is 0, so the
 * activation is finite there and leaves the padding 0. */
template <class Tiling> struct Gate {
    Values<Tiling> value, slope;

    DEVICE void compute(const norm_params &params, const Values<Tiling> &z) {
#pragma unroll
        for (int i = 0; i < Tiling::elements; i++) {
            const Activated activated = activate(params.gate_activation, z[i]);
            value[i] = activated.value;
            slope[i] = activated.slope;
        }
    }
};

template <class Tiling> DEVICE bool has_gate(const norm_params &params, rms_gate_order order) {
    return Tiling::gated && params.gate_order == order;
}

#endif
