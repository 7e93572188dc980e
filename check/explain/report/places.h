/* Puts the damage that a survey found into words. */
#ifndef CHECK_EXPLAIN_REPORT_PLACES_H
#define CHECK_EXPLAIN_REPORT_PLACES_H

#include <rmsnorm/explain.h>

#include "check/explain/evidence/damage.h"
#include "check/explain/problem.h"
#include "check/explain/text.h"

/* Appends a clause such as "rows 2 to 5 are zero" to the explanation's cause, and adds its codes.
 * There must be a wrong element. */
void describe_damage(rms_explanation *explanation, const explain_problem *problem,
                     const result_damage *damage);

/* To follow a factor that a result is off by. That is a factor on rstd, so this says which steps of
 * the epilogue it does not scale. */
void append_steps_after_factor(text_buffer text, const explain_problem *problem);

#endif
