/* "The order of operations" of docs/numerics.md, transcribed line by line and with its names. It
 * has no regard for speed, and shares no code with any backend. Tests hold backends to its bits. */
#ifndef TESTS_BACKENDS_CPU_SPEC_H
#define TESTS_BACKENDS_CPU_SPEC_H

#include <rmsnorm/types.h>

/* All arrays are packed and hold f32 values. The caller adds any residual to x beforehand, and
 * rounds the results to their dtypes afterwards. */
typedef struct spec_problem {
    int64_t rows, width, groups;
    const float *x, *weight, *dy, *dsum, *gate; /* weight, dsum and gate may be NULL */
    double eps, weight_offset;
    rms_dtype early_rounding, gate_rounding;
    rms_gate_order gate_order;
    rms_activation gate_activation;
} spec_problem;

/* Each returns how many rows it rescued. Backward writes dgate only if there is a gate. */
int64_t spec_forward(const spec_problem *problem, float *y);
int64_t spec_backward(const spec_problem *problem, float *dx, float *dweight, float *dgate);

typedef struct spec_activation {
    float value, slope;
} spec_activation;

/* exp(-abs(z)) */
float spec_decay(float z);

spec_activation spec_activate(float z, rms_activation function);

#endif
