/* The formula for one element, with every option and fault that a theory can have. The statistic,
 * which takes a whole group, is in statistic.c. The names follow docs/reference/numerics.md:
 *
 *   scale = weight + weight_offset          dz = dy * slope(z), or dy without an activation
 *   x_hat = x * rstd                        g  = dz * scale * factor
 *   z     = x_hat * factor * scale + bias   dx = rstd * (g - x_hat * mean(g * x_hat)) + dsum
 *   y     = silu(z), or z
 *
 * Each step gives its value, and a bound on the error that a right engine may have made so far.
 * `i` is always a column of the group's row.
 *
 * Every result of x's shape is brought into one form, rstd * multiplier_at + addend_at, because
 * that can be solved for rstd. For y, that form is z. To stay in range, the multiplier includes the
 * group's prescale, so it is really rstd / prescale that multiplies it. A new option or fault
 * usually changes one step here and nothing else. */
#ifndef CHECK_EXPLAIN_FORMULA_STEPS_H
#define CHECK_EXPLAIN_FORMULA_STEPS_H

#include "check/explain/formula/group.h"
#include "check/explain/formula/rounding.h"
#include "check/explain/formula/silu.h"

/* Marks a loop over elements, so that all of their steps are inlined into it. */
#define INNER_LOOP __attribute__((flatten))

/* Marks a step that few calls have, so that it stays out of those loops. */
#define RARE_STEP __attribute__((noinline, pure, unused))

/* The allowance for an element before its last rounding, in units of the arithmetic's roundoff.
 * That covers x * rstd * scale in any order, and a division that is 2 ulp off. */
enum { ELEMENT_ROUNDINGS = 4 };

static inline inexact multiply(inexact a, inexact b) {
    return (inexact){a.value * b.value,
                     fabs(a.value) * b.error + a.error * (fabs(b.value) + b.error)};
}

/* --- Operands --- */

/* An input other than the weight and the bias, as the engine reads it. */
static inline double input_at(const norm_group *group, rms_role role, int64_t i) {
    return round_to(group->row->values[role][i], group->theory->inputs_rounded_to);
}

/* x + residual, rounded to a dtype. Without a residual, it is x. */
static inline double sum_at(const norm_group *group, int64_t i, rms_dtype dtype) {
    if (!group->has_residual) return input_at(group, RMS_X, i);
    const double sum = input_at(group, RMS_X, i) + input_at(group, RMS_RESIDUAL, i);
    return dtype == RMS_F64 ? sum : round_to(round_to(sum, RMS_F32), dtype);
}

static inline inexact offset_weight_at(const norm_group *group, int64_t i) {
    const norm_theory *theory = group->theory;
    if (group->dtypes.weight == RMS_DTYPE_NONE) return (inexact){1, 0};
    const double weight = round_to(group->row->values[RMS_WEIGHT][i], theory->weight_rounded_to);
    const double offset = theory->options.weight_offset;
    if (offset == 0) return (inexact){weight, 0};
    /* An engine may add x_hat * weight to x_hat * offset, and those two can cancel. */
    return (inexact){round_to(weight + offset, theory->scale_rounded_to),
                     (fabs(weight) + fabs(offset)) * group->roundoff};
}

/* For a product with the weight that the right formula does not have. */
RARE_STEP static inexact times_extra_weight(const norm_group *group, int64_t i, inexact value) {
    inexact product = multiply(value, offset_weight_at(group, i));
    product.error += group->roundoff * fabs(product.value) + group->underflow;
    return product;
}

RARE_STEP static inexact moved_scale_at(const norm_group *group, int64_t i) {
    if (group->theory->weight_before_norm) return (inexact){1, 0};
    const inexact once = offset_weight_at(group, i);
    const bool is_squared = group->theory->second_weight == SECOND_WEIGHT_AFTER_ROUNDING;
    return is_squared ? times_extra_weight(group, i, once) : once;
}

/* What x_hat is multiplied by. */
static inline inexact scale_at(const norm_group *group, int64_t i) {
    return group->moves_weight ? moved_scale_at(group, i) : offset_weight_at(group, i);
}

