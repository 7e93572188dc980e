/* What forward makes of its inputs before it normalizes them. */
#ifndef CUDA_FORWARD_INPUTS_CUH
#define CUDA_FORWARD_INPUTS_CUH

#include "gate.cuh"

/* A thread's elements of one row. Nothing is stored here, since an output may lie over any input.
 */
template <class T> struct ForwardInputs {
    Fragment<T> x; /* with a residual, the sum */
    Activation<T> gate;

    DEVICE ForwardInputs(const norm_job &job, RowColumn position, Columns columns) {
        Fragment<T> stored_gate;
        x.load(position.in<T>(job.x), columns);
        if (T::gated) stored_gate.load(position.in<T>(job.gate), columns);
        if (job.residual.data) {
            Values<T> sum, residual;
            load_values<T>(position.in<T>(job.residual), columns, residual);
            x.widen(sum);
            add_to(sum, residual);
            x.round_from(sum, job.sum.dtype);
        }
        if constexpr (T::gated) {
            Values<T> z;
            stored_gate.widen(z);
            gate.compute(job, z);
        }
    }

    /* Gives the values that the norm takes: x, times a gate that comes before the norm. */
    DEVICE void get_norm_input(const norm_job &job, Values<T> &values) const {
        x.widen(values);
        if (has_gate<T>(job, RMS_GATE_BEFORE)) multiply(values, gate.value);
    }
};

#endif
