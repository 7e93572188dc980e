/* Judges each of a call's results in turn, and combines their verdicts. */
#ifndef CHECK_EXPLAIN_SUMMARY_H
#define CHECK_EXPLAIN_SUMMARY_H

#include <rmsnorm/explain.h>

#include "check/explain/search/verdict.h"

/* What the results so far have shown. */
typedef struct call_summary {
    rms_explanation explanation; /* all but its options and dtypes */
    /* The stated call with the results' real dtypes, or the call that reproduces the results. */
    norm_call call;
    shortlist causes;  /* the best theory of each wrong result that is understood */
    doubt first_doubt; /* about a result that cannot be judged. Without one, its advice is NULL */
    bool names_cause;  /* of some result */
} call_summary;

/* `maps` is NULL, or has one for each role. */
rms_status judge_results(explain_problem *problem, rms_error_map *maps, call_summary *summary);

#endif
