/* docs/numerics.md, transcribed with no regard for speed and no code from any backend. */
#ifndef TESTS_SPEC_H
#define TESTS_SPEC_H

#include <rmsnorm/types.h>

/* Packed arrays of f32 values. The caller rounds the results to their dtypes. */
typedef struct spec_problem {
    int64_t rows, width;
    double eps, weight_offset;
    rms_dtype early_rounding;
    const float *x, *weight, *dy, *dsum, *gate; /* weight, dsum and gate may be NULL */
    bool before, silu;
    rms_dtype gate_rounding;
    int64_t groups;
} spec_problem;

/* Each returns how many rows it rescued. */
int64_t spec_forward(const spec_problem *whole, float *y);
int64_t spec_backward(const spec_problem *whole, float *dx, float *dweight, float *dgate);

typedef struct spec_activation {
    float a, b;
} spec_activation;

float spec_decay(float z);
spec_activation spec_activate(float z, bool silu);

#endif
