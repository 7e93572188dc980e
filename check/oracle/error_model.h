/* The constants of the error bounds in docs/numerics.md, for one case on one device. A device that
 * promises more is held to smaller ones. The letters in the comments are those of that page. */
#ifndef CHECK_ORACLE_ERROR_MODEL_H
#define CHECK_ORACLE_ERROR_MODEL_H

#include "check/cases/spec.h"

typedef struct error_model {
    double roundoff;  /* u: the relative error of one rounding. */
    double underflow; /* The absolute error of one operation whose result underflows. */
    /* Counting an input as this much larger covers its being flushed to zero. This is 0 unless the
     * device declares that it flushes subnormals. */
    double flush_margin;
    double row_depth;       /* d: the most roundings that a term of a row's sum goes through. */
    double reduction_depth; /* The same for dweight: block_rows + ceil(log2(blocks)). */
    double max_y_ulp;       /* A further limit on y's error, in ulp of f32. It may be infinite. */
} error_model;

/* `group_width` is the number of elements that are normalized together. */
error_model error_model_for(const case_spec *spec, int64_t group_width, uint32_t promises);

/* The relative error of x_hat. The square root halves the error of the sum. Rounding rstd and
 * multiplying by it add one rounding each. */
static inline double x_hat_error(const error_model *model) {
    return (model->row_depth / 2 + 2) * model->roundoff;
}

/* The relative error of x_hat times something else, such as y or a term of dweight. */
static inline double product_error(const error_model *model) {
    return (model->row_depth / 2 + 4) * model->roundoff;
}

/* The error of dx, relative to the magnitudes of the terms that it sums. */
static inline double dx_error(const error_model *model) {
    return (2.5 * model->row_depth + 9) * model->roundoff;
}

#endif
