#include "check/explain/search/verdict.h"

#include "check/explain/causes/table.h"
#include "check/explain/formula/rounding.h"
#include "check/explain/search/candidate.h"
#include "check/length.h"
#include "common/private_api.h"
#include "common/status.h"

/* This is small, since each retry costs a whole search and a survey, and adds only one point to the
 * sample. */
enum { MOST_SEARCHES = 4 };

/* A fitted eps is called approximate if one that is larger or smaller by this ratio fits too.
 * Beside an eps of 0, we try the smallest that models use. */
#define APPROXIMATE_EPS_RATIO 1.05

static shortlist only(const norm_theory *theory) {
    return (shortlist){.count = 1, .theories = {*theory}};
}

/* Where the allowance for rounding is large, every element may be within it and yet be far from
 * what the theory gives. Such a theory is not a cause. */
static bool confirms_cause(const result_survey *survey) {
    return survey->damage.wrong == 0 && !is_materially_off(&survey->closeness);
}

/* A result may be stored wider than it was computed, as bf16 must be in a .npy file. So it is
 * judged in the stated dtype if it holds only such values, and otherwise in the one that it is
 * stored in. */
static rms_status choose_result_dtype(explain_problem *problem, const row_sample *sample) {
    const norm_call *call = &problem->call;
    const rms_role result = problem->result;
    rms_dtype stated = call->dtypes[result];
    /* We give dweight in f32, but autograd gives it in the weight's dtype. So it is with dbias. */
    const rms_dtype of_input = call->dtypes[rms_roles[result].like];
    if (is_reduced(result) && rms_dtype_size(of_input) < rms_dtype_size(stated)) stated = of_input;
    problem->result_dtype = rms_tensor_dtype(call->tensors[result]);
    if (rms_dtype_size(stated) >= rms_dtype_size(problem->result_dtype)) return RMS_OK;

    bool holds_result;
    if (is_reduced(result)) {
        TRY(dtype_holds_operand(problem->reader, result, stated, &holds_result));
    } else {
        holds_result = dtype_holds_sampled_result(problem, sample, stated);
    }
    if (holds_result) problem->result_dtype = stated;
    return RMS_OK;
}

/* --- A result of x's shape --- */

static rms_status add_first_wrong_element(const explain_problem *problem, row_sample *sample,
                                          const result_survey *survey) {
    const element_position first = survey->damage.first_wrong[0];
    return add_point(problem, sample, first.row, first.column);
}

static rms_status drop_false_rivals(const explain_problem *problem, shortlist *found) {
    for (int i = found->count - 1; i > 0; i--) {
        result_survey survey;
        TRY(take_survey(problem, &found->theories[i], NULL, &survey));
        if (confirms_cause(&survey)) continue;
        found->count--; /* The others keep their order, which is the simplest first. */
        for (int later = i; later < found->count; later++)
            found->theories[later] = found->theories[later + 1];
    }
    return RMS_OK;
}

/* Searches until a survey confirms the best theory. An element that contradicts that theory joins
 * the sample for the next search. If none is confirmed, `verdict->found` stays empty. */
static rms_status search_and_confirm(const explain_problem *problem, row_sample *sample,
                                     result_verdict *verdict) {
    for (int attempt = 0; attempt < MOST_SEARCHES; attempt++) {
        shortlist found;
        TRY(search_theories(problem, sample, MOST_CHANGES, &found));
        if (found.count == 0) break;

        const norm_theory *best = &found.theories[0];
        result_survey survey = verdict->survey;
        if (!is_same_theory(best, &problem->stated)) TRY(take_survey(problem, best, NULL, &survey));
        if (survey.damage.wrong > 0) {
            TRY(add_first_wrong_element(problem, sample, &survey));
            continue;
        }
        if (!is_right_theory(problem, best) && !confirms_cause(&survey)) break;
        verdict->found = found;
        return drop_false_rivals(problem, &verdict->found);
    }
    return RMS_OK;
}

/* For a result that no theory fits. The search may have used up its budget before it came to a
 * harmless cause, so each of those is surveyed here. Even if none passes the result, one may excuse
 * most of the wrong elements, and then the report should list only the others. */
