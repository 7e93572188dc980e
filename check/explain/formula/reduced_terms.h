/* A reduced result sums one term from each row of x. dweight's is gated_dy * x_hat * factor, and
 * dbias's is dz. steps.h explains those names. */
#ifndef CHECK_EXPLAIN_FORMULA_REDUCED_TERMS_H
#define CHECK_EXPLAIN_FORMULA_REDUCED_TERMS_H

#include "check/explain/formula/steps.h"

/* The dtype of 16 bits that autograd rounds the terms to, or RMS_DTYPE_NONE. */
static inline rms_dtype reduced_term_dtype(const norm_group *group) {
    if (group->result == RMS_DBIAS) return group->activation_rounding;
    if (group->early_rounding) return group->early_rounding;
    return group->theory->rounds_gradient_product ? group->dtypes.input : RMS_DTYPE_NONE;
}

/* For dweight, the error leaves out that of the rstd in x_hat. */
static inline inexact reduced_term_at(const norm_group *group, int64_t i) {
    if (group->result == RMS_DBIAS) return dz_at(group, i);
    const inexact dy = gated_dy_at(group, i);
    inexact term = multiply(dy, times_factor(group, x_hat_at(group, i)));
    term.error += group->underflow;
    const rms_dtype dtype = reduced_term_dtype(group);
    if (!dtype) return term;

    /* Autograd rounds x_hat and the product, and also dy behind a gate, or x_hat * factor. With an
     * early rounding, gated_dy_at has allowed for two of those already. */
    int roundings = group->gate_after || group->has_factor ? 3 : 2;
    if (group->early_rounding) roundings -= 2;
    const double underflows = group->has_factor ? 1 + fabs(group->factor.value) : 1;
    term.error += roundings * unit_roundoff(dtype) * fabs(term.value) +
                  smallest_subnormal(dtype) * (1 + underflows * fabs(dy.value));
    return term;
}

/* Autograd takes SiLU's slope at forward's z, with all of its roundings. */
RARE_STEP static double autograd_dz_at(const norm_group *group, int64_t i, double x_hat) {
    const double z =
        round_to(z_rounded_early_at(group, i, x_hat, false), group->activation_rounding);
    return dy_at(group, i) * silu_slope(z, sigmoid_of(z));
}

/* The term as autograd computes it, before its last rounding, if rstd is off by a factor. */
static inline double autograd_term_at(const norm_group *group, int64_t i, double off_by) {
    const double x_hat = x_hat_at(group, i).value * off_by;
    if (group->result == RMS_DBIAS) return autograd_dz_at(group, i, x_hat);
    const double dy = group->has_activation
                          ? round_to(autograd_dz_at(group, i, x_hat), group->activation_rounding)
                          : round_to(gated_dy_at(group, i).value, group->rounding_before_gate);
    return dy * rounded_before_scale(group, x_hat, reduced_term_dtype(group), false);
}

#endif
