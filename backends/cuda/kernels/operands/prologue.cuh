/* Forward's prologue: it loads x, adds the residual, and activates the gate. */
#ifndef CUDA_KERNELS_OPERANDS_PROLOGUE_CUH
#define CUDA_KERNELS_OPERANDS_PROLOGUE_CUH

#include "kernels/operands/gate.cuh"
#include "kernels/tile/fragment.cuh"

/* Holds a thread's elements of one row. It stores nothing, not even the sum: an output may lie over
 * any input, and the row may have to be read again. */
template <class Tiling> struct Prologue {
    Fragment<Tiling> x; /* with a residual, the rounded sum */
    Activation<Tiling> gate;

    DEVICE Prologue(const norm_params &params, Position position, Columns columns) {
        Fragment<Tiling> stored_gate;
        x.load(position.in<Tiling>(params.x), columns);
        if (Tiling::gated) stored_gate.load(position.in<Tiling>(params.gate), columns);
        if (params.residual.data) {
            Values<Tiling> sum, residual;
            load_values<Tiling>(position.in<Tiling>(params.residual), columns, residual);
            x.widen(sum);
            add_in_place(sum, residual);
            x.round_from(sum, params.sum.dtype);
        }
        if constexpr (Tiling::gated) {
            Values<Tiling> z;
            stored_gate.widen(z);
            gate.compute(params, z);
        }
    }

    /* Gives the values that are normalized: x, times a gate that comes before the norm. */
    DEVICE void get_norm_input(const norm_params &params, Values<Tiling> &values) const {
        x.widen(values);
        if (has_gate<Tiling>(params, RMS_GATE_BEFORE)) multiply(values, gate.value);
    }
};

#endif