static rms_status try_harmless_cause(const explain_problem *problem, const row_sample *sample,
                                     const cause_entry *cause, result_verdict *verdict) {
    proposal_list offered;
    propose_cause(problem, sample, cause, &problem->stated, &offered);
    for (int i = 0; i < offered.count && verdict->found.count == 0; i++) {
        result_survey survey;
        TRY(take_survey(problem, &offered.list[i].theory, NULL, &survey));
        if (survey.damage.wrong == 0) {
            verdict->found = only(&offered.list[i].theory);
        } else if (survey.damage.wrong < verdict->survey.damage.wrong / 2) {
            verdict->survey = survey;
        }
    }
    return RMS_OK;
}

static rms_status try_harmless_causes(const explain_problem *problem, const row_sample *sample,
                                      result_verdict *verdict) {
    const cause_table *causes = all_causes();
    for (int i = 0; i < causes->count && verdict->found.count == 0; i++) {
        const cause_entry *cause = &causes->in_search_order[i];
        if (cause->kind == CAUSE_HARMLESS) TRY(try_harmless_cause(problem, sample, cause, verdict));
    }
    return RMS_OK;
}

/* The two L2 forms differ only on rows that are small enough to show eps. */
static bool does_either_l2_form_fit(const explain_problem *problem, const row_sample *sample,
                                    const norm_theory *found) {
    if (problem->stated.options.statistic != RMS_STATISTIC_RMS ||
        found->options.statistic == RMS_STATISTIC_RMS || found->eps_outside_root)
        return false;
    norm_theory other = *found;
    other.options.statistic = is_l2_clamped(found) ? RMS_STATISTIC_L2 : RMS_STATISTIC_L2_CLAMPED;
    return fits_as_well(problem, sample, found, &other);
}

static bool is_eps_approximate(const explain_problem *problem, const row_sample *sample,
                               const norm_theory *found) {
    const double eps = found->options.eps;
    if (eps == problem->stated.options.eps) return false;
    norm_theory above = *found, below = *found;
    above.options.eps = eps > 0 ? eps * APPROXIMATE_EPS_RATIO : SMALLEST_USUAL_EPS;
    below.options.eps = eps / APPROXIMATE_EPS_RATIO;
    return fits_as_well(problem, sample, found, &above) ||
           (eps > 0 && fits_as_well(problem, sample, found, &below));
}

/* If the sample cannot tell a fitted eps from 0, all that it shows is a bound. Returns the lowest
 * short number that it rules out, or else 0. */
static double bound_on_eps(const explain_problem *problem, const row_sample *sample,
                           const norm_theory *found) {
    static const double steps_down[] = {0.5, 0.2, 0.1};
    const double eps = found->options.eps, stated = problem->stated.options.eps;
    norm_theory other = *found;
    other.options.eps = 0;
    if (!found->eps_is_approximate || eps > stated) return 0;
    if (eps > 0 && !fits_as_well(problem, sample, found, &other)) return 0;

    double bound = stated;
    for (int exponent = (int)ceil(log10(stated));; exponent--) {
        for (int i = 0; i < LENGTH(steps_down); i++) {
            other.options.eps = short_decimal(steps_down[i] * pow(10, exponent), 1);
            if (other.options.eps >= stated) continue;
            if (other.options.eps <= greater(eps, SMALLEST_USUAL_EPS) ||
                fits_as_well(problem, sample, found, &other))
                return bound;
            bound = other.options.eps;
        }
    }
}

static rms_status look_for_other_operands(const explain_problem *problem, const row_sample *sample,
                                          result_verdict *verdict) {
    if (problem->result != RMS_Y || verdict->found.count > 0) return RMS_OK;
    TRY(find_unstated_bias(problem, &verdict->bias));
    if (!verdict->bias.is_found) verdict->input = compare_with_other_input(problem, sample);
    return RMS_OK;
}