static inline double bias_at(const norm_group *group, int64_t i) {
    if (group->dtypes.bias == RMS_DTYPE_NONE) return 0;
    const double bias = round_to(group->row->values[RMS_BIAS][i], group->theory->weight_rounded_to);
    return group->theory->bias_before_weight ? bias * scale_at(group, i).value : bias;
}

static inline inexact times_factor(const norm_group *group, inexact value) {
    return group->has_factor ? multiply(value, group->factor) : value;
}

/* --- The gate --- */

static inline double sigmoid_at(const norm_group *group, int64_t i) {
    if (!group->theory->inputs_rounded_to) return group->row->gate_sigmoid[i];
    return sigmoid_of(input_at(group, RMS_GATE, i));
}

static inline inexact activation_at(const norm_group *group, int64_t i) {
    const bool is_silu = group->theory->options.gate_activation == RMS_GATE_SILU;
    const double sigmoid = sigmoid_at(group, i);
    const double factor = is_silu ? input_at(group, RMS_GATE, i) : 1;
    return (inexact){factor * sigmoid, fabs(factor) * sigmoid_roundings(sigmoid) * group->roundoff};
}

/* A value times the derivative of the gate's activation. */
static inline inexact times_activation_slope(const norm_group *group, int64_t i, double value) {
    const double sigmoid = sigmoid_at(group, i), sigmoid_slope = sigmoid * (1 - sigmoid);
    const double error = fabs(value) * SLOPE_ROUNDINGS * group->roundoff;
    if (group->theory->options.gate_activation != RMS_GATE_SILU)
        return (inexact){value * sigmoid_slope, error + group->underflow};
    const double gate = input_at(group, RMS_GATE, i);
    return (inexact){value * silu_slope(gate, sigmoid),
                     error * (1 + fabs(gate)) + group->underflow};
}

/* --- Forward --- */

RARE_STEP static inexact weighted_input_at(const norm_group *group, int64_t i, inexact input) {
    if (group->theory->weight_before_norm == EXTRA_STEP_IN_F32)
        return times_extra_weight(group, i, input);
    return (inexact){round_to(input.value * offset_weight_at(group, i).value, group->dtypes.input),
                     0};
}

/* What the norm is applied to: x, plus the residual, times a gate that comes before. */
static inline inexact norm_input_at(const norm_group *group, int64_t i, rms_dtype sum_dtype) {
    inexact input = {sum_at(group, i, sum_dtype), 0};
    if (group->theory->weight_before_norm) input = weighted_input_at(group, i, input);
    if (!group->gate_before) return input;
    input = multiply(input, activation_at(group, i));
    input.error += group->underflow;
    return input;
}

static inline inexact minus_mean(const norm_group *group, inexact input) {
    return (inexact){input.value - group->mean.value, input.error + group->mean.error};
}

/* What rstd multiplies to give x_hat. */
static inline inexact numerator_at(const norm_group *group, int64_t i) {
    inexact input = norm_input_at(group, i, group->dtypes.sum);
    if (group->theory->subtracts_mean) input = minus_mean(group, input);
    if (group->theory->second_weight != SECOND_WEIGHT_BEFORE_ROUNDING) return input;
    return times_extra_weight(group, i, input);
}

static inline inexact x_hat_at(const norm_group *group, int64_t i) {
    const inexact numerator = numerator_at(group, i);
    return (inexact){numerator.value * group->rstd,
                     numerator.error * group->rstd + group->underflow};
}

/* --- Backward --- */

/* z without any rounding. Its error covers an engine that takes it with those of forward. */
static inline inexact unrounded_z_at(const norm_group *group, int64_t i) {
    const inexact scale = scale_at(group, i);
    const inexact product = multiply(times_factor(group, x_hat_at(group, i)), scale);
    const double bias = bias_at(group, i), size = fabs(product.value);
    inexact z = {product.value + bias, product.error + group->rstd_error * size};
    z.error += ELEMENT_ROUNDINGS * group->roundoff * (size + fabs(bias));
    const rms_dtype early = group->early_rounding;
    if (!early) return z;
    const double rounded = (group->has_factor ? 3 : 2) * size + (bias != 0 ? fabs(z.value) : 0);
    const double underflows = 2 + fabs(scale.value) * (1 + fabs(group->factor.value));
    z.error += unit_roundoff(early) * rounded + smallest_subnormal(early) * underflows;
    return z;
}

