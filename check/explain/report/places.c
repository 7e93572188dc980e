#include "check/explain/report/places.h"

#include <inttypes.h>

#include "check/explain/report/codes.h"
#include "check/explain/report/indices.h"

/* The report speaks of wrong rows, or wrong columns, if more than this fraction of their elements
 * is wrong. It is below 1 because some elements of a wrong row are right by accident. */
#define FILLED_FRACTION 0.6

/* Wrong elements that are rarer than this are worth listing, even if not all of them can be. */
#define RARE_FRACTION 0.001

/* Factors that agree to this relative error look the same in the digits that we print. */
#define SAME_FACTOR 1e-6

static void append_elements(text_buffer text, const explain_problem *problem,
                            const result_damage *damage) {
    append_text(text, "element%s", damage->wrong > 1 ? "s" : "");
    for (int i = 0; i < damage->wrong && i < MOST_LISTED; i++) {
        append_text(text, "%s ", i > 0 ? "," : "");
        append_index(text, problem, damage->first_wrong[i]);
    }
    if (damage->wrong > MOST_LISTED)
        append_text(text, " and %" PRId64 " more", damage->wrong - MOST_LISTED);
}

/* Whether to report that the result is the right one times these factors. A few wrong elements can
 * always be described that way, so for them it would say nothing. */
static bool has_factors(const result_damage *damage, interval factors) {
    return damage->wrong > MOST_LISTED && !is_empty(factors);
}

/* Whether the wrong elements fill some of the rows, or some of the columns, and spare the others.
 * There are `count` rows or columns, of `length` elements each. */
static bool fills_some(const result_damage *damage, const index_set *set, int64_t count,
                       int64_t length) {
    const double filled = (double)(set->total * length) * FILLED_FRACTION;
    return set->total < count && damage->wrong > 1 && (double)damage->wrong > filled;
}

/* Chooses among OUTCOME_WRONG_ROWS, OUTCOME_WRONG_COLUMNS and OUTCOME_WRONG_ELEMENTS. */
static report_outcome shape_of_damage(const explain_problem *problem, const result_damage *damage) {
    const int64_t rows = result_rows(problem), width = problem->shape.width;
    const bool spares_rows = damage->rows.total < rows;
    if (has_factors(damage, damage->row_factors))
        return spares_rows ? OUTCOME_WRONG_ROWS : OUTCOME_WRONG_ELEMENTS;

    const bool fills_rows = spares_rows && fills_some(damage, &damage->rows, rows, width);
    const bool fills_columns = fills_some(damage, &damage->columns, width, rows);
    const bool rows_are_smaller_part = damage->rows.total * width < damage->columns.total * rows;
    if (fills_rows && (!fills_columns || rows_are_smaller_part)) return OUTCOME_WRONG_ROWS;
    /* A list of most columns helps nobody, unless it is one run. */
    const bool is_short_list = 2 * damage->columns.total <= width || damage->columns.run_count == 1;
    return fills_columns && is_short_list ? OUTCOME_WRONG_COLUMNS : OUTCOME_WRONG_ELEMENTS;
}

/* Appends the subject of the clause, and returns how many things that names. */
static int64_t append_place(text_buffer text, const explain_problem *problem,
                            const result_damage *damage, report_outcome shape) {
    const int64_t rows = result_rows(problem), width = problem->shape.width;
    const index_set *columns = &damage->columns;
    if (shape == OUTCOME_WRONG_ROWS) {
        append_rows(text, problem, &damage->rows);
        return damage->rows.total;
    }
    if (shape == OUTCOME_WRONG_COLUMNS) {
        append_columns(text, problem, columns);
        const bool is_tail = columns->run_count == 1 && columns->runs[0].last == width - 1;
        if (is_tail && columns->total > 1) append_text(text, ", the tail,");
        return columns->total;
    }
    if (damage->wrong <= MOST_LISTED ||
        (double)damage->wrong < (double)(rows * width) * RARE_FRACTION) {
        append_elements(text, problem, damage);
        return damage->wrong;
    }
    append_text(text, "%" PRId64 " elements", damage->wrong);
    if (2 * damage->rows.total < rows) {
        append_text(text, " in ");
        append_rows(text, problem, &damage->rows);
    }
    if (2 * columns->total < width) {
        append_text(text, " in ");
        append_columns(text, problem, columns);
    }
    return damage->wrong;
}

void append_steps_after_factor(text_buffer text, const explain_problem *problem) {
    if (problem->result != RMS_Y) return;
    if (problem->call.tensors[RMS_BIAS]) {
        append_text(text, ", before the bias");
    } else if (problem->stated.options.activation) {
        append_text(text, ", before the activation");
    }
}

/* `if_several` is the outcome for factors that are not all the same. */
static void describe_factors(rms_explanation *explanation, const explain_problem *problem,
                             interval factors, const char *noun, report_outcome if_several) {
    const text_buffer text = TEXT_BUFFER(explanation->cause);
    if (factors.high <= factors.low * (1 + SAME_FACTOR)) {
        append_text(text, "off by a factor of %.7g", factors.low);
        add_outcome(explanation, OUTCOME_COMMON_FACTOR);
    } else {
        append_text(text, "off by a factor for each %s, from %.7g to %.7g", noun, factors.low,
                    factors.high);
        add_outcome(explanation, if_several);
    }
    append_steps_after_factor(text, problem);
}

static const char *name_of_non_finite(const result_damage *damage) {
    if (damage->infinities == 0) return "NaN";
    return damage->nans == 0 ? "infinite" : "NaN or infinite";
}

void describe_damage(rms_explanation *explanation, const explain_problem *problem,
                     const result_damage *damage) {
    const text_buffer text = TEXT_BUFFER(explanation->cause);
    const report_outcome shape = shape_of_damage(problem, damage);
    add_outcome(explanation, shape);
    const int64_t named = append_place(text, problem, damage, shape);
    append_text(text, named > 1 ? " are " : " is ");

    const int64_t non_finite = damage->nans + damage->infinities;
    if (damage->zeros == damage->wrong) {
        append_text(text, "zero");
        add_outcome(explanation, OUTCOME_ZEROS);
    } else if (non_finite == damage->wrong) {
        append_text(text, "%s", name_of_non_finite(damage));
        add_outcome(explanation, OUTCOME_NOT_FINITE);
    } else if (non_finite > 0) {
        append_text(text, "wrong, and %" PRId64 " of the wrong elements %s %s", non_finite,
                    non_finite > 1 ? "are" : "is", name_of_non_finite(damage));
        add_outcome(explanation, OUTCOME_SOME_NOT_FINITE);
    } else if (has_factors(damage, damage->row_factors)) {
        describe_factors(explanation, problem, damage->row_factors, row_noun(problem),
                         OUTCOME_ROW_FACTORS);
    } else if (has_factors(damage, damage->column_factors)) {
        describe_factors(explanation, problem, damage->column_factors, column_noun(problem),
                         OUTCOME_COLUMN_FACTORS);
    } else {
        append_text(text, "wrong");
    }
}
