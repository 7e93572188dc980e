#include "check/explain/evidence/reduced.h"

#include "check/compare/column_sum.h"
#include "check/compare/error_map.h"
#include "check/explain/formula/reduced_terms.h"
#include "check/explain/formula/statistic.h"
#include "check/explain/formula/sum_error.h"
#include "check/length.h"
#include "common/private_api.h"
#include "common/status.h"

/* A modulated result has many rows. So many of its columns are summed at a time. */
enum { MOST_OPEN_COLUMNS = 1 << 16 };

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

/* The relative error of the group's rstd. */
static double error_of_rstd(const norm_group *group) {
    if (!depends_on_rstd(group)) return 0;
    const rms_dtype narrow = group->theory->narrow_statistic.dtype;
    if (narrow) return rstd_noise(group, unit_roundoff(narrow)) + rstd_drift(group, narrow);
    return group->has_activation ? group->rstd_error : rstd_tolerance(group);
}

/* The derivative of the logarithm of rstd with respect to eps. */
static double relative_eps_slope(const norm_group *group) {
    if (is_l2_clamped(group->theory)) return group->is_clamped ? -group->rstd : 0;
    return -group->rstd * group->rstd / 2;
}

/* `terms_so_far` counts the terms of each column, these included. */
INNER_LOOP static void add_terms_of_group(const norm_group *group, reduced_column *columns,
                                          int64_t terms_so_far) {
    const double rstd_error = error_of_rstd(group), eps_slope = relative_eps_slope(group);
    const double shared_error = group->result == RMS_DWEIGHT ? rstd_error : 0;
    const bool has_rounded_terms = reduced_term_dtype(group) != RMS_DTYPE_NONE;
    for (int64_t i = group->start; i < group->end; i++) {
        const inexact term = reduced_term_at(group, i);
        reduced_column *column = &columns[i];
        add_term(&column->terms, term.value, term.error + shared_error * fabs(term.value),
                 terms_so_far);
        column->eps_slope += term.value * eps_slope;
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

static void add_to_autograd_errors(result_survey *survey, const reduced_column *column,
                                   double actual, rms_dtype dtype) {
    const double sums[] = {column->with_low_rstd.of_products, column->with_high_rstd.of_products,
                           column->with_low_rstd.of_rounded_products,
                           column->with_high_rstd.of_rounded_products};
    double nearest = INFINITY;
    for (int i = 0; i < LENGTH(sums); i++)
        nearest = lesser(nearest, fabs(actual - round_to(sums[i], dtype)));
    if (!isfinite(nearest)) return;
    survey->error_beside_autograd += nearest;
    survey->error_beside_exact += fabs(actual - round_to(column->terms.sum, dtype));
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

/* The state of a survey of a reduced result. */
typedef struct reduced_surveyor {
    const explain_problem *problem;
    const norm_theory *theory;
    result_survey *survey;
    rms_error_map *map;
    int64_t terms;           /* in each sum */
    int64_t open_rows;       /* the most rows of the result that are summed at a time */
    reduced_column *columns; /* [open_rows, width] */
    bool *is_column_wrong;   /* [width]: in some row of the result */
    call_row row;            /* the row of x that was read last */
    bool rows_have_a_factor; /* each wrong row so far is the right one times some factor */
} reduced_surveyor;

/* Judges one row of the result, which must be the one that state->row uses. */
static void judge_row(reduced_surveyor *state, int64_t row, const reduced_column *columns) {
    const explain_problem *problem = state->problem;
    result_survey *survey = state->survey;
    const norm_group group = group_at(problem, state->theory, &state->row, 0); /* for its dtypes */
    const rms_dtype dtype = group.dtypes.output;
    const int64_t width = problem->shape.width, wrong_before = survey->damage.wrong;
    const double stated_eps = problem->stated.options.eps;
    const double eps_change = stated_eps > 0 ? stated_eps : RMS_DEFAULT_EPS;
    interval common_factor = ANY_MAGNITUDE;
    for (int64_t i = 0; i < width; i++) {
        const reduced_column *column = &columns[i];
        const double actual = actual_at(&group, i);
        const inexact expected = {column->terms.sum,
                                  column_tolerance(&group, column, state->terms)};
        if (fabs(column->eps_slope) * eps_change > expected.error + ulp_at(expected.value, dtype))
            survey->hides_eps = false;
        add_to_closeness(&survey->closeness, actual, expected.value);
        if (reduced_term_dtype(&group)) add_to_autograd_errors(survey, column, actual, dtype);

        const interval factors = possible_factors(actual, expected, dtype);
        const bool is_right = factors.low <= 1 && factors.high >= 1;
        common_factor = intersect(common_factor, factors);
        /* The terms can cancel, so the error is drawn in ulp of their magnitudes. */
        const double ulp = fabs(actual - expected.value) / ulp_at(column->terms.magnitudes, dtype);
        if (state->map)
            add_to_map(state->map, row * width + i, isnan(ulp) && !is_right ? INFINITY : ulp);
        if (is_right) continue;
        add_wrong_element(&survey->damage, (element_position){.row = row, .column = i}, actual,
                          round_to(expected.value, dtype));
        state->is_column_wrong[i] = true;
    }
    finish_row(&survey->closeness);

    if (survey->damage.wrong == wrong_before) return;
    add_index(&survey->damage.rows, row);
    if (is_empty(common_factor) || !is_bounded(common_factor)) state->rows_have_a_factor = false;
    extend_to(&survey->damage.row_factors, midpoint(common_factor));
}

/* Sums and judges the result's rows from `first` to before `end`. It goes through x in order, which
 * is quickest to read, and skips the rows of x that belong to other sums. */
static rms_status survey_rows(reduced_surveyor *state, int64_t first, int64_t end) {
    const explain_problem *problem = state->problem;
    const operand_layout *layout = result_layout(problem);
    const int64_t width = layout->width, group_width = group_width_of(problem, state->theory);
    memset(state->columns, 0, (size_t)((end - first) * width) * sizeof *state->columns);

    int64_t unfinished = end - first;
    for (int64_t index = first_user_of(layout, first); unfinished > 0; index++) {
        const row_use use = use_by_row_of_x(layout, index);
        if (use.row < first || use.row >= end) continue;
        reduced_column *columns = state->columns + (use.row - first) * width;
        TRY(read_row(problem->reader, problem->result, index, &state->row));
        for (int64_t start = 0; start < width; start += group_width) {
            norm_group group = group_at(problem, state->theory, &state->row, start);
            compute_rstd(&group);
            add_size_of_group(state->survey, &group);
            add_terms_of_group(&group, columns, use.earlier_users + 1);
        }
        if (use.earlier_users + 1 < state->terms) continue;
        judge_row(state, use.row, columns);
        unfinished--;
    }
    return RMS_OK;
}

static rms_status survey_all_rows(reduced_surveyor *state) {
    const int64_t rows = result_rows(state->problem), width = state->problem->shape.width;
    for (int64_t first = 0; first < rows; first += state->open_rows) {
        const int64_t end = first + state->open_rows;
        TRY(survey_rows(state, first, end < rows ? end : rows));
    }

    result_damage *damage = &state->survey->damage;
    for (int64_t i = 0; i < width; i++)
        if (state->is_column_wrong[i]) add_index(&damage->columns, i);
    if (!state->rows_have_a_factor || width < FEWEST_FOR_FACTOR) damage->row_factors = NO_MAGNITUDE;
    return RMS_OK;
}

rms_status survey_reduced_result(const explain_problem *problem, const norm_theory *theory,
                                 rms_error_map *map, result_survey *survey) {
    const int64_t rows = result_rows(problem), width = problem->shape.width;
    const int64_t most_open_rows = MOST_OPEN_COLUMNS / width + 1;
    const int64_t open_rows = rows < most_open_rows ? rows : most_open_rows;
    reduced_surveyor state = {.problem = problem,
                              .theory = theory,
                              .survey = survey,
                              .map = map,
                              .terms = problem->shape.rows / rows,
                              .open_rows = open_rows,
                              .columns =
                                  rms_allocate((size_t)(open_rows * width), sizeof(reduced_column)),
                              .is_column_wrong = rms_allocate((size_t)width, sizeof(bool)),
                              .rows_have_a_factor = true};
    survey->hides_eps = problem->result == RMS_DWEIGHT;
    rms_status status = RMS_ERROR_MEMORY;
    if (state.columns && state.is_column_wrong) status = survey_all_rows(&state);
    free_row(&state.row);
    rms_free(state.columns);
    rms_free(state.is_column_wrong);
    return status;
}