RARE_STEP static inexact times_silu_slope(const norm_group *group, int64_t i, double dy) {
    const inexact z = unrounded_z_at(group, i);
    const double sigmoid = sigmoid_of(z.value), sigmoid_slope = sigmoid * (1 - sigmoid);
    /* This bounds SiLU's second derivative within z's error. It is nowhere over 1/2. */
    const double nearby = sigmoid_slope * (2 + fabs(z.value) + z.error) * (1 + 2 * z.error);
    const double curvature = z.error < 1 ? lesser(0.5, nearby) : 0.5;
    const double slope_error =
        SLOPE_ROUNDINGS * group->roundoff * (1 + fabs(z.value)) + curvature * z.error;
    inexact dz = {dy * silu_slope(z.value, sigmoid), fabs(dy) * slope_error + group->underflow};
    const rms_dtype early = group->early_rounding;
    if (early) dz.error += unit_roundoff(early) * fabs(dz.value) + smallest_subnormal(early);
    return dz;
}

static inline double dy_at(const norm_group *group, int64_t i) {
    const extra_step addition = group->theory->dsum_added_to_dy;
    const double dy = input_at(group, RMS_DY, i);
    if (!addition) return dy;
    const double sum = round_to(dy + input_at(group, RMS_DSUM, i), group->arithmetic);
    return addition == EXTRA_STEP_IN_16_BITS ? round_to(sum, group->dtypes.input) : sum;
}

static inline inexact dz_at(const norm_group *group, int64_t i) {
    const double dy = dy_at(group, i);
    return group->has_activation ? times_silu_slope(group, i, dy) : (inexact){dy, 0};
}

/* The gradient of the weighted value, which is dz unless a gate comes after. A model that rounds
 * early in forward also rounds its gradients there: once for this value, and once for its product.
 */
static inline inexact gated_dy_at(const norm_group *group, int64_t i) {
    const rms_dtype early = group->early_rounding;
    inexact dy = dz_at(group, i);
    if (early) dy.error += 2 * unit_roundoff(early) * fabs(dy.value);
    if (!group->gate_after) return dy;
    dy = multiply(dy, activation_at(group, i));
    if (early) dy.error += smallest_subnormal(early);
    return dy;
}

/* The gradient of x_hat, with or without the scale in it. */
static inline inexact g_scaled_if(const norm_group *group, int64_t i, bool is_scaled) {
    inexact g = gated_dy_at(group, i);
    if (is_scaled) g = multiply(g, scale_at(group, i));
    if (group->early_rounding) g.error += smallest_subnormal(group->early_rounding);
    if (group->theory->rounds_gradient_product) g.value = round_to(g.value, group->dtypes.input);
    if (!group->has_factor) return g;

    /* Autograd rounds the product with the factor in the same way. */
    const rms_dtype early = group->early_rounding;
    g = multiply(g, group->factor);
    if (early) g.error += unit_roundoff(early) * fabs(g.value) + smallest_subnormal(early);
    if (group->theory->rounds_gradient_product) g.value = round_to(g.value, group->dtypes.input);
    return g;
}

static inline inexact g_at(const norm_group *group, int64_t i) {
    return g_scaled_if(group, i, group->theory->gradient_weight != WEIGHT_ON_DX);
}

/* The g of mean(g * x_hat). */
static inline inexact g_in_mean_at(const norm_group *group, int64_t i) {
    const gradient_weight place = group->theory->gradient_weight;
    return g_scaled_if(group, i, place != WEIGHT_ON_DX && place != WEIGHT_NOT_IN_MEAN);
}

