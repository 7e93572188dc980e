/* Runs the steps of formula/steps.h backwards for one element, from the engine's result to the
 * values of rstd that could have given it. Each step widens the interval by the error that a right
 * engine may make there, so it always holds a right engine's rstd. */
#ifndef CHECK_EXPLAIN_EVIDENCE_UNDO_H
#define CHECK_EXPLAIN_EVIDENCE_UNDO_H

#include "check/explain/formula/expected.h"
#include "check/explain/formula/steps.h"

/* For an element that says nothing about rstd, because rstd is 0 or something is not finite. It
 * must still be the value, the infinity or the NaN that the formula gives. */
RARE_STEP static bool is_expected_special_value(const norm_group *group, int64_t i, double actual) {
    const double expected = expected_at(group, i);
    /* An engine that refines its root by Newton's method gets NaN from an infinite radicand. */
    if (group->overflows && isnan(actual)) return true;
    if (isfinite(expected)) {
        /* An rstd of 0 leaves only the addend, which is exact unless it goes through SiLU. */
        const double z = is_y_activated(group) ? fabs(addend_at(group, i)) : 0;
        const double error = z * sigmoid_roundings(1) * group->roundoff;
        return actual >= round_to(expected - error, group->dtypes.output) &&
               actual <= round_to(expected + error, group->dtypes.output);
    }
    /* Whether a gradient is infinite or NaN depends on the order of its operations. */
    if (!group->is_linear_in_rstd) return !isfinite(actual);
    return isnan(expected) ? isnan(actual) : actual == expected;
}

/* A factor's own error, plus the allowance for the roundings in computing an element from it. */
static inline double with_element_error(const norm_group *group, inexact factor) {
    return factor.error + ELEMENT_ROUNDINGS * group->roundoff * fabs(factor.value);
}

static inline bool truncates_early(const norm_group *group) {
    return group->theory->truncation == TRUNCATES_EVERY_ROUNDING;
}

/* The sum with the bias is rounded to the engine's arithmetic before it is rounded to 16 bits. */
RARE_STEP static interval undo_bias_rounding(const norm_group *group, interval rounded) {
    const interval widened = {rounded.low - group->roundoff * fabs(rounded.low),
                              rounded.high + group->roundoff * fabs(rounded.high)};
    return undo_signed_rounding(widened, group->bias_rounding, truncates_early(group));
}

/* Undoes z_rounded_early_at, last step first. The bias has been taken off already. */
static inline interval undo_early_rounding(const norm_group *group, int64_t i, interval product) {
    enum { SCALE_ROUNDINGS = 2 }; /* for the scale itself, and for the product with it */
    const bool truncates = truncates_early(group);
    const inexact numerator = numerator_at(group, i);
    const inexact scale =
        rounds_between_weights(group) ? offset_weight_at(group, i) : scale_at(group, i);
    interval scaled = group->bias_rounding ? undo_bias_rounding(group, product) : product;
    if (group->gate_after) {
        const inexact activation = activation_at(group, i);
        scaled = undo_product(scaled, fabs(activation.value), activation.error);
        scaled = undo_rounding(scaled, group->rounding_before_gate, truncates);
    }
    const double scale_error = scale.error + SCALE_ROUNDINGS * group->roundoff * fabs(scale.value);
    if (rounds_between_weights(group)) {
        scaled = undo_product(scaled, fabs(scale.value), scale_error);
        scaled = undo_rounding(scaled, group->early_rounding, truncates);
    }
    const interval before_scale = undo_product(scaled, fabs(scale.value), scale_error);
    interval x_hat = undo_rounding(before_scale, group->early_rounding, truncates);
    if (group->has_factor) {
        x_hat = undo_product(x_hat, fabs(group->factor.value), group->factor.error);
        x_hat = undo_rounding(x_hat, group->early_rounding, truncates);
    }
    return undo_product(x_hat, fabs(numerator.value), with_element_error(group, numerator));
}

/* A value of the form rstd * multiplier + addend. */
typedef struct linear_form {
    inexact multiplier;
    double addend;
} linear_form;

/* The form's value lies in `value`, or in its negation if `is_negated`. */
static inline interval undo_linear_form(const norm_group *group, int64_t i, linear_form form,
                                        interval value, bool is_negated) {
    interval product = value;
    if (form.addend != 0) {
        /* The addition is allowed two roundings at the size of the addend. */
        const double shift = is_negated ? -form.addend : form.addend;
        const double error = 2 * group->roundoff * fabs(form.addend);
        product = (interval){product.low - shift - error, product.high - shift + error};
    }
    /* From here on, it bounds rstd * |multiplier|. */
    if (is_negated != (bool)signbit(form.multiplier.value)) product = negate(product);
    /* x_hat may underflow before the scale multiplies it, and so may the products after it. */
    const double gain = group->has_factor ? 1 + fabs(group->factor.value) : 1;
    product = widen(product, group->underflow * (2 + gain * fabs(scale_at(group, i).value)));

    if (is_y_rounded_early(group)) return undo_early_rounding(group, i, product);
    const double error = with_element_error(group, form.multiplier) + group->underflow;
    const interval ratio = undo_product(product, fabs(form.multiplier.value), error);
    return (interval){ratio.low * group->prescale, ratio.high * group->prescale};
}

