#include "check/explain/report/advice.h"

#include "check/explain/causes/table.h"
#include "check/explain/revealing.h"
#include "check/explain/search/candidate.h"
#include "check/length.h"
#include "common/status.h"

void add_advice(text_buffer advice, const char *clause) {
    if (text_contains(advice, clause)) return;
    separate_text(advice, "; ");
    append_text(advice, "%s", clause);
}

static bool has_revealing_rows(const explain_problem *problem, const result_survey *survey) {
    enum { ENOUGH_ROWS = 32, SIZE_MARGIN = 4 };
    const interval wanted = revealing_sizes(&problem->stated.options, problem->shape.width,
                                            problem->call.dtypes[RMS_X]);
    return problem->shape.rows >= ENOUGH_ROWS && survey->sizes.low < wanted.low * SIZE_MARGIN &&
           survey->sizes.high > wanted.high / SIZE_MARGIN;
}

advisor advisor_for(text_buffer advice, const explain_problem *problem,
                    const result_survey *survey) {
    return (advisor){advice, has_revealing_rows(problem, survey)};
}

/* Whether a suggestion, such as ROWS_OF_MANY_SIZES, is about x's rows and not another input. */
static bool asks_for_rows(const char *input) { return strstr(input, "rows") != NULL; }

void suggest_input(advisor to, const char *input) {
    const text_buffer advice = to.text;
    if (text_contains(advice, input) || (to.has_revealing_rows && asks_for_rows(input))) return;
    const char *last_separator = strrchr(advice.start, ';');
    const bool continues_list = strstr(last_separator ? last_separator : advice.start, "try ");
    separate_text(advice, continues_list ? ", and " : "; ");
    append_text(advice, "%s%s", continues_list ? "" : "try ", input);
}

void suggest_inputs_between(advisor advice, const norm_theory *one, const norm_theory *other) {
    const cause_table *causes = all_causes();
    for (int i = 0; i < causes->count; i++) {
        const cause_entry *cause = causes->in_report_order[i];
        if (!differ_in(cause, one, other)) continue;
        const char *input = cause->revealing_input;
        suggest_input(advice, input ? input : "more rows of random values");
    }
}

static const char *rows_that_show_eps(const norm_theory *theory) {
    return is_l2_clamped(theory) ? "some rows whose norm is less than eps" : ROWS_OF_MANY_SIZES;
}

/* Tries other values of eps, which lead away from the theory's own. Returns the last one before the
 * first that fits worse, which may be the theory's own. */
static double farthest_fitting_eps(const explain_problem *problem, const row_sample *sample,
                                   const norm_theory *found, const double *values, int count) {
    double farthest = found->options.eps;
    for (int i = 0; i < count; i++) {
        norm_theory other = *found;
        other.options.eps = values[i];
        if (!fits_as_well(problem, sample, found, &other)) break;
        farthest = values[i];
    }
    return farthest;
}

static void advise_on_fitted_eps(advisor advice, const explain_problem *problem,
                                 const row_sample *sample, const norm_theory *found) {
    if (found->eps_bound > 0) {
        if (advice.has_revealing_rows) return;
        append_text(advice.text, "these rows are too large to show how much less");
        suggest_input(advice, rows_that_show_eps(found));
        return;
    }
    /* Other rows are worth the trouble only if not even the first digit of eps is sure. */
    const double noticeable_ratio = 1.25, eps = found->options.eps;
    const double larger = eps > 0 ? noticeable_ratio * eps : problem->stated.options.eps / 10;
    if (farthest_fitting_eps(problem, sample, found, &larger, 1) == eps) return;
    append_text(advice.text, "an eps of %.3g would fit these rows too", larger);
    suggest_input(advice, rows_that_show_eps(found));
}

static void advise_on_stated_eps(advisor advice, const explain_problem *problem,
                                 const row_sample *sample, const norm_theory *found) {
    /* Models differ in eps by powers of ten, so the steps are that coarse. */
    const double eps = found->options.eps, base = eps > 0 ? eps : RMS_DEFAULT_EPS / 10;
    const double lower[] = {eps / 2, eps / 10, 0};
    const double higher[] = {2 * base, 10 * base, 100 * base, 1e3 * base, 1e4 * base};
    const double lowest =
        eps > 0 ? farthest_fitting_eps(problem, sample, found, lower, LENGTH(lower)) : 0;
    const double highest = farthest_fitting_eps(problem, sample, found, higher, LENGTH(higher));
    if (lowest == highest) return;
    append_text(advice.text, "these rows cannot show eps in %s: any from %.3g to %.3g would fit",
                role_name(problem->result), lowest, highest);
    suggest_input(advice, rows_that_show_eps(found));
}

void advise_on_eps(text_buffer text, const explain_problem *problem, const row_sample *sample,
                   const result_verdict *verdict) {
    const norm_theory *found = &verdict->found.theories[0];
    const advisor advice = advisor_for(text, problem, &verdict->survey);
    if (problem->result == RMS_SUM) return;
    if (is_reduced(problem->result)) {
        /* It has no sample to try another eps on. A fitted eps comes from an earlier result, which
         * has had its advice. */
        if (!verdict->is_right || !verdict->survey.hides_eps) return;
        append_text(advice.text, "these rows cannot show eps in %s", role_name(problem->result));
        suggest_input(advice, rows_that_show_eps(found));
    } else if (verdict->is_right) {
        advise_on_stated_eps(advice, problem, sample, found);
    } else if (found->options.eps != problem->stated.options.eps) {
        advise_on_fitted_eps(advice, problem, sample, found);
    }
}

/* Advises against an operand that holds nothing but a value that has no effect. */
static rms_status advise_on_neutral_operand(text_buffer advice, const explain_problem *problem,
                                            rms_role role, double neutral, const char *warning) {
    if (!problem->call.tensors[role]) return RMS_OK;
    bool is_neutral;
    TRY(operand_is_all(problem->reader, role, neutral, &is_neutral));
    if (!is_neutral) return RMS_OK;
    separate_text(advice, "; ");
    append_text(advice, "%s; try a random one", warning);
    return RMS_OK;
}

rms_status advise_on_weight_and_bias(text_buffer advice, const explain_problem *problem) {
    TRY(advise_on_neutral_operand(advice, problem, RMS_WEIGHT,
                                  1 - problem->stated.options.weight_offset,
                                  "a weight that scales by 1 cannot show whether it is applied"));
    return advise_on_neutral_operand(advice, problem, RMS_BIAS, 0,
                                     "a bias of zeros cannot show whether it is added");
}