/* g as the first term of dx has it. */
static inline inexact g_term_at(const norm_group *group, int64_t i) {
    const inexact g = g_at(group, i);
    if (!has_dx_coefficients(group->theory)) return g;
    const double coefficient = group->theory->dx_coefficients.of_g;
    return multiply(g, (inexact){coefficient, group->roundoff * fabs(coefficient)});
}

/* Takes a term of dx through a weight that comes before the norm, or that the theory puts there. */
static inline inexact through_input_weight(const norm_group *group, int64_t i, inexact term) {
    const norm_theory *theory = group->theory;
    const bool has_weight = theory->weight_before_norm || theory->gradient_weight == WEIGHT_ON_DX ||
                            theory->gradient_weight == WEIGHT_IN_G_AND_DX;
    return has_weight ? times_extra_weight(group, i, term) : term;
}

/* The component of g along x_hat, which the gradient through the root takes away. */
static inline inexact projection_at(const norm_group *group, int64_t i) {
    return multiply(x_hat_at(group, i), group->mean_g_xhat);
}

/* The gradient of the norm's input, divided by rstd. Its terms can cancel, so its error is relative
 * to them and not to itself. */
static inline inexact projected_g_at(const norm_group *group, int64_t i) {
    const inexact g = g_term_at(group, i), projection = projection_at(group, i);
    const inexact mean = group->mean_g;
    const double terms = fabs(g.value) + fabs(projection.value) + fabs(mean.value);
    const double inherited = g.error + projection.error + mean.error;
    const double error = inherited + ELEMENT_ROUNDINGS * group->roundoff * terms + group->underflow;
    return through_input_weight(group, i,
                                (inexact){g.value - mean.value - projection.value, error});
}

/* --- Each result of x's shape, as rstd / prescale * multiplier + addend --- */

static inline inexact prescaled(const norm_group *group, inexact value) {
    return (inexact){value.value * group->prescale, value.error * group->prescale};
}

static inline inexact scaled_numerator_at(const norm_group *group, int64_t i) {
    return multiply(prescaled(group, numerator_at(group, i)), scale_at(group, i));
}

static inline inexact y_multiplier_at(const norm_group *group, int64_t i) {
    const inexact scaled = times_factor(group, scaled_numerator_at(group, i));
    return group->gate_after ? multiply(scaled, activation_at(group, i)) : scaled;
}

static inline inexact dx_multiplier_at(const norm_group *group, int64_t i) {
    const inexact of_norm_input = prescaled(group, projected_g_at(group, i));
    return group->gate_before ? multiply(of_norm_input, activation_at(group, i)) : of_norm_input;
}

static inline inexact dgate_multiplier_at(const norm_group *group, int64_t i) {
    if (group->gate_before) {
        const inexact slope = times_activation_slope(group, i, sum_at(group, i, group->dtypes.sum));
        return multiply(projected_g_at(group, i), prescaled(group, slope));
    }
    inexact scaled = scaled_numerator_at(group, i);
    const rms_dtype early = group->early_rounding;
    if (early) {
        /* Autograd rounds x_hat, its product with the scale, and the product of that with dy. */
        const double underflow = smallest_subnormal(early) * (1 + fabs(scale_at(group, i).value));
        scaled.error += 3 * unit_roundoff(early) * fabs(scaled.value) +
                        underflow * group->prescale / group->rstd;
    }
    return multiply(scaled, times_activation_slope(group, i, dy_at(group, i)));
}

/* This leaves out y's early rounding, which z_rounded_early_at has. The residual sum does not
 * depend on the statistic, so its rstd stays 1. */
static inline inexact multiplier_at(const norm_group *group, int64_t i) {
    if (group->result == RMS_Y) return y_multiplier_at(group, i);
    if (group->result == RMS_DX) return dx_multiplier_at(group, i);
    if (group->result == RMS_DGATE) return dgate_multiplier_at(group, i);
    return (inexact){sum_at(group, i, RMS_F64), 0};
}

static inline double addend_at(const norm_group *group, int64_t i) {
    if (group->result == RMS_Y) return bias_at(group, i);
    if (!group->adds_dsum) return 0;
    const double dsum = input_at(group, RMS_DSUM, i);
    return has_dx_coefficients(group->theory) ? dsum * group->theory->dx_coefficients.of_dsum
                                              : dsum;
}

