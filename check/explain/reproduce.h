/* Turns a theory into a call of ours, so that a user can compute what the engine does. */
#ifndef CHECK_EXPLAIN_REPRODUCE_H
#define CHECK_EXPLAIN_REPRODUCE_H

#include "check/explain/problem.h"

/* `call` must be the stated call, with the dtype that each result was found to have. `found` must
 * have been confirmed for one of the results.
 *
 * If a call can do what the theory does, and the theory gives all of the engine's results, then
 * this changes `call` to do that, and sets `reproduced`. Otherwise it changes neither. */
rms_status reproduce_theory(const explain_problem *problem, const norm_theory *found,
                            norm_call *call, bool *reproduced);

#endif
