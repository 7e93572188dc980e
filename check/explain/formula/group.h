/* A group is a run of elements that share one rstd. It is a whole row, unless the theory cuts rows
 * into several groups. A norm_group is one such run as one theory computes it, and is what every
 * function in this folder works on.
 *
 * It is made in two steps. group_at, in statistic.h, is cheap and takes rstd to be 1. compute_rstd
 * then goes over the elements, and fills in the last part of the struct. */
#ifndef CHECK_EXPLAIN_FORMULA_GROUP_H
#define CHECK_EXPLAIN_FORMULA_GROUP_H

#include <math.h>

#include "check/explain/problem.h"

/* A value, and a bound on how far from it a right engine's may be. */
typedef struct inexact {
    double value, error;
} inexact;

typedef struct norm_group {
    const norm_theory *theory;
    const call_row *row;
    rms_role result;
    int64_t start, end;  /* its columns in the row */
    int64_t written_end; /* the end of those that the theory writes */

    /* What the theory's options mean for this call and this result. */
    theory_dtypes dtypes; /* `sum` is that of the sum as it is normalized, not as it is stored */
    /* Each of these four is a dtype of 16 bits, or none. */
    rms_dtype early_rounding;       /* of x_hat, and of its product with the factor */
    rms_dtype rounding_before_gate; /* of x_hat * scale */
    rms_dtype bias_rounding;        /* of the value that the bias is added to */
    rms_dtype activation_rounding;  /* of z */
    dx_rounding dx_rounding;
    bool has_residual, adds_dsum;
    bool gate_before, gate_after;
    bool moves_weight; /* the theory does not apply the weight just once, after the norm */
    bool has_factor, has_activation;
    inexact factor;
    /* The result's multiplier (see steps.h) does not depend on rstd. That holds for y, and not for
     * dx, which has x_hat in it. */
    bool is_linear_in_rstd;

    /* The engine's arithmetic, which is f32 or f64, and the error of one operation in that. */
    rms_dtype arithmetic;
    double roundoff;  /* relative */
    double underflow; /* absolute */

    inexact mean; /* of the values that are normalized, if the theory subtracts it */

    /* --- From compute_rstd --- */
    double *squares; /* by column. All groups share this, so it lasts until the next compute_rstd */
    long double sum_of_squares;
    double largest_square;
    double eps;     /* as it enters this group's statistic */
    double divisor; /* makes the mean square of that sum */
    double rstd;
    double rstd_input_error; /* the relative error in rstd that comes from inexact elements */
    double rstd_error;       /* rstd_tolerance, where a gradient's steps need it; or else 0 */
    bool is_clamped;         /* eps alone decides rstd, since the statistic is below its clamp */
    bool overflows;          /* the theory's overflow happens here, and makes rstd 0 */
    /* A power of two near rstd, or else 1. Multiplying by it first keeps products of very large or
     * very small f64 values in range. */
    double prescale;
    /* These are computed only if the result is not linear in rstd. g is dy * scale. */
    inexact mean_g_xhat, mean_g;
} norm_group;

/* The number of columns in each group, for a theory. */
static inline int64_t group_width_of(const explain_problem *problem, const norm_theory *theory) {
    return problem->shape.width / group_count(&theory->options);
}

static inline int64_t width_of(const norm_group *group) { return group->end - group->start; }

/* The work of one pass over the group, counted in elements. SiLU makes an element count twice. */
static inline int64_t cost_of_pass(const norm_group *group) {
    return group->has_activation ? 2 * width_of(group) : width_of(group);
}

/* False for a group of zeros with no eps, and for one with an infinity, a NaN or an overflow. */
static inline bool has_ordinary_rstd(const norm_group *group) {
    return group->rstd > 0 && group->rstd < INFINITY;
}

/* The residual sum does not depend on the statistic, and dbias does only through an activation. */
static inline bool depends_on_rstd(const norm_group *group) {
    return group->result == RMS_DBIAS ? group->has_activation : group->result != RMS_SUM;
}

/* The engine's result in a column. */
static inline double actual_at(const norm_group *group, int64_t column) {
    return group->row->values[group->result][column];
}

#endif
