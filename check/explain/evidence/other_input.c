#include "check/explain/evidence/other_input.h"

#include "check/explain/evidence/rstd_estimate.h"
#include "check/explain/formula/statistic.h"
#include "check/explain/formula/steps.h"

/* Independent errors must be less likely than this to cancel as well as the engine's do. */
#define NEGLIGIBLE_CHANCE 1e-6

/* Two x that are farther apart than this, relative to their size, are not from similar runs. */
#define LARGEST_LIKELY_DISTANCE 0.1

/* An error counts as far beyond y's own rounding if it is this many times as large. */
enum { FEW_ROUNDINGS = 4 };

/* How the engine's x_hat, which is y without the steps after the norm, differs from the right one.
 * The first three are squares of errors in the sum of x_hat's squares. */
typedef struct group_errors {
    double actual;
    double if_independent; /* on average, if the elements' errors had random signs */
    double from_rounding;  /* about what the rounding of y alone would give */
    double distance;       /* between the two x_hat, relative to their size */
} group_errors;

INNER_LOOP static group_errors measure_errors(const norm_group *group) {
    const double roundoff = unit_roundoff(group->dtypes.output);
    group_errors errors = {0};
    double change = 0, squared_errors = 0, squares = 0;
    for (int64_t i = group->start; i < group->end; i++) {
        inexact gain = times_factor(group, scale_at(group, i));
        if (group->gate_after) gain = multiply(gain, activation_at(group, i));
        if (gain.value == 0) continue;
        const double own = x_hat_at(group, i).value;
        const double engines = (actual_at(group, i) - addend_at(group, i)) / gain.value;
        const double change_of_square = engines * engines - own * own;
        const double rounding_of_square = roundoff * own * own;
        change += change_of_square;
        errors.if_independent += change_of_square * change_of_square;
        errors.from_rounding += rounding_of_square * rounding_of_square;
        squared_errors += (engines - own) * (engines - own);
        squares += own * own;
    }
    errors.actual = change * change;
    errors.distance = sqrt(squared_errors / squares);
    return errors;
}

typedef struct running_mean {
    double value;
    int count;
} running_mean;

static void add_to_mean(running_mean *mean, double value) {
    mean->count++;
    mean->value += (value - mean->value) / mean->count;
}

/* `imbalance` is the mean of the groups' actual errors over those of independent elements. This is
 * Chernoff's bound on the lower tail of the chi-squared distribution. */
static bool is_too_balanced_for_chance(running_mean imbalance) {
    const double chance = pow(imbalance.value * exp(1 - imbalance.value), imbalance.count / 2.0);
    return imbalance.value < 1 && chance < NEGLIGIBLE_CHANCE;
}

other_input compare_with_other_input(const explain_problem *problem, const row_sample *sample) {
    if (problem->stated.options.activation) return (other_input){0}; /* It hides x_hat. */
    const double margin = FEW_ROUNDINGS * FEW_ROUNDINGS;
    running_mean imbalance = {0}, roundings = {0}, distance = {0};
    for (int point = 0; point < sample->point_count; point++) {
        norm_group group;
        if (!group_of_point(problem, &problem->stated, sample, point, &group)) continue;
        compute_rstd(&group);
        if (!has_ordinary_rstd(&group) || estimate_rstd(&group, NULL).fits) continue;
        const group_errors errors = measure_errors(&group);
        add_to_mean(&distance, errors.distance);
        add_to_mean(&roundings, errors.actual / errors.from_rounding);
        /* Where y's rounding is as large as the errors, it hides whether they cancel. In 16 bits,
         * that is so for any row with a massive channel. */
        if (errors.if_independent > margin * errors.from_rounding)
            add_to_mean(&imbalance, errors.actual / errors.if_independent);
    }
    return (other_input){.is_evident = is_too_balanced_for_chance(imbalance),
                         .is_possible = roundings.count > 0 && roundings.value < margin &&
                                        distance.value < LARGEST_LIKELY_DISTANCE,
                         .distance = distance.value};
}
