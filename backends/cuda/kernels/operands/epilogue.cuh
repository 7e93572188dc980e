/* The epilogue, which is all that follows x_hat: the factor, the scale, the bias and the
 * activation. docs/reference/numerics.md gives the steps and their roundings.
 *
 * These functions work on any N elements, so they serve both a thread that holds columns of one row
 * and a thread that holds pixels of one channel. A call that lacks a factor has 1 for it. */
#ifndef CUDA_KERNELS_OPERANDS_EPILOGUE_CUH
#define CUDA_KERNELS_OPERANDS_EPILOGUE_CUH

#include "kernels/operands/activation.cuh"

/* Turns x_hat into y. Wherever a later step rounds, it is to the dtype of the early rounding.
 * `affine` gives the scale and the bias only when they are due, which saves registers. */
template <class EarlyFormat, class Affine, int N>
DEVICE void apply_epilogue(const norm_params &params, EarlyFormat early_format,
                           const Affine &affine, float (&values)[N]) {
    float scale[N], bias[N];
    round_to(early_format, values);
    multiply(values, params.factor);
    round_to(early_format, values);
    affine.get_scale(scale);
    multiply(values, scale);
    if (params.bias.data) {
        if (params.bias_rounding) round_to(early_format, values);
        affine.get_bias(bias);
        add_in_place(values, bias);
    }
    if (params.activation) {
        if (params.activation_rounding) round_to(early_format, values);
#pragma unroll
        for (float &value : values) value = activate(RMS_GATE_SILU, value).value;
    }
}

/* Turns dy into dz, the gradient of the activation's argument. `x_hat` is forward's. A call that
 * lacks a bias has zeros for it, which is harmless since the slope is the same at both zeros. */
template <int N>
DEVICE void differentiate_activation(const norm_params &params, const float (&x_hat)[N],
                                     const float (&scale)[N], const float (&bias)[N],
                                     float (&gradient)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) {
        const float z = (x_hat[i] * params.factor) * scale[i] + bias[i];
        gradient[i] *= activate(RMS_GATE_SILU, z).slope;
    }
}

#endif