static inline interval undo_z(const norm_group *group, int64_t i, linear_form form, interval z) {
    if (is_empty(z)) return NO_MAGNITUDE;
    const interval unrounded =
        undo_signed_rounding(z, group->activation_rounding, truncates_early(group));
    return is_empty(unrounded) ? NO_MAGNITUDE : undo_linear_form(group, i, form, unrounded, false);
}

/* A negative y may come from either branch of SiLU. This takes the one that is nearer to the
 * plausible values of rstd, or both if both reach them. */
RARE_STEP static interval undo_activation(const norm_group *group, int64_t i, linear_form form,
                                          interval y, interval plausible) {
    const silu_arguments z = undo_silu(widen(y, group->underflow), group->roundoff);
    const interval rising = undo_z(group, i, form, z.rising);
    const interval falling = undo_z(group, i, form, z.falling);
    if (overlap(rising, plausible) && overlap(falling, plausible)) return hull(rising, falling);
    return gap_between(falling, plausible) < gap_between(rising, plausible) ? falling : rising;
}

/* Undoes the addition of a value within `addend`, and the rounding of that sum. Returns false if no
 * value of the dtype lies in `*sum`. */
static inline bool undo_addition(interval *sum, interval addend, rms_dtype dtype) {
    if (addend.low == 0 && addend.high == 0) return true;
    const interval unrounded = undo_signed_rounding(*sum, dtype, false);
    *sum = (interval){unrounded.low - addend.high, unrounded.high - addend.low};
    return !is_empty(unrounded);
}

/* Undoes the additions of a dx that was rounded in parts. That leaves its first term, which is rstd
 * times something known. */
RARE_STEP static interval undo_dx_additions(const norm_group *group, int64_t i, double actual) {
    const rms_dtype dtype = group->dtypes.output;
    const inexact first = dx_first_term_at(group, i), second = dx_second_term_at(group, i);
    const dx_addends low = dx_addends_at(group, i, second.value - second.error);
    const dx_addends high = dx_addends_at(group, i, second.value + second.error);
    interval sum = {actual, actual};
    if (!undo_addition(&sum, (interval){low.later, high.later}, dtype) ||
        !undo_addition(&sum, (interval){low.earlier, high.earlier}, dtype))
        return NO_MAGNITUDE;

    interval product = undo_signed_rounding(sum, dtype, false);
    if (signbit(first.value)) product = negate(product);
    return undo_product(product, fabs(first.value),
                        with_element_error(group, first) + group->underflow);
}

/* The values of rstd that could have given one of the engine's elements. Where those are two
 * separate intervals, `plausible` decides between them. */
static inline interval possible_rstd_at(const norm_group *group, int64_t i, interval plausible) {
    if (i >= group->written_end) return ANY_MAGNITUDE;
    const double actual = actual_at(group, i);
    const linear_form form = {multiplier_at(group, i), addend_at(group, i)};
    if (!has_ordinary_rstd(group) || !isfinite(form.multiplier.value + form.addend))
        return is_expected_special_value(group, i, actual) ? ANY_MAGNITUDE : NO_MAGNITUDE;
    if (!isfinite(actual)) {
        /* An early rounding may overflow, and the steps after it cannot be undone then. */
        if (is_y_rounded_early(group) && is_expected_special_value(group, i, actual))
            return ANY_MAGNITUDE;
        if (isnan(actual)) return NO_MAGNITUDE;
    } else if (group->dx_rounding != DX_ROUNDED_ONCE) {
        return undo_dx_additions(group, i, actual);
    }

    const bool truncates = group->theory->truncation != TRUNCATES_NOTHING;
    const bool is_negative = signbit(actual);
    const interval magnitude =
        reals_rounding_to(fabs(actual), fabs(actual), group->dtypes.output, truncates);
    if (!is_y_activated(group)) return undo_linear_form(group, i, form, magnitude, is_negative);
    return undo_activation(group, i, form, is_negative ? negate(magnitude) : magnitude, plausible);
}

/* For least squares: what the engine's element says that rstd * multiplier was, if no step rounded.
 * A negative SiLU has two arguments, so it does not show that. */
static inline bool shows_product(const norm_group *group, int64_t i) {
    return !is_y_activated(group) || actual_at(group, i) > 0;
}

static inline double actual_product_at(const norm_group *group, int64_t i) {
    const double actual = actual_at(group, i);
    return (is_y_activated(group) ? inverse_silu(actual) : actual) - addend_at(group, i);
}

#endif
