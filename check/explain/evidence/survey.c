#include "check/explain/evidence/survey.h"

#include "check/compare/error_map.h"
#include "check/explain/evidence/reduced.h"
#include "check/explain/evidence/rstd_estimate.h"
#include "check/explain/formula/expected.h"
#include "check/explain/formula/rounding.h"
#include "check/explain/formula/statistic.h"
#include "check/explain/formula/sum_error.h"
#include "common/private_api.h"
#include "common/status.h"

typedef struct column_state {
    bool is_wrong;   /* in some row */
    interval factor; /* what it may be off by, to match all the wrong groups so far */
} column_state;

/* The state of a survey of a result of x's shape. */
typedef struct surveyor {
    const explain_problem *problem;
    result_survey *survey;
    rms_error_map *map;
    column_state *columns;     /* [width] */
    interval *rstd_by_column;  /* [width]: what each element of the current group allows */
    interval rstd_range;       /* of the groups so far */
    bool groups_have_a_factor; /* each wrong group so far is the right one times some factor */
} surveyor;

static void mark_wrong(surveyor *state, const norm_group *group, int64_t column) {
    result_damage *damage = &state->survey->damage;
    const double expected =
        damage->wrong == 0 ? round_to(expected_at(group, column), group->dtypes.output) : 0;
    const element_position position = {.row = group->row->index, .column = column};
    add_wrong_element(damage, position, actual_at(group, column), expected);
    state->columns[column].is_wrong = true;
}

/* Marks the elements that no rstd in `allowed` gives. Returns whether there were any. */
static bool mark_elements_outside(surveyor *state, const norm_group *group, interval allowed) {
    const interval reciprocal = {1 / allowed.high, 1 / allowed.low};
    bool found = false;
    for (int64_t i = group->start; i < group->end; i++) {
        const interval possible = state->rstd_by_column[i];
        const interval factor = {possible.low * reciprocal.low, possible.high * reciprocal.high};
        column_state *column = &state->columns[i];
        column->factor = is_empty(possible) ? NO_MAGNITUDE : intersect(column->factor, factor);
        if (overlap(possible, allowed)) continue;
        mark_wrong(state, group, i);
        found = true;
    }
    return found;
}

/* For a group that does not fit the theory. This marks at least one of its elements. */
static void find_wrong_elements(surveyor *state, const norm_group *group,
                                const rstd_estimate *estimate) {
    const double tolerance =
        estimate->sum_tolerance > 0 ? estimate->sum_tolerance : rstd_tolerance(group);
    const double rstd = has_ordinary_rstd(group) ? group->rstd : 1;
    if (mark_elements_outside(state, group, around(rstd, tolerance))) return;

    /* Each element could be right by itself, but they need different values of rstd. The wrong ones
     * are then those that disagree with the likeliest value. */
    const interval allowed = around(group->rstd, tolerance);
    const double likeliest = greater(allowed.low, lesser(allowed.high, least_squares_rstd(group)));
    if (mark_elements_outside(state, group, (interval){likeliest, likeliest})) return;
    mark_wrong(state, group, group->start);
}

static void survey_group(surveyor *state, const norm_group *group) {
    result_survey *survey = state->survey;
    const int64_t row = group->row->index;
    if (group->rstd > state->rstd_range.high) survey->smallest_row = row;
    if (group->rstd < state->rstd_range.low) survey->largest_row = row;
    extend_to(&state->rstd_range, group->rstd);
    add_size_of_group(survey, group);
    for (int64_t i = group->start; state->map && i < group->end; i++)
        add_to_map(state->map, row * state->problem->shape.width + i, ulp_error_at(group, i));

    const rstd_estimate estimate = estimate_rstd(group, state->rstd_by_column);
    const double rstd = estimate.narrow_rstd > 0 ? estimate.narrow_rstd : group->rstd;
    add_group_to_closeness(*group, rstd, &survey->closeness);
    if (estimate.possible.high < estimate.possible.low * (1 + 2 * MATERIAL_ERROR))
        survey->bias_hides_norm = false;
    if (estimate.fits) return;

    if (is_empty(estimate.possible) || !is_bounded(estimate.possible))
        state->groups_have_a_factor = false;
    extend_to(&survey->damage.row_factors, midpoint(estimate.possible) / group->rstd);
    find_wrong_elements(state, group, &estimate);
}

