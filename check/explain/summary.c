#include "check/explain/summary.h"

#include "check/explain/report/advice.h"
#include "check/explain/report/codes.h"
#include "check/explain/report/diagnosis.h"
#include "check/explain/reproduce.h"
#include "common/private_api.h"
#include "common/status.h"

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
        summary->names_cause |= is_understood(verdict) || verdict->bias.is_found;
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

rms_status judge_results(explain_problem *problem, rms_error_map *maps, call_summary *summary) {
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
