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

/* The activation of a thread's elements of the gate. Past a row's end the gate is 0, so the
 * activation is finite there and leaves the padding 0. */
template <class T> struct Activation {
    Values<T> value, slope;

    DEVICE void compute(const norm_job &job, const Values<T> &z) {
        const bool silu = job.gate_activation == RMS_SILU;
#pragma unroll
        for (int i = 0; i < T::elements; i++) {
            const float e = decay(z[i]), larger = reciprocal_of_1_to_2(e + 1), smaller = e * larger;
            value[i] = z[i] < 0 ? smaller : larger;
            slope[i] = smaller * larger;
            if (silu) {
                slope[i] = fmaf(z[i], slope[i], value[i]);
                value[i] *= z[i];
            }
        }
    }
};

template <class T> DEVICE bool has_gate(const norm_job &job, rms_gate_order order) {
    return T::gated && job.gate_order == order;
}

#endif
