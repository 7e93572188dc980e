/* Finds a bias that an engine adds to y, and that the call does not state.
 *
 * A theory cannot hold a bias, and the data would not give its exact values. But each element of y
 * allows an interval of biases, and a column's intervals must all intersect. They are widened by a
 * material error of the rest of y, so a bias shows whatever the engine's roundings are. */
#ifndef CHECK_EXPLAIN_EVIDENCE_UNSTATED_BIAS_H
#define CHECK_EXPLAIN_EVIDENCE_UNSTATED_BIAS_H

#include "check/explain/formula/interval.h"
#include "check/explain/problem.h"

typedef struct unstated_bias {
    bool is_found;
    bool is_modulated; /* it has a row for each index of x's first dimension */
    interval values;   /* roughly, from its lowest to its highest */
} unstated_bias;

/* problem->result must be y. */
rms_status find_unstated_bias(const explain_problem *problem, unstated_bias *bias);

#endif
