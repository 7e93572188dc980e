/* Other people's RMSNorm, right and wrong, in f32 arithmetic that shares nothing with explain. */
#ifndef TESTS_ENGINES_H
#define TESTS_ENGINES_H

#include <rmsnorm/explain.h>

typedef enum order { LANES, REVERSED, DESCENDING, ASCENDING, PAIRWISE, IN_F64, ORDERS } order;

typedef struct engine {
    rms_dtype dtype, early_rounding;
    double eps, offset;
    int64_t groups;
    bool has_weight, has_residual, has_gate, gate_before, sigmoid;
    /* These are all sound. */
    order order;
    int lanes, formula;
    /* These are not. */
    bool eps_outside, one_fewer, centres, truncates, unrounded_sum, mean_term, constant_root;
    rms_dtype statistic;
    int64_t unsummed, unwritten;
} engine;

typedef struct data {
    int64_t rows, width;
    float *of[RMS_ROLES];
} data;

/* Fill y, or dx and dweight. */
void engine_forward(const engine *e, const data *d);
void engine_backward(const engine *e, const data *d);

#endif
