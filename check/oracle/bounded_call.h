/* The call that the oracle is bounding, with the values that both directions start from.
 *
 * The words in this folder follow docs/reference/numerics.md:
 *
 *   group      the elements that are normalized together, which is a whole row by default
 *   divisor    1 / rstd: the root mean square, or one of the L2 forms
 *   x_hat      x / divisor, where x includes a residual, or a gate that comes before the norm
 *   scale      weight + weight_offset, or 1 without a weight
 *   size       a value's magnitude, plus a margin that covers any underflow on the way to it. An
 *              error bound is a relative error times such sizes.
 *
 * An `index` counts the elements of x in row-major order. */
#ifndef CHECK_ORACLE_BOUNDED_CALL_H
#define CHECK_ORACLE_BOUNDED_CALL_H

#include <rmsnorm/scalar.h>

#include "check/cases/arrays.h"
#include "check/oracle/activation.h"
#include "check/oracle/bounds.h"
#include "check/oracle/error_model.h"

typedef struct bounded_call {
    case_spec spec;     /* If the call has a residual, its sum stands in for x here. */
    host_arrays inputs; /* These are borrowed. */
    error_model model;
    int64_t group_width;
    bool gate_is_before, gate_is_after; /* Both are false if there is no gate. */
    double factor;                      /* This is 1 if there is none. */

    double *scale; /* This has a value for each element of the weight, or a row of ones. */
    double *x_hat; /* This has one for each element of x, but is NULL if no bound needs it. */
    expectation *expected;
} bounded_call;

/* Declare the result as SCOPED(bounded_call). It lacks `scale` and `x_hat` until it is prepared. */
bounded_call call_to_bound(const case_spec *spec, const host_arrays *inputs, uint32_t promises,
                           expectation *expected);
rms_status prepare_bounded_call(rms_device *reference, bounded_call *call);
void release_bounded_call(bounded_call *call);

/* One group of one row. */
typedef struct row_group {
    int64_t start, end; /* These are indices. */
    int64_t row;
    /* Adding these to an index gives the element of the weight and of the bias that goes with it,
     * and so that of their gradients. */
    int64_t to_weight, to_bias;
    double divisor; /* This is a NaN if the call has no x_hat. */
    /* This is the call's, but deeper where a gate before the norm makes the divisor less exact. */
    error_model model;
    bool is_unbounded; /* Such a gate takes the group out of range, so any result is right. */
} row_group;

row_group row_group_at(const bounded_call *call, int64_t start);

/* An operand that the call lacks counts as zeros. */
static inline double input_at(const bounded_call *call, rms_role role, int64_t element) {
    const void *values = call->inputs.of[role];
    return values ? rms_load(values, dtype_of(&call->spec, role), element) : 0;
}

static inline double size_of_input(const bounded_call *call, rms_role role, int64_t element) {
    return fabs(input_at(call, role, element)) + call->model.flush_margin;
}

static inline double scale_at(const bounded_call *call, const row_group *group, int64_t index) {
    return call->scale[index + group->to_weight];
}

static inline double bias_at(const bounded_call *call, const row_group *group, int64_t index) {
    return input_at(call, RMS_BIAS, index + group->to_bias);
}

/* The call must have a gate. */
static inline activation_point gate_at(const bounded_call *call, int64_t index) {
    return activate(&call->model, call->spec.options.gate_activation,
                    input_at(call, RMS_GATE, index));
}

/* What is added to the magnitude of the value that is normalized, to give its size. It covers x
 * being flushed to zero, and underflow in a gate. */
static inline double margin_of_x(const bounded_call *call, int64_t index) {
    const error_model *model = &call->model;
    double margin = model->flush_margin;
    if (!call->gate_is_before) return margin;
    if (margin > 0) margin *= gate_at(call, index).size;
    return margin + size_of_product(model, input_at(call, RMS_X, index), least_activation(model));
}

static inline double size_of_x_hat(const bounded_call *call, const row_group *group,
                                   int64_t index) {
    const double margin = margin_of_x(call, index);
    if (margin == 0) return fabs(call->x_hat[index]);
    /* fmax turns a NaN into 0. */
    return fabs(call->x_hat[index]) + fmax(margin / group->divisor, 0);
}

#endif
