#include "check/explain/formula/expected.h"

#include "check/compare/distance.h"
#include "check/explain/formula/steps.h"

/* `truncates` applies to the early roundings. */
static double before_last_rounding_at(const norm_group *group, int64_t i, bool truncates) {
    const double value = is_y_rounded_early(group)
                             ? z_rounded_early_at(group, i, x_hat_at(group, i).value, truncates)
                             : expected_product_at(group, i) + addend_at(group, i);
    if (!is_y_activated(group)) return value;
    const double z = round_or_truncate(value, group->activation_rounding, truncates);
    return z * sigmoid_of(z);
}

double expected_at(const norm_group *group, int64_t column) {
    return before_last_rounding_at(group, column, false);
}

static double dx_rounded_in_parts_at(const norm_group *group, int64_t i) {
    const rms_dtype dtype = group->dtypes.output;
    const double first = round_to(dx_first_term_at(group, i).value * group->rstd, dtype);
    const dx_addends addends = dx_addends_at(group, i, dx_second_term_at(group, i).value);
    return round_to(round_to(first + addends.earlier, dtype) + addends.later, dtype);
}

/* The result with every rounding and truncation that the theory has. */
static double stored_at(const norm_group *group, int64_t i) {
    if (group->dx_rounding != DX_ROUNDED_ONCE) return dx_rounded_in_parts_at(group, i);
    const truncation_mode truncation = group->theory->truncation;
    const double unrounded =
        before_last_rounding_at(group, i, truncation == TRUNCATES_EVERY_ROUNDING);
    return round_or_truncate(unrounded, group->dtypes.output, truncation != TRUNCATES_NOTHING);
}

INNER_LOOP int64_t count_mismatches(norm_group group, double rstd) {
    int64_t mismatches = 0;
    group.rstd = rstd;
    for (int64_t i = group.start; i < group.written_end; i++) {
        const double actual = actual_at(&group, i);
        if (isfinite(actual) && actual != stored_at(&group, i)) mismatches++;
    }
    return mismatches;
}

INNER_LOOP void add_group_to_closeness(norm_group group, double rstd, closeness *sums) {
    closeness local = *sums; /* the compiler can keep a local copy in registers */
    group.rstd = rstd;
    for (int64_t i = group.start; i < group.written_end; i++)
        add_to_closeness(&local, actual_at(&group, i), expected_at(&group, i));
    *sums = local;
}

double ulp_error_at(const norm_group *group, int64_t column) {
    const rms_dtype dtype = group->dtypes.output;
    const double actual = actual_at(group, column);
    const double expected = round_to(expected_at(group, column), dtype);
    const bool adds_bias = group->result == RMS_Y && group->dtypes.bias;
    if ((group->is_linear_in_rstd && !adds_bias) || !isfinite(actual - expected))
        return fabs(ulp_distance(actual, expected, dtype));
    const double terms = adds_bias ? fabs(bias_at(group, column))
                                   : group->rstd * (fabs(g_at(group, column).value) +
                                                    fabs(projection_at(group, column).value));
    return fabs(actual - expected) / ulp_at(greater(fabs(expected), terms), dtype);
}
