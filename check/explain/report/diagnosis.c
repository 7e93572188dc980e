#include "check/explain/report/diagnosis.h"

#include <float.h>
#include <inttypes.h>
#include <rmsnorm/runtime.h>

#include "check/explain/causes/table.h"
#include "check/explain/report/advice.h"
#include "check/explain/report/codes.h"
#include "check/explain/report/indices.h"
#include "check/explain/report/places.h"

/* --- The evidence --- */

static void append_wrong_elements(text_buffer text, const explain_problem *problem,
                                  const result_damage *damage, int64_t elements) {
    append_text(text, "%" PRId64 " of %" PRId64 " elements are beyond rounding", damage->wrong,
                elements);
    /* A single row is named below, and a list of most rows helps nobody. */
    if (damage->rows.total > 1 && damage->rows.total <= result_rows(problem) / 2) {
        append_text(text, ", in ");
        append_rows(text, problem, &damage->rows);
    }
    const int digits = problem->result_dtype == RMS_F64 ? DBL_DECIMAL_DIG : FLT_DECIMAL_DIG;
    append_text(text, "; %s", role_name(problem->result));
    append_index(text, problem, damage->first_wrong[0]);
    append_text(text, " is %.*g, not %.*g", digits, damage->first_actual, digits,
                damage->first_expected);
}

void report_evidence(rms_explanation *explanation, const explain_problem *problem,
                     const result_verdict *verdict) {
    const text_buffer text = TEXT_BUFFER(explanation->evidence);
    const int64_t elements = result_rows(problem) * problem->shape.width;
    separate_text(text, "\n");
    append_text(text, "%s: ", role_name(problem->result));
    if (verdict->survey.damage.wrong > 0) {
        append_wrong_elements(text, problem, &verdict->survey.damage, elements);
        return;
    }

    append_text(text, "each of %" PRId64 " elements is within rounding", elements);
    if (!verdict->is_right) {
        append_text(text, ", but the rows together are off by more than that");
        return;
    }
    if (verdict->found.theories[0].dx_rounding != DX_ROUNDED_ONCE)
        append_text(text, ", given that its terms are rounded to %s before they are added",
                    rms_dtype_name(problem->result_dtype));
    if (verdict->found.theories[0].gradient_takes_exact_sum)
        append_text(text, ", for the sum as it was before its rounding");
    if (cannot_judge(&verdict->survey))
        append_text(text, ", but on these inputs a wrong result could be too");
}

/* --- The cause --- */

static void report_theory(rms_explanation *explanation, const explain_problem *problem,
                          const norm_theory *theory) {
    const text_buffer text = TEXT_BUFFER(explanation->cause);
    const cause_table *causes = all_causes();
    const char *separator = "";
    for (int i = 0; i < causes->count; i++) {
        const cause_entry *cause = causes->in_report_order[i];
        if (cause->kind == CAUSE_HARMLESS || !differ_in(cause, theory, &problem->stated)) continue;
        append_text(text, "%s", separator);
        describe_finding(text,
                         &(cause_finding){.cause = cause, .theory = theory, .problem = problem});
        add_code(explanation, cause->code);
        if (cause->remedy) add_advice(TEXT_BUFFER(explanation->advice), cause->remedy);
        separator = ", and ";
    }
}

/* Whether the result is just the stated y times one factor. A gradient has rstd in it several
 * times, so there a factor on rstd does not simply scale the result. */
static bool is_scaled_y(const explain_problem *problem, const shortlist *found) {
    if (problem->result != RMS_Y || found->count == 0) return false;
    norm_theory scaled = problem->stated;
    scaled.common_factor = found->theories[0].common_factor;
    return is_same_theory(&scaled, &found->theories[0]);
}

static void report_bias(rms_explanation *explanation, const explain_problem *problem,
                        const unstated_bias *bias) {
    const bool has_bias = problem->call.tensors[RMS_BIAS] != NULL;
    append_text(
        TEXT_BUFFER(explanation->cause), "a bias is added %s, with values from %.2g to %.2g%s",
        has_bias ? "beside the stated one" : "that the call does not have", bias->values.low,
        bias->values.high, bias->is_modulated ? " and a row for each sample" : "");
    add_outcome(explanation, OUTCOME_BIAS);
    add_advice(TEXT_BUFFER(explanation->advice), "give the engine's own bias, to judge the rest");
}

