#include "check/explain/evidence/rstd_estimate.h"

#include "check/explain/formula/expected.h"
#include "check/explain/formula/statistic.h"
#include "check/explain/formula/steps.h"
#include "check/explain/formula/sum_error.h"

/* --- From one element to an interval for rstd --- */

/* For an element that says nothing about rstd, because rstd is 0 or something is not finite. It
 * must still be the zero, the infinity or the NaN that the formula gives. */
static bool is_expected_special_value(const norm_group *group, int64_t i, double actual) {
    const double expected = expected_at(group, i);
    /* An engine that refines its root by Newton's method gets NaN from an infinite radicand. */
    if (group->overflows && isnan(actual)) return true;
    if (isfinite(expected)) return actual == round_to(expected, group->dtypes.output);
    /* Whether a gradient is infinite or NaN depends on the order of its operations. */
    if (!group->is_linear_in_rstd) return !isfinite(actual);
    return isnan(expected) ? isnan(actual) : actual == expected;
}

/* A factor's own error, plus the allowance for the roundings in computing an element from it. */
static inline double with_element_error(const norm_group *group, inexact factor) {
    return factor.error + ELEMENT_ROUNDINGS * group->roundoff * fabs(factor.value);
}

/* Undoes y_rounded_early_at, last step first. */
static inline interval undo_early_rounding(const norm_group *group, int64_t i, interval y) {
    enum { SCALE_ROUNDINGS = 2 }; /* for the scale itself, and for the product with it */
    const bool truncates = group->theory->truncation == TRUNCATES_EVERY_ROUNDING;
    const inexact numerator = numerator_at(group, i), scale = scale_at(group, i);
    interval scaled = y;
    if (group->gate_after) {
        const inexact activation = activation_at(group, i);
        scaled = undo_product(y, fabs(activation.value), activation.error);
        scaled = undo_rounding(scaled, group->rounding_before_gate, truncates);
    }
    const double scale_error = scale.error + SCALE_ROUNDINGS * group->roundoff * fabs(scale.value);
    const interval rounded_x_hat = undo_product(scaled, fabs(scale.value), scale_error);
    const interval x_hat = undo_rounding(rounded_x_hat, group->early_rounding, truncates);
    return undo_product(x_hat, fabs(numerator.value), with_element_error(group, numerator));
}

/* Undoes the addition of a value within `addend`, and the rounding of that sum. Returns false if no
 * value of the dtype lies in `*sum`. */
static bool undo_addition(interval *sum, interval addend, rms_dtype dtype) {
    if (addend.low == 0 && addend.high == 0) return true;
    const interval unrounded = undo_signed_rounding(*sum, dtype);
    *sum = (interval){unrounded.low - addend.high, unrounded.high - addend.low};
    return !is_empty(unrounded);
}

/* Undoes the additions of a dx that was rounded in parts. That leaves its first term, which is rstd
 * times something known. Few theories need this, so it stays out of the inner loop. */
__attribute__((noinline)) static interval undo_dx_additions(const norm_group *group, int64_t i,
                                                            double actual) {
    const rms_dtype dtype = group->dtypes.output;
    const inexact first = dx_first_term_at(group, i), second = dx_second_term_at(group, i);
    const dx_addends low = dx_addends_at(group, i, second.value - second.error);
    const dx_addends high = dx_addends_at(group, i, second.value + second.error);
    interval sum = {actual, actual};
    if (!undo_addition(&sum, (interval){low.later, high.later}, dtype) ||
        !undo_addition(&sum, (interval){low.earlier, high.earlier}, dtype))
        return NO_MAGNITUDE;

    interval product = undo_signed_rounding(sum, dtype);
    if (signbit(first.value)) product = negate(product);
    return undo_product(product, fabs(first.value),
                        with_element_error(group, first) + group->underflow);
}

