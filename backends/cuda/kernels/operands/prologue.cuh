/* Forward's prologue: it loads x, adds the residual, and activates the gate. */
#ifndef CUDA_KERNELS_OPERANDS_PROLOGUE_CUH
#define CUDA_KERNELS_OPERANDS_PROLOGUE_CUH

#include "kernels/operands/activation.cuh"
#include "kernels/tile/fragment.cuh"

/* Gives the sum's rounding to values that are about to be normalized, unless the sum is exact. */
template <rms_dtype Known, int N>
DEVICE void round_unless_exact(const norm_params &params, float (&sum)[N]) {
    if (params.exact_sum) return;
    with_format<Known>(params.sum.dtype, [&](auto format) { round_to(format, sum); });
}

/* Holds a thread's elements of one row. The sum is stored only on request: an output may lie over
 * any input, and the row may have to be read again. */
template <class Tiling> class Prologue {
  public:
    Gate<Tiling> gate;

    DEVICE Prologue(const norm_params &params, Position position, Columns columns) {
        Fragment<Tiling> stored_gate;
        x.load(position.in<Tiling>(params.x), columns);
        if (Tiling::gated) stored_gate.load(position.in<Tiling>(params.gate), columns);
        if constexpr (holds_f32) {
            residual.load(position.in<Tiling>(params.residual),
                          columns.only_if(params.residual.data));
        } else if (params.residual.data) {
            Values<Tiling> sum, addends;
            load_values<Tiling>(position.in<Tiling>(params.residual), columns, addends);
            x.widen(sum);
            add_in_place(sum, addends);
            x.round_from(sum, params.sum.dtype);
        }
        if constexpr (Tiling::gated) {
            Values<Tiling> z;
            stored_gate.widen(z);
            gate.compute(params, z);
        }
    }

    /* This must come before any use of the values. It may wait for them, so a caller should start
     * its other loads first. */
    DEVICE void finish(const norm_params &params) {
        if constexpr (holds_f32) {
            x.widen(x_in_f32);
            if (!params.residual.data) return;
            Values<Tiling> addends;
            residual.widen(addends);
            add_in_place(x_in_f32, addends);
            round_unless_exact<Tiling::dtype>(params, x_in_f32);
        }
    }

    /* Gives the values that are normalized: x or the sum, times a gate before the norm. */
    DEVICE void get_norm_input(const norm_params &params, Values<Tiling> &values) const {
        if constexpr (holds_f32) {
            memcpy(values, x_in_f32, sizeof values);
        } else {
            x.widen(values);
        }
        if (has_gate<Tiling>(params, RMS_GATE_BEFORE)) multiply(values, gate.value);
    }

    DEVICE void store_sum(ElementPointer target, Columns columns) const {
        if constexpr (holds_f32) {
            store_values<Tiling>(target, columns, x_in_f32);
        } else {
            x.store(target, columns);
        }
    }

    DEVICE void forget_widened() { x.forget_widened(); }

  private:
    /* An exact sum does not fit the sum's dtype. So a kernel that takes one holds x or the sum in
     * f32. Any other saves registers, and replaces x with the rounded sum. */
    static constexpr bool holds_f32 = Tiling::has_epilogue;

    Fragment<Tiling> x, residual;
    Values<Tiling> x_in_f32;
};

#endif
