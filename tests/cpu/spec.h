/* docs/numerics.md, transcribed with no regard for speed and no code from any backend. */
#ifndef TESTS_SPEC_H
#define TESTS_SPEC_H

#include <rmsnorm/types.h>

/* Packed arrays of f32 values. The caller rounds the results to their dtypes. */
typedef struct spec_problem {
    int64_t rows, width;
    double eps, weight_offset;
    rms_dtype early_rounding;
    const float *x, *weight, *dy, *dsum; /* weight and dsum may be NULL */
} spec_problem;

/* Each returns how many rows it rescued. */
int64_t spec_forward(const spec_problem *problem, float *y);
int64_t spec_backward(const spec_problem *problem, float *dx, float *dweight);

#endif