/* The values of rstd that could have given one of the engine's elements. */
static inline interval possible_rstd_at(const norm_group *group, int64_t i) {
    const double actual = actual_at(group, i), addend = addend_at(group, i);
    if (i >= group->written_end) return ANY_MAGNITUDE;
    const inexact multiplier = multiplier_at(group, i);
    if (!has_ordinary_rstd(group) || !isfinite(multiplier.value + addend))
        return is_expected_special_value(group, i, actual) ? ANY_MAGNITUDE : NO_MAGNITUDE;
    if (isnan(actual)) return NO_MAGNITUDE;
    if (group->dx_rounding != DX_ROUNDED_ONCE && isfinite(actual))
        return undo_dx_additions(group, i, actual);

    /* `product` bounds rstd * multiplier, with its sign flipped where `actual` is negative. */
    const bool truncates = group->theory->truncation != TRUNCATES_NOTHING;
    interval product =
        reals_rounding_to(fabs(actual), fabs(actual), group->dtypes.output, truncates);
    if (addend != 0) {
        /* The addition is allowed two roundings at the size of the addend. */
        const double shift = signbit(actual) ? -addend : addend;
        const double error = 2 * group->roundoff * fabs(addend);
        product = (interval){product.low - shift - error, product.high - shift + error};
    }
    /* From here on, it bounds rstd * |multiplier|. */
    if (!signbit(actual) != !signbit(multiplier.value)) product = negate(product);
    /* x_hat may underflow before the scale multiplies it, and so may the two products after it. */
    const double underflow = group->underflow * (2 + fabs(scale_at(group, i).value));
    product = (interval){product.low - underflow, product.high + underflow};

    if (is_y_rounded_early(group)) return undo_early_rounding(group, i, product);
    const double error = with_element_error(group, multiplier) + group->underflow;
    const interval ratio = undo_product(product, fabs(multiplier.value), error);
    return (interval){ratio.low * group->prescale, ratio.high * group->prescale};
}

/* --- From a group's elements to one estimate --- */

/* Most of explain's time goes here. It takes a copy of the group, so that the compiler knows that
 * no store changes it. */
INNER_LOOP static interval possible_rstd(norm_group group, interval *by_column) {
    interval possible = ANY_MAGNITUDE;
    for (int64_t i = group.start; i < group.end && (by_column || !is_empty(possible)); i++) {
        const interval of_element = possible_rstd_at(&group, i);
        if (by_column) by_column[i] = of_element;
        possible = intersect(possible, of_element);
    }
    return possible;
}

/* Whether a sum in this dtype could give one of the possible values. Measuring the drift (see
 * formula/sum_error.h) takes a pass over the group, so that is done only if the cheap bounds do not
 * decide. */
static bool is_within_sum_error(const norm_group *group, rstd_estimate *estimate, rms_dtype dtype,
                                double roundoff) {
    const double noise = rstd_noise(group, roundoff);
    if (overlap(estimate->possible, around(group->rstd, noise))) return true;
    estimate->sum_tolerance = rstd_worst_case(group, roundoff);
    if (dtype == group->arithmetic &&
        !overlap(estimate->possible, around(group->rstd, estimate->sum_tolerance)))
        return false;
    estimate->sum_tolerance = noise + rstd_drift(group, dtype);
    return overlap(estimate->possible, around(group->rstd, estimate->sum_tolerance));
}

/* We cannot know in which order an engine summed in 16 bits. But its statistic ends as a value of
 * that dtype, and few values of rstd come from one of those. */
