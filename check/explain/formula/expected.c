#include "check/explain/formula/expected.h"

#include "check/compare/distance.h"
#include "check/explain/formula/steps.h"

INNER_LOOP double expected_at(const norm_group *group, int64_t column) {
    if (is_y_rounded_early(group)) return y_rounded_early_at(group, column, false);
    return group->rstd / group->prescale * multiplier_at(group, column).value +
           addend_at(group, column);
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
        is_y_rounded_early(group)
            ? y_rounded_early_at(group, i, truncation == TRUNCATES_EVERY_ROUNDING)
            : expected_at(group, i);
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
    if (group->is_linear_in_rstd || !isfinite(actual - expected))
        return fabs(ulp_distance(actual, expected, dtype));
    const double terms = fabs(g_at(group, column).value) + fabs(projection_at(group, column).value);
    return fabs(actual - expected) / ulp_at(greater(fabs(expected), group->rstd * terms), dtype);
}