/* This leaves out y's early rounding too. */
static inline double expected_product_at(const norm_group *group, int64_t i) {
    return group->rstd / group->prescale * multiplier_at(group, i).value;
}

/* --- y with an activation or an early rounding --- */

static inline bool is_y_activated(const norm_group *group) {
    return group->result == RMS_Y && group->has_activation;
}

static inline bool is_y_rounded_early(const norm_group *group) {
    return group->result == RMS_Y && group->early_rounding;
}

static inline double round_or_truncate(double value, rms_dtype dtype, bool truncates) {
    return truncates ? round_toward_zero(value, dtype) : round_to(value, dtype);
}

/* What the scale multiplies, if each step rounds to this dtype. */
static inline double rounded_before_scale(const norm_group *group, double x_hat, rms_dtype dtype,
                                          bool truncates) {
    const double rounded = round_or_truncate(x_hat, dtype, truncates);
    if (!group->has_factor) return rounded;
    return round_or_truncate(rounded * group->factor.value, dtype, truncates);
}

static inline bool rounds_between_weights(const norm_group *group) {
    return group->theory->second_weight == SECOND_WEIGHT_AFTER_ROUNDING;
}

/* Multiplies a rounded x_hat by the scale. */
static inline double scaled_after_rounding(const norm_group *group, int64_t i, double x_hat,
                                           bool truncates) {
    if (!rounds_between_weights(group)) return x_hat * scale_at(group, i).value;
    const double weight = offset_weight_at(group, i).value;
    return round_or_truncate(x_hat * weight, group->early_rounding, truncates) * weight;
}

/* Without an activation, this is y before its last rounding. evidence/undo.h undoes these steps. */
static inline double z_rounded_early_at(const norm_group *group, int64_t i, double x_hat,
                                        bool truncates) {
    const double rounded = rounded_before_scale(group, x_hat, group->early_rounding, truncates);
    const double scaled = scaled_after_rounding(group, i, rounded, truncates);
    if (group->gate_after)
        return round_or_truncate(scaled, group->rounding_before_gate, truncates) *
               activation_at(group, i).value;
    if (group->dtypes.bias == RMS_DTYPE_NONE) return scaled;
    return round_or_truncate(scaled, group->bias_rounding, truncates) + bias_at(group, i);
}

/* --- dx that is rounded in parts: see dx_rounding in theory.h --- */

/* The part that is rounded first, divided by rstd. */
static inline inexact dx_first_term_at(const norm_group *group, int64_t i) {
    if (group->dx_rounding == DX_ROUNDED_BEFORE_DSUM) {
        const inexact both = dx_multiplier_at(group, i);
        return (inexact){both.value / group->prescale, both.error / group->prescale};
    }
    const inexact g = g_term_at(group, i), mean = group->mean_g;
    return through_input_weight(group, i, (inexact){g.value - mean.value, g.error + mean.error});
}

static inline inexact dx_second_term_at(const norm_group *group, int64_t i) {
    if (group->dx_rounding == DX_ROUNDED_BEFORE_DSUM) return (inexact){0, 0};
    const inexact projection = through_input_weight(group, i, projection_at(group, i));
    /* The error is doubled to cover that of the rstd which multiplies the projection. */
    return (inexact){-projection.value * group->rstd, 2 * projection.error * group->rstd};
}

/* What is added to dx's rounded first term, in this order, with a rounding after each addition. */
typedef struct dx_addends {
    double earlier, later;
} dx_addends;

static inline dx_addends dx_addends_at(const norm_group *group, int64_t i, double second_term) {
    const rms_dtype dtype = group->dtypes.output;
    const double second = round_to(second_term, dtype), dsum = addend_at(group, i);
    if (group->dx_rounding == DX_DSUM_ADDED_TO_FIRST) return (dx_addends){dsum, second};
    if (group->dx_rounding == DX_DSUM_ADDED_TO_SECOND)
        return (dx_addends){round_to(second + dsum, dtype), 0};
    return (dx_addends){second, dsum};
}

#endif
