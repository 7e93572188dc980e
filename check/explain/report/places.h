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

/* Appends a phrase such as "rows 2 to 5, 9 and 12 more". `noun` is singular. */
void append_indices(text_buffer text, const char *noun, const index_set *set);

#endif
