#include "check/explain/evidence/other_input.h"

#include "check/explain/evidence/rstd_estimate.h"
#include "check/explain/formula/statistic.h"
#include "check/explain/formula/steps.h"

/* Independent errors must be less likely than this to cancel as well as the engine's do. */
#define NEGLIGIBLE_CHANCE 1e-6

/* Errors of up to this many roundings of y hide whether they cancel. */
enum { FEW_ROUNDINGS = 4 };

typedef struct group_errors {
    /* The square of the error in the sum of x_hat's squares, over what it would be on average if
     * each element's error were independent. */
    double imbalance;
    double distance;
} group_errors;

INNER_LOOP static group_errors measure_errors(const norm_group *group) {
    double change = 0, squared_changes = 0, squared_errors = 0, squares = 0;
    for (int64_t i = group->start; i < group->end; i++) {
        inexact gain = times_factor(group, scale_at(group, i));
        if (group->gate_after) gain = multiply(gain, activation_at(group, i));
        if (gain.value == 0) continue;
        const double own = x_hat_at(group, i).value;
        const double engines = (actual_at(group, i) - addend_at(group, i)) / gain.value;
        const double change_of_square = engines * engines - own * own;
        change += change_of_square;
        squared_changes += change_of_square * change_of_square;
        squared_errors += (engines - own) * (engines - own);
        squares += own * own;
    }
    return (group_errors){change * change / squared_changes, sqrt(squared_errors / squares)};
}

other_input compare_with_other_input(const explain_problem *problem, const row_sample *sample) {
    if (problem->stated.options.activation) return (other_input){0}; /* It hides x_hat. */
    group_errors mean = {0};
    int groups = 0;
    for (int point = 0; point < sample->point_count; point++) {
        norm_group group;
        if (!group_of_point(problem, &problem->stated, sample, point, &group)) continue;
        compute_rstd(&group);
        if (!has_ordinary_rstd(&group) || estimate_rstd(&group, NULL).fits) continue;
        const group_errors errors = measure_errors(&group);
        groups++;
        mean.imbalance += (errors.imbalance - mean.imbalance) / groups;
        mean.distance += (errors.distance - mean.distance) / groups;
    }
    if (groups == 0) return (other_input){0};

    /* This is Chernoff's bound on the lower tail of the chi-squared distribution. */
    const double chance = pow(mean.imbalance * exp(1 - mean.imbalance), groups / 2.0);
    const double rounding = unit_roundoff(problem->result_dtype);
    return (other_input){.is_evident = mean.imbalance < 1 && chance < NEGLIGIBLE_CHANCE,
                         .is_possible = mean.distance < FEW_ROUNDINGS * rounding,
                         .distance = mean.distance};
}
