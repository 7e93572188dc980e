/* "The order of operations" of docs/reference/numerics.md, transcribed line by line and with its
 * names. It has no regard for speed, and shares no code with any backend. Tests hold backends to
 * its bits. */
#ifndef TESTS_BACKENDS_CPU_SPEC_H
#define TESTS_BACKENDS_CPU_SPEC_H

#include <rmsnorm/types.h>

/* x has this many leading dimensions, which count its rows. */
enum { LEADING_RANK = 3 };

/* A weight or a bias. Each of its leading dimensions is x's, or 1. */
typedef struct spec_affine {
    const float *values; /* NULL if the call lacks it */
    rms_dtype dtype;
    int64_t leading[LEADING_RANK];
} spec_affine;

/* All arrays are packed and hold f32 values. Those that a call may lack may be NULL. */
typedef struct spec_problem {
    int64_t leading[LEADING_RANK], width, groups;
    const float *x, *residual, *gate, *dy, *dsum;
    spec_affine weight, bias;
    double eps, weight_offset, factor; /* a factor of 0 means none */
    rms_statistic statistic;
    rms_output_activation activation;
    rms_dtype early_rounding, sum_dtype;
    rms_gate_order gate_order;
    rms_activation gate_activation;
    bool exact_sum;
} spec_problem;

/* The f32 results, which the caller rounds to their dtypes. dweight and dbias are added to. A
 * result is written only if the problem has the input that it belongs to. */
typedef struct spec_results {
    float *sum, *y, *dx, *dgate, *dweight, *dbias;
    int64_t rescued_rows, clamped_rows;
} spec_results;

static inline int64_t row_count(const int64_t leading[LEADING_RANK]) {
    return leading[0] * leading[1] * leading[2];
}

void spec_forward(const spec_problem *problem, spec_results *results);

/* With a residual, this takes the sum that spec_forward has stored for x. */
void spec_backward(const spec_problem *problem, spec_results *results);

typedef struct spec_activation {
    float value, slope;
} spec_activation;

/* exp(-abs(z)) */
float spec_decay(float z);

spec_activation spec_activate(float z, rms_activation function);

#endif
