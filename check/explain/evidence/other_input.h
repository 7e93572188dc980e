/* Recognizes a right y of another x than the one that was given.
 *
 * Whatever its x was, a right group's x_hat has the same mean square. So if each element is off,
 * and yet their errors cancel in that mean far better than independent errors would, then the group
 * was normalized rightly, but from other values. */
#ifndef CHECK_EXPLAIN_EVIDENCE_OTHER_INPUT_H
#define CHECK_EXPLAIN_EVIDENCE_OTHER_INPUT_H

#include "check/explain/evidence/sample.h"

typedef struct other_input {
    bool is_evident;
    bool is_possible; /* the errors are small, and cancel as nearly as y's rounding can show */
    double distance;  /* between the two x_hat, relative to their size, on a typical wrong group */
} other_input;

/* problem->result must be y. */
other_input compare_with_other_input(const explain_problem *problem, const row_sample *sample);

#endif
