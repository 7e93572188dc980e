#include "check/explain/evidence/reduced.h"

#include "check/compare/column_sum.h"
#include "check/compare/error_map.h"
#include "check/explain/formula/statistic.h"
#include "check/explain/formula/steps.h"
#include "check/explain/formula/sum_error.h"
#include "common/private_api.h"
#include "common/status.h"

/* A column's sum with autograd's 16-bit roundings. It always rounds x_hat, and may round the
 * product too. */
typedef struct autograd_sums {
    double of_products, of_rounded_products;
} autograd_sums;

typedef struct reduced_column {
    column_sum terms;
    autograd_sums with_low_rstd, with_high_rstd; /* at the two ends of rstd's tolerance */
    double eps_slope;                            /* the sum's derivative with respect to eps */
} reduced_column;

static void add_autograd_term(autograd_sums *sums, const norm_group *group, int64_t i,
                              double rstd_off_by) {
    const double term = autograd_term_at(group, i, rstd_off_by);
    sums->of_products += term;
    sums->of_rounded_products += round_to(term, reduced_term_dtype(group));
}

INNER_LOOP static void add_terms_of_group(const norm_group *group, reduced_column *columns) {
    const rms_dtype narrow = group->theory->narrow_statistic.dtype;
    const double rstd_error =
        narrow ? rstd_noise(group, unit_roundoff(narrow)) + rstd_drift(group, narrow)
               : rstd_tolerance(group);
    const bool has_rounded_terms = reduced_term_dtype(group) != RMS_DTYPE_NONE;
    const int64_t terms_so_far = group->row->index + 1;
    for (int64_t i = group->start; i < group->end; i++) {
        const inexact term = reduced_term_at(group, i);
        reduced_column *column = &columns[i];
        add_term(&column->terms, term.value, term.error + rstd_error * fabs(term.value),
                 terms_so_far);
        column->eps_slope -= term.value * group->rstd * group->rstd / 2;
        if (!has_rounded_terms) continue;
        add_autograd_term(&column->with_low_rstd, group, i, 1 - rstd_error);
        add_autograd_term(&column->with_high_rstd, group, i, 1 + rstd_error);
    }
}

/* How far autograd's roundings move this very column. Rows that repeat are rounded alike, so these
 * errors cannot be taken for noise. */
static double measured_autograd_error(const reduced_column *column) {
    const double exact = column->terms.sum;
    double worst = greater(0, fabs(column->with_low_rstd.of_products - exact));
    worst = greater(worst, fabs(column->with_low_rstd.of_rounded_products - exact));
    worst = greater(worst, fabs(column->with_high_rstd.of_products - exact));
    return greater(worst, fabs(column->with_high_rstd.of_rounded_products - exact));
}

/* The rows may be added in any order. That gives noise at the size of the terms, and drift at the
 * size of the partial sums. On very many rows this bound outgrows the sum itself, and the
 * statistical one of column_sum.h takes over. */
static double column_tolerance(const norm_group *group, const reduced_column *column,
                               int64_t row_count) {
    const column_sum *terms = &column->terms;
    const double rows = (double)row_count;
    const double noise = SUM_NOISE_ROUNDINGS * sqrt(rows) * terms->magnitudes;
    const double drift = rows * terms->peak;
    const double in_any_order = terms->errors + group->roundoff * (noise + drift);
    if (group->arithmetic == RMS_F64) return in_any_order;
    const double from_autograd = reduced_term_dtype(group) ? measured_autograd_error(column) : 0;
    return fmin(in_any_order, likely_error(terms, row_count) + from_autograd);
}

/* The factors by which an engine's sum may differ from the expected one. It is right if 1 is among
 * them. */
static interval possible_factors(double actual, inexact expected, rms_dtype dtype) {
    if (!isfinite(expected.value) || isnan(actual))
        return isfinite(expected.value) || isfinite(actual) ? NO_MAGNITUDE : ANY_MAGNITUDE;
    interval unrounded = reals_rounding_to(fabs(actual), fabs(actual), dtype, false);
    if (!signbit(actual) != !signbit(expected.value)) unrounded = negate(unrounded);
    return undo_product(unrounded, fabs(expected.value), expected.error);
}

/* `group` may be any of the theory's groups, since only its dtypes are used. */
static void judge_columns(const explain_problem *problem, const norm_group *group,
                          const reduced_column *columns, rms_error_map *map,
                          result_survey *survey) {
    const rms_dtype dtype = group->dtypes.output;
    const double stated_eps = problem->stated.options.eps;
    const double eps_change = stated_eps > 0 ? stated_eps : RMS_DEFAULT_EPS;
    interval common_factor = ANY_MAGNITUDE;
    survey->hides_eps = true;
    for (int64_t i = 0; i < problem->shape.width; i++) {
        const reduced_column *column = &columns[i];
        const double actual = actual_at(group, i);
        const inexact expected = {column->terms.sum,
                                  column_tolerance(group, column, problem->shape.rows)};
        if (fabs(column->eps_slope) * eps_change > expected.error + ulp_at(expected.value, dtype))
            survey->hides_eps = false;
        add_to_closeness(&survey->closeness, actual, expected.value);

        const interval factors = possible_factors(actual, expected, dtype);
        const bool is_right = factors.low <= 1 && factors.high >= 1;
        common_factor = intersect(common_factor, factors);
        /* The terms can cancel, so the error is drawn in ulp of their magnitudes. */
        const double ulp = fabs(actual - expected.value) / ulp_at(column->terms.magnitudes, dtype);
        if (map) add_to_map(map, i, isnan(ulp) && !is_right ? INFINITY : ulp);
        if (is_right) continue;
        add_wrong_element(&survey->damage, (element_position){.column = i}, actual,
                          round_to(expected.value, dtype));
        add_index(&survey->damage.columns, i);
    }
    finish_row(&survey->closeness);
    if (!is_empty(common_factor) && is_bounded(common_factor) &&
        problem->shape.width >= FEWEST_FOR_FACTOR)
        extend_to(&survey->damage.row_factors, midpoint(common_factor));
}

/* `row` is the memory that each row is read into. */
static rms_status sum_over_rows(const explain_problem *problem, const norm_theory *theory,
                                call_row *row, reduced_column *columns) {
    const int64_t group_width = group_width_of(problem, theory);
    for (int64_t index = 0; index < problem->shape.rows; index++) {
        TRY(read_row(problem->reader, problem->result, index, row));
        for (int64_t start = 0; start < problem->shape.width; start += group_width) {
            norm_group group = group_at(problem, theory, row, start);
            compute_rstd(&group);
            add_terms_of_group(&group, columns);
        }
    }
    return RMS_OK;
}

rms_status survey_reduced_result(const explain_problem *problem, const norm_theory *theory,
                                 rms_error_map *map, result_survey *survey) {
    reduced_column *columns = rms_allocate((size_t)problem->shape.width, sizeof *columns);
    if (!columns) return RMS_ERROR_MEMORY;
    call_row row = {0};
    const rms_status status = sum_over_rows(problem, theory, &row, columns);
    if (status == RMS_OK) {
        const norm_group group = group_at(problem, theory, &row, 0);
        judge_columns(problem, &group, columns, map, survey);
    }
    free_row(&row);
    rms_free(columns);
    return status;
}
