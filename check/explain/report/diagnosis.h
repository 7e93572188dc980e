/* Puts the verdict on one result into words. Both functions append to what the explanation says
 * about earlier results. */
#ifndef CHECK_EXPLAIN_REPORT_DIAGNOSIS_H
#define CHECK_EXPLAIN_REPORT_DIAGNOSIS_H

#include <rmsnorm/explain.h>

#include "check/explain/search/verdict.h"

/* Adds the result's line to `evidence`. */
void report_evidence(rms_explanation *explanation, const explain_problem *problem,
                     const result_verdict *verdict);

/* For a result that is not right. Adds to `cause` and `codes`, and to `advice` if the data leaves
 * the cause open. */
void report_cause(rms_explanation *explanation, const explain_problem *problem,
                  const result_verdict *verdict);

#endif