static void report_other_input(rms_explanation *explanation, const result_verdict *verdict) {
    const text_buffer advice = TEXT_BUFFER(explanation->advice);
    const result_damage *damage = &verdict->survey.damage;
    const bool is_scattered = damage->columns.total > MOST_LISTED &&
                              is_empty(damage->row_factors) && is_empty(damage->column_factors);
    if (verdict->input.is_evident) {
        append_text(TEXT_BUFFER(explanation->cause),
                    ", but they are the norm of another x, which differs from this one by %.3g%%",
                    100 * verdict->input.distance);
        add_outcome(explanation, OUTCOME_OTHER_INPUT);
    } else if (verdict->input.is_possible && is_scattered) {
        add_advice(advice, "small scattered errors may mean that y comes from another x");
    } else {
        return;
    }
    add_advice(advice, "save x and y in the same run, at the norm itself, and in the same layout");
}

/* Leaving out the engine's weight is an easy mistake. It makes most of y wrong, and by a factor
 * that differs along the row. */
static bool may_lack_weight(const explain_problem *problem, const result_verdict *verdict) {
    const result_damage *damage = &verdict->survey.damage;
    if (problem->result != RMS_Y || problem->call.tensors[RMS_WEIGHT]) return false;
    const int64_t wrong_numbers = damage->wrong - damage->zeros - damage->nans - damage->infinities;
    return 2 * wrong_numbers > result_rows(problem) * problem->shape.width &&
           is_empty(damage->row_factors) && !verdict->input.is_evident;
}

static void report_unknown_cause(rms_explanation *explanation, const explain_problem *problem,
                                 const result_verdict *verdict) {
    const text_buffer text = TEXT_BUFFER(explanation->cause);
    const shortlist *found = &verdict->found;
    append_text(text, "no known cause fits");
    add_outcome(explanation, OUTCOME_NO_KNOWN_CAUSE);
    if (is_scaled_y(problem, found)) {
        append_text(text, ": ");
        report_theory(explanation, problem, &found->theories[0]);
        append_steps_after_factor(text, problem);
    } else if (verdict->survey.damage.wrong > 0) {
        append_text(text, ": ");
        describe_damage(explanation, problem, &verdict->survey.damage);
        report_other_input(explanation, verdict);
        if (may_lack_weight(problem, verdict))
            add_advice(TEXT_BUFFER(explanation->advice),
                       "no weight was given, so give the engine's if it has one");
    }
    /* A known cause may fit beside the factor, if these rows are too alike to refute it. */
    for (int i = 1; i < found->count; i++) {
        if (!has_common_factor(&found->theories[i]))
            suggest_input(advisor_for(TEXT_BUFFER(explanation->advice), problem, &verdict->survey),
                          ROWS_OF_MANY_SIZES);
    }
}

static void report_ambiguous_cause(rms_explanation *explanation, const explain_problem *problem,
                                   const result_verdict *verdict) {
    const text_buffer text = TEXT_BUFFER(explanation->cause);
    const advisor advice = advisor_for(TEXT_BUFFER(explanation->advice), problem, &verdict->survey);
    const shortlist *found = &verdict->found;
    const norm_theory *best = &found->theories[0];
    append_text(text, "the data cannot tell whether ");
    add_outcome(explanation, OUTCOME_AMBIGUOUS);
    report_theory(explanation, problem, best);
    for (int i = 1; i < found->count; i++) {
        append_text(text, "; or whether ");
        report_theory(explanation, problem, &found->theories[i]);
        suggest_inputs_between(advice, best, &found->theories[i]);
    }
    if (found->count == 1) {
        append_text(text, "; or whether that fits by chance");
        suggest_inputs_between(advice, &problem->stated, best);
    }
}

void report_cause(rms_explanation *explanation, const explain_problem *problem,
                  const result_verdict *verdict) {
    const text_buffer text = TEXT_BUFFER(explanation->cause);
    separate_text(text, "; ");
    if (problem->result != RMS_Y) append_text(text, "%s: ", role_name(problem->result));

    if (verdict->bias.is_found) {
        report_bias(explanation, problem, &verdict->bias);
    } else if (!is_understood(verdict)) {
        report_unknown_cause(explanation, problem, verdict);
    } else if (verdict->found.count > 1 || verdict->found.may_be_chance) {
        report_ambiguous_cause(explanation, problem, verdict);
    } else {
        report_theory(explanation, problem, &verdict->found.theories[0]);
    }
}
