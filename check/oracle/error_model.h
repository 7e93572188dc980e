/* The constants of the error bounds in docs/reference/numerics.md, for one case on one device. A
 * device that promises more is held to smaller ones. The letters in the comments are those of that
 * page. */
#ifndef CHECK_ORACLE_ERROR_MODEL_H
#define CHECK_ORACLE_ERROR_MODEL_H

#include "check/cases/spec.h"

typedef struct error_model {
    double roundoff;  /* u: the relative error of one rounding. */
    double underflow; /* The absolute error of one operation whose result underflows. */
    double largest;   /* A result of a greater magnitude overflows. */
    /* Counting an input as this much larger covers its being flushed to zero. This is 0 unless the
     * device declares that it flushes subnormals. */
    double flush_margin;
    double row_depth;    /* d: the most roundings that a term of a row's sum goes through. */
    int64_t most_blocks; /* dweight and dbias cut their rows into no more blocks than this. */
    /* A further limit on y's error in ulp of f32, where the weight is the only step after x_hat. It
     * may be infinite. */
    double max_y_ulp;
} error_model;

/* No other promise changes a model. */
enum { PROMISES_IN_ERROR_MODEL = RMS_PROMISE_ACCURATE | RMS_FLUSHES_SUBNORMALS };

/* `group_width` is the number of elements that are normalized together. */
error_model error_model_for(const case_spec *spec, int64_t group_width, uint32_t promises);

/* The most roundings that a term of dweight or dbias goes through, in a sum over so many rows:
 * block_rows + ceil(log2(blocks)). */
double reduction_depth(const error_model *model, int64_t rows);

/* The error of flushing one value to zero. This is 0 for a device that does not. */
static inline double flush_error(const error_model *model) {
    return model->roundoff * model->flush_margin;
}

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

/* Whether a backend's value of this size may overflow. Its error is less than the margin here. */
static inline bool may_overflow(const error_model *model, double size) {
    return size * (1 + dx_error(model)) >= model->largest;
}

#endif