static void compare_with_narrow_statistic(const norm_group *group, rstd_estimate *estimate) {
    enum { LATER_ROUNDINGS = 8 }; /* for the steps from that value to rstd, which are in f32 */
    const rms_dtype dtype = group->theory->narrow_statistic.dtype;
    const rstd_stage stage = group->theory->narrow_statistic.stage;
    const interval possible = estimate->possible;
    const double value =
        rms_round((double)stage_from_rstd(group, stage, midpoint(possible)), dtype);
    const double rstd = rstd_from_stage(group, stage, value);
    const double next_rstd = rstd_from_stage(group, stage, value + ulp_at(value, dtype));
    const interval near = around(rstd, LATER_ROUNDINGS * group->roundoff);

    estimate->fits = rstd > 0 && overlap(possible, near) &&
                     is_within_sum_error(group, estimate, dtype, unit_roundoff(dtype));
    estimate->narrow_rstd = rstd;
    /* The chance of an accidental fit is the share of the gap between two neighbouring values of
     * rstd in which the intervals would overlap. */
    const double window = possible.high - possible.low + near.high - near.low;
    estimate->chance = lesser(1, window / fabs(next_rstd - rstd));
}

static void compare_with_rstd(const norm_group *group, rstd_estimate *estimate) {
    const interval possible = estimate->possible;
    estimate->fits = is_within_sum_error(group, estimate, group->arithmetic, group->roundoff);

    /* The interval's ends hold the allowance for each element's roundings. That is taken off again,
     * so that a deviation smaller than the allowance still shows. */
    const double half_width = (possible.high - possible.low) / 2;
    const double allowance = lesser(ELEMENT_ROUNDINGS * group->roundoff * group->rstd, half_width);
    const double nearest =
        greater(possible.low + allowance, lesser(possible.high - allowance, group->rstd));
    estimate->deviation = nearest / group->rstd - 1;
    estimate->rounding_uncertainty = (half_width - allowance) / group->rstd;
}

rstd_estimate estimate_rstd(const norm_group *group, interval *by_column) {
    const interval possible = possible_rstd(*group, by_column);
    rstd_estimate estimate = {.possible = possible, .chance = 1};
    if (is_empty(possible) || possible.low == INFINITY) return estimate;
    if (possible.low == 0 && possible.high == INFINITY) {
        /* No element says anything about rstd, as in a group of zeros. */
        estimate.fits = true;
    } else if (group->theory->narrow_statistic.dtype && possible.high < INFINITY) {
        compare_with_narrow_statistic(group, &estimate);
    } else {
        compare_with_rstd(group, &estimate);
    }
    return estimate;
}

double least_squares_rstd(const norm_group *group) {
    double products = 0, squares = 0;
    for (int64_t i = group->start; i < group->written_end; i++) {
        const double multiplier = multiplier_at(group, i).value;
        products += multiplier * (actual_at(group, i) - addend_at(group, i));
        squares += multiplier * multiplier;
    }
    return products / squares * group->prescale;
}

/* --- Tests that need no statistic --- */

bool elements_agree_on_rstd(const norm_group *group, int64_t *visited) {
    interval possible = ANY_MAGNITUDE;
    int64_t i = group->start;
    for (; i < group->end && !is_empty(possible); i++) {
        if (isfinite(actual_at(group, i)))
            possible = intersect(possible, possible_rstd_at(group, i));
    }
    *visited += i - group->start;
    return !is_empty(possible);
}

int64_t disagreeing_tail(const norm_group *group, int64_t *visited) {
    enum { SHORTEST_HEAD = 8 }; /* fewer elements may agree by accident */
    /* An element that was not written may happen to hold a value that agrees. */
    const double least_disagreeing_fraction = 0.75;

    interval of_head = ANY_MAGNITUDE;
    int64_t head_end = group->start;
    for (; head_end < group->end; head_end++) {
        const interval narrowed = intersect(of_head, possible_rstd_at(group, head_end));
        if (is_empty(narrowed)) break;
        of_head = narrowed;
    }
    const int64_t head = head_end - group->start, tail = group->end - head_end;
    *visited += head;
    if (head < SHORTEST_HEAD || head <= tail) return 0;

    int64_t disagreeing = 0;
    for (int64_t i = head_end; i < group->end; i++)
        if (!overlap(of_head, possible_rstd_at(group, i))) disagreeing++;
    return (double)disagreeing >= least_disagreeing_fraction * (double)tail ? tail : 0;
}