/* Lists the wrong columns, and keeps the ranges of factors only if they describe all the damage. */
static void summarize_damage(const surveyor *state) {
    result_damage *damage = &state->survey->damage;
    const int64_t rows = state->problem->shape.rows;
    bool columns_have_a_factor = rows >= FEWEST_FOR_FACTOR && damage->rows.total == rows;
    for (int64_t i = 0; i < state->problem->shape.width; i++) {
        const column_state *column = &state->columns[i];
        if (!column->is_wrong) continue;
        add_index(&damage->columns, i);
        if (is_empty(column->factor) || isinf(column->factor.high)) columns_have_a_factor = false;
        extend_to(&damage->column_factors, midpoint(column->factor));
    }
    if (!columns_have_a_factor) damage->column_factors = NO_MAGNITUDE;
    if (!state->groups_have_a_factor) damage->row_factors = NO_MAGNITUDE;
}

/* `row` is the memory that each row is read into. */
static rms_status survey_rows(surveyor *state, const norm_theory *theory, call_row *row) {
    const explain_problem *problem = state->problem;
    const int64_t width = problem->shape.width, group_width = group_width_of(problem, theory);
    result_damage *damage = &state->survey->damage;
    for (int64_t i = 0; i < width; i++) state->columns[i].factor = ANY_MAGNITUDE;

    for (int64_t index = 0; index < problem->shape.rows; index++) {
        TRY(read_row(problem->reader, problem->result, index, row));
        const int64_t wrong_before = damage->wrong;
        for (int64_t start = 0; start < width; start += group_width) {
            norm_group group = group_at(problem, theory, row, start);
            compute_rstd(&group);
            survey_group(state, &group);
        }
        finish_row(&state->survey->closeness);
        if (damage->wrong > wrong_before) add_index(&damage->rows, index);
    }
    summarize_damage(state);
    return RMS_OK;
}

rms_status take_survey(const explain_problem *problem, const norm_theory *theory,
                       rms_error_map *map, result_survey *survey) {
    const int64_t width = problem->shape.width;
    *survey = (result_survey){.damage = NO_DAMAGE, .sizes = NO_MAGNITUDE};
    if (map) start_map(map, result_rows(problem), width);
    if (is_reduced(problem->result)) return survey_reduced_result(problem, theory, map, survey);

    survey->bias_hides_norm = problem->result == RMS_Y && dtypes_of(problem, theory).bias;
    surveyor state = {.problem = problem,
                      .survey = survey,
                      .map = map,
                      .columns = rms_allocate((size_t)width, sizeof(column_state)),
                      .rstd_by_column = rms_allocate((size_t)width, sizeof(interval)),
                      .rstd_range = NO_MAGNITUDE,
                      .groups_have_a_factor = true};
    call_row row = {0};
    rms_status status = RMS_ERROR_MEMORY;
    if (state.columns && state.rstd_by_column) status = survey_rows(&state, theory, &row);
    free_row(&row);
    rms_free(state.columns);
    rms_free(state.rstd_by_column);
    return status;
}

bool cannot_judge(const result_survey *survey) {
    return survey->bias_hides_norm || is_inconclusive(&survey->closeness);
}

doubt doubt_in_survey(const result_survey *survey, rms_role result) {
    if (is_inconclusive(&survey->closeness)) return doubt_about(&survey->closeness, result);
    return (doubt){.reason = "a right y shows little but the bias, so these inputs cannot tell a "
                             "right norm from a wrong one",
                   .advice = "try inputs that all hold random values near 1"};
}
