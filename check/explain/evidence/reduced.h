/* The survey of a reduced result, dweight or dbias. Each of its elements mixes the rstd of many
 * rows, so it cannot be solved for rstd. Instead, the theory's terms are summed over the rows,
 * together with bounds on their errors, and each of the engine's sums must be within those. */
#ifndef CHECK_EXPLAIN_EVIDENCE_REDUCED_H
#define CHECK_EXPLAIN_EVIDENCE_REDUCED_H

#include "check/explain/evidence/survey.h"

/* For take_survey, which has cleared the survey and the map. */
rms_status survey_reduced_result(const explain_problem *problem, const norm_theory *theory,
                                 rms_error_map *map, result_survey *survey);

#endif
