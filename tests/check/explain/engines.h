/* Other people's RMSNorm, right and wrong, in f32 arithmetic that shares nothing with explain. */
#ifndef TESTS_ENGINES_H
#define TESTS_ENGINES_H

#include <rmsnorm/explain.h>

typedef enum order { LANES, REVERSED, DESCENDING, ASCENDING, PAIRWISE, IN_F64, ORDERS } order;

/* Where a 16-bit dx is rounded. It is the sum of two terms, and perhaps of dsum. */
typedef enum dx_steps {
    ONE_STEP,
    DSUM_APART,
    TERMS_APART,
    DSUM_FIRST,
    DSUM_SECOND,
    DX_STEPS
} dx_steps;

/* Formulas that explain does not know. */
typedef enum novelty {
    RMS_NORM,
    L2_NORM,        /* x / sqrt(sum(x²) + eps) */
    CLAMPED_L2,     /* x / max(‖x‖, eps) */
    CLAMPED_MEAN,   /* max(mean(x²), eps) under the root */
    PADDED_WIDTH,   /* the mean is over a width that is rounded up */
    MEAN_MAGNITUDE, /* in place of the root */
    ROUGH_ROOT,     /* with the 12 bits of a hardware estimate */
    STALE_ROOT,     /* that of the row before */
    WEIGHT_TWICE,
    WEIGHT_FIRST, /* before the norm */
    WITH_BIAS,
    CLIPPED,
    /* These change only backward. */
    WEIGHT_LAST, /* dx is projected first, and then weighted */
    HALF_PROJECTION,
    DSUM_DROPPED,
    NOVELTIES
} novelty;

typedef struct engine {
    rms_dtype dtype, early_rounding;
    double eps, offset;
    int64_t groups;
    bool has_weight, has_residual, has_dsum, has_gate, gate_before, sigmoid;
    /* These are all sound. */
    order order;
    int lanes, formula;
    dx_steps dx_steps;
    int64_t row_lanes; /* dweight's accumulators for each column; 0 means 1 */
    bool in_blocks;    /* each of those takes a run of rows, and not every so-manyth */
    /* These are not. */
    bool eps_outside, one_fewer, centres, truncates, unrounded_sum, mean_term, constant_root;
    bool takes_variance; /* it centres only the statistic */
    rms_dtype squares, statistic, dweight_accumulator;
    int64_t unsummed, unwritten;
    novelty novelty;
} engine;

typedef struct data {
    int64_t rows, width;
    float *of[RMS_ROLES];
} data;

/* Fill y, or dx and dweight. With an early rounding, backward rounds as autograd does. */
void engine_forward(const engine *e, const data *d);
void engine_backward(const engine *e, const data *d);

#endif