static rms_status find_theories(const explain_problem *problem, row_sample *sample,
                                result_verdict *verdict) {
    /* The extreme rows show a wrong eps and an overflow best. */
    TRY(add_point(problem, sample, verdict->survey.smallest_row, 0));
    TRY(add_point(problem, sample, verdict->survey.largest_row, 0));
    const bool has_wrong_elements = verdict->survey.damage.wrong > 0;
    if (has_wrong_elements) TRY(add_first_wrong_element(problem, sample, &verdict->survey));

    /* This runs even if no element is wrong. A small fault may be within the allowance of each
     * row, and show only in all of them together. */
    TRY(search_and_confirm(problem, sample, verdict));
    if (verdict->found.count == 0 && !has_wrong_elements) verdict->found = only(&problem->stated);

    TRY(try_harmless_causes(problem, sample, verdict));
    for (int i = 0; i < verdict->found.count; i++) {
        norm_theory *found = &verdict->found.theories[i];
        found->eps_is_approximate = is_eps_approximate(problem, sample, found);
        found->eps_bound = bound_on_eps(problem, sample, found);
        found->either_l2_form_fits = does_either_l2_form_fit(problem, sample, found);
    }
    return look_for_other_operands(problem, sample, verdict);
}

static rms_status search_one_row(explain_problem *problem, row_sample *sample, shortlist *found) {
    enum { FEW_CHANGES = 3 };
    TRY(add_point(problem, sample, problem->shape.rows / 2, 0));
    TRY(choose_result_dtype(problem, sample));
    return search_theories(problem, sample, FEW_CHANGES, found);
}

rms_status some_theory_fits_a_row(explain_problem *problem, bool *fits) {
    row_sample *sample = rms_allocate(1, sizeof *sample);
    if (!sample) return RMS_ERROR_MEMORY;
    shortlist found = {0};
    const rms_status status = search_one_row(problem, sample, &found);
    *fits = found.count > 0;
    free_sample_rows(sample);
    rms_free(sample);
    return status;
}

/* --- A reduced result --- */

/* An early rounding widens the allowance of a sum, and so may cover another fault. It is the cause
 * only if its very roundings account for most of the engine's error. */
static rms_status try_early_rounding(const explain_problem *problem, result_verdict *verdict) {
    const double most_remaining_error = 0.25;
    norm_theory theory = problem->stated;
    const rms_dtype dtype = problem->call.dtypes[RMS_X];
    if (verdict->found.count > 0 || theory.options.early_rounding || !has_16_bits(dtype))
        return RMS_OK;
    theory.options.early_rounding = dtype;
    result_survey survey;
    TRY(take_survey(problem, &theory, NULL, &survey));
    if (confirms_cause(&survey) &&
        survey.error_beside_autograd < most_remaining_error * survey.error_beside_exact)
        verdict->found = only(&theory);
    return RMS_OK;
}

static rms_status try_earlier_causes(const explain_problem *problem, const row_sample *sample,
                                     const shortlist *earlier_causes, result_verdict *verdict) {
    if (verdict->survey.damage.wrong == 0) verdict->found = only(&problem->stated);
    TRY(try_harmless_causes(problem, sample, verdict));
    for (int i = 0; i < earlier_causes->count && verdict->found.count == 0; i++) {
        norm_theory earlier = earlier_causes->theories[i];
        earlier.output_rounded_to = RMS_DTYPE_NONE; /* that was about the other result */
        result_survey survey;
        TRY(take_survey(problem, &earlier, NULL, &survey));
        if (confirms_cause(&survey)) verdict->found = only(&earlier);
    }
    return try_early_rounding(problem, verdict);
}

rms_status reach_verdict(explain_problem *problem, const shortlist *earlier_causes,
                         row_sample *sample, rms_error_map *map, result_verdict *verdict) {
    const bool has_rows = !is_reduced(problem->result);
    *verdict = (result_verdict){0};
    if (has_rows) TRY(add_spread_points(problem, sample));
    TRY(choose_result_dtype(problem, sample));

    TRY(take_survey(problem, &problem->stated, map, &verdict->survey));
    TRY(has_rows ? find_theories(problem, sample, verdict)
                 : try_earlier_causes(problem, sample, earlier_causes, verdict));
    verdict->is_right =
        verdict->found.count > 0 && is_right_theory(problem, &verdict->found.theories[0]);
    if (verdict->is_right) verdict->survey.damage = NO_DAMAGE;
    return RMS_OK;
}
