/* The gate's activation and its slope, as docs/numerics.md defines them. */
#ifndef CUDA_GATE_CUH
#define CUDA_GATE_CUH

#include "elements.cuh"

/* exp(-abs(z)). The power of two is 2^33 too large, which keeps it normal, and the polynomial makes
 * up for that. */
DEVICE float decay(float z) {
    constexpr float shift = 0x1.8p23F + 127 + 33, unit = 0x1p-33F;
    const float t = fabsf(z) > 104 ? -104 : -fabsf(z);
    const float shifted = fmaf(t, 0x1.715476p0F, shift), k = shifted - shift;
    const float rest = fmaf(k, -0x1.7f7d1cp-20F, fmaf(k, -0x1.62e4p-1F, t));
    float p = fmaf(0x1.6a23fp-10F * unit, rest, 0x1.123a0ap-7F * unit);
    p = fmaf(p, rest, 0x1.5558f2p-5F * unit);
    p = fmaf(p, rest, 0x1.555492p-3F * unit);
    p = fmaf(p, rest, 0x1.fffffcp-2F * unit);
    p = fmaf(fmaf(p, rest, unit), rest, unit);
    return p * __uint_as_float(__float_as_uint(shifted) << 23);
}

struct Activated {
    float value, slope;
};

/* Past a row's end z is 0, so the result is finite and leaves the padding 0. */
DEVICE Activated activate(const norm_job &job, float z) {
    const float e = decay(z), larger = 1 / (e + 1), smaller = e * larger;
    const float sigmoid = z < 0 ? smaller : larger, slope = smaller * larger;
    const bool silu = job.gate_activation == RMS_SILU;
    return {silu ? z * sigmoid : sigmoid, silu ? fmaf(z, slope, sigmoid) : slope};
}

template <class L> DEVICE bool has_gate(const norm_job &job, rms_gate_order order) {
    return L::gated && job.gate_order == order;
}

template <int N> DEVICE void apply_gate(float (&values)[N], const Activated *gate) {
#pragma unroll
    for (int i = 0; i < N; i++) values[i] *= gate[i].value;
}

#endif
