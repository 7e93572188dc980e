/* rms_explain: is another engine's result right, and if not, why? docs/explain.md has the method.
 *
 * A theory (theory.h) is one way to compute RMSNorm, right or wrong. To explain a result is to find
 * the simplest theory that gives it. The stated theory is the call as the user described it, and a
 * cause is one way in which another theory differs from that. Each folder uses only those above it:
 *
 *   formula/    computes one group of one row, as a theory has it
 *   evidence/   compares the engine's result with that, for a sample of rows or for all of them
 *   causes/     the table of what may be wrong: each cause's code, proposals, wording and advice
 *   search/     combines causes into theories, picks the simplest that fit, and confirms them
 *   report/     puts the verdict into words and codes
 *
 * rows.c reads the tensors for all of them, in any layout. This file judges each of the call's
 * results in turn, and combines their verdicts. */
#include <rmsnorm/explain.h>

#include "check/explain/report/advice.h"
#include "check/explain/report/codes.h"
#include "check/explain/report/diagnosis.h"
#include "check/explain/reproduce.h"
#include "check/explain/search/verdict.h"
#include "common/private_api.h"
#include "common/structs.h"

/* What the results so far have shown. */
typedef struct call_summary {
    rms_explanation explanation; /* all but its options and dtypes */
    /* The stated call with the results' real dtypes, or the call that reproduces the results. */
    norm_call call;
    shortlist causes;  /* the best theory of each wrong result that is understood */
    doubt first_doubt; /* about a result that cannot be judged. Without one, its advice is NULL */
} call_summary;

static void add_verdict(call_summary *summary, const explain_problem *problem,
                        const row_sample *sample, const result_verdict *verdict) {
    rms_explanation *explanation = &summary->explanation;
    const norm_theory *best =
        verdict->found.count > 0 ? &verdict->found.theories[0] : &problem->stated;
    explanation->wrong[problem->result] = verdict->survey.damage.wrong;
    summary->call.dtypes[problem->result] = dtypes_of(problem, best).output;
    report_evidence(explanation, problem, verdict);

    if (!verdict->is_right) {
        explanation->passed = false;
        report_cause(explanation, problem, verdict);
        if (is_understood(verdict) && summary->causes.count < SHORTLIST_LENGTH)
            summary->causes.theories[summary->causes.count++] = *best;
    } else if (cannot_judge(&verdict->survey) && !summary->first_doubt.advice) {
        summary->first_doubt = doubt_in_survey(&verdict->survey, problem->result);
    }
    if (is_understood(verdict) && !*explanation->advice)
        advise_on_eps(TEXT_BUFFER(explanation->advice), problem, sample, verdict);
}

static rms_status judge_result(explain_problem *problem, rms_error_map *map,
                               call_summary *summary) {
    row_sample *sample = rms_allocate(1, sizeof *sample);
    if (!sample) return RMS_ERROR_MEMORY;
    result_verdict verdict;
    const rms_status status = reach_verdict(problem, &summary->causes, sample, map, &verdict);
    if (status == RMS_OK) add_verdict(summary, problem, sample, &verdict);
    free_sample_rows(sample);
    rms_free(sample);
    return status;
}

/* No result is wrong, but one of them could have been without showing it. */
static void report_doubt(rms_explanation *explanation, const doubt *first) {
    explanation->passed = false;
    explanation->inconclusive = true;
    append_text(TEXT_BUFFER(explanation->cause), "cannot judge: %s", first->reason);
    add_outcome(explanation, OUTCOME_CANNOT_JUDGE);
    *explanation->advice = '\0';
    append_text(TEXT_BUFFER(explanation->advice), "%s", first->advice);
}

/* `maps` is NULL, or has one for each role. */
static rms_status judge_results(explain_problem *problem, rms_error_map *maps,
                                call_summary *summary) {
    rms_explanation *explanation = &summary->explanation;
    *summary = (call_summary){.explanation.passed = true, .call = problem->call};
    EACH_OUTPUT (role) {
        if (!problem->call.tensors[role]) continue;
        problem->result = role;
        TRY(judge_result(problem, maps ? &maps[role] : NULL, summary));
    }
    for (int i = 0; i < summary->causes.count && !explanation->reproduced; i++) {
        TRY(reproduce_theory(problem, &summary->causes.theories[i], &summary->call,
                             &explanation->reproduced));
    }

    if (!explanation->passed) return RMS_OK;
    if (!summary->first_doubt.advice)
        return advise_on_weight_and_bias(TEXT_BUFFER(explanation->advice), problem);
    report_doubt(explanation, &summary->first_doubt);
    return RMS_OK;
}

/* --- The public entry --- */

static void copy_call_to_explanation(const norm_call *call, rms_explanation *explanation) {
    rms_args args = rms_args_defaults();
    rms_call_to_args(call, &args);
    memcpy(explanation->options, args.options, sizeof explanation->options);
    memcpy(explanation->dtypes, args.dtypes, sizeof explanation->dtypes);
}

rms_status rms_explain_sized(size_t size, const rms_explain_args *given,
                             rms_explanation *explanation) {
    if (!given || !explanation)
        return FAIL(RMS_ERROR_ARGUMENT, "rms_explain needs arguments and an explanation");
    rms_explain_args args;
    /* The first version of the struct ended with `maps`. */
    const size_t first_size = offsetof(rms_explain_args, maps) + sizeof(void *);
    TRY(rms_struct_read("rms_explain_args", first_size, given, given->size, &args, sizeof args));
    if (!args.call) return FAIL(RMS_ERROR_ARGUMENT, "rms_explain needs a call, but `call` is NULL");
    norm_call call;
    TRY(rms_call_from_args(args.call, &call));

    explain_problem problem = {0};
    call_summary summary;
    const tensor_source source = {.reader = args.reader, .user = args.user};
    rms_status status = open_problem(&problem, &call, source);
    if (status == RMS_OK) status = judge_results(&problem, args.maps, &summary);
    close_problem(&problem);
    if (status != RMS_OK) return status;

    copy_call_to_explanation(&summary.call, &summary.explanation);
    write_struct(explanation, size, &summary.explanation, sizeof summary.explanation);
    return RMS_OK;
}
