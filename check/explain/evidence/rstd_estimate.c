#include "check/explain/evidence/rstd_estimate.h"

#include "check/explain/evidence/undo.h"
#include "check/explain/formula/statistic.h"
#include "check/explain/formula/sum_error.h"

/* Most of explain's time goes here. It takes a copy of the group, so that the compiler knows that
 * no store changes it. */
INNER_LOOP static interval possible_rstd(norm_group group, interval plausible,
                                         interval *by_column) {
    interval possible = ANY_MAGNITUDE;
    for (int64_t i = group.start; i < group.end && (by_column || !is_empty(possible)); i++) {
        const interval of_element = possible_rstd_at(&group, i, plausible);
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

    /* However coarse a sum is, rounding to nearest adds no more than twice each term. */
    const double lowest = group->rstd * M_SQRT1_2 * (1 - LATER_ROUNDINGS * unit_roundoff(dtype));
    estimate->fits = rstd > lowest && overlap(possible, near) &&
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
    const rms_dtype narrow = group->theory->narrow_statistic.dtype;
    const double noise = rstd_noise(group, narrow ? unit_roundoff(narrow) : group->roundoff);
    const interval possible = possible_rstd(*group, around(group->rstd, noise), by_column);
    rstd_estimate estimate = {.possible = possible, .chance = 1};
    if (is_empty(possible) || possible.low == INFINITY) return estimate;
    if (possible.low == 0 && possible.high == INFINITY) {
        /* No element says anything about rstd, as in a group of zeros. */
        estimate.fits = true;
    } else if (narrow && possible.high < INFINITY) {
        compare_with_narrow_statistic(group, &estimate);
    } else {
        compare_with_rstd(group, &estimate);
    }
    return estimate;
}

interval agreed_rstd(const norm_group *group) { return possible_rstd(*group, ANY_MAGNITUDE, NULL); }

INNER_LOOP double least_squares_rstd(const norm_group *group) {
    double products = 0, squares = 0;
    for (int64_t i = group->start; i < group->written_end; i++) {
        if (!shows_product(group, i)) continue;
        const double multiplier = multiplier_at(group, i).value;
        products += multiplier * actual_product_at(group, i);
        squares += multiplier * multiplier;
    }
    return products / squares * group->prescale;
}

/* --- Tests that need no statistic --- */

INNER_LOOP bool elements_agree_on_rstd(const norm_group *group, int64_t *visited) {
    interval possible = ANY_MAGNITUDE;
    int64_t i = group->start;
    for (; i < group->end && !is_empty(possible); i++) {
        if (isfinite(actual_at(group, i)))
            possible = intersect(possible, possible_rstd_at(group, i, possible));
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
        const interval narrowed = intersect(of_head, possible_rstd_at(group, head_end, of_head));
        if (is_empty(narrowed)) break;
        of_head = narrowed;
    }
    const int64_t head = head_end - group->start, tail = group->end - head_end;
    *visited += head;
    if (head < SHORTEST_HEAD || head <= tail) return 0;

    int64_t disagreeing = 0;
    for (int64_t i = head_end; i < group->end; i++)
        if (!overlap(of_head, possible_rstd_at(group, i, of_head))) disagreeing++;
    return (double)disagreeing >= least_disagreeing_fraction * (double)tail ? tail : 0;
}
