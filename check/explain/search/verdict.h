/* Reaches the verdict on one result: it is right, or some theories reproduce it, or none does.
 *
 * A survey compares one theory with every element. The stated theory is surveyed first. Then the
 * search suggests theories from a sample, and a survey confirms each or rejects it. So every theory
 * in a verdict has been checked on every element. */
#ifndef CHECK_EXPLAIN_SEARCH_VERDICT_H
#define CHECK_EXPLAIN_SEARCH_VERDICT_H

#include "check/explain/evidence/other_input.h"
#include "check/explain/evidence/survey.h"
#include "check/explain/evidence/unstated_bias.h"
#include "check/explain/search/search.h"

typedef struct result_verdict {
    result_survey survey; /* of the stated theory. It has no damage if the result is right */
    shortlist found;      /* the theories that reproduce the result */
    bool is_right;        /* the first of those is a right way to compute the stated call */
    /* For a y that no theory reproduces: what it would take an operand of its own to give. */
    unstated_bias bias;
    other_input input;
} result_verdict;

/* Judges problem->result, and sets problem->result_dtype.
 *
 * `sample` must be empty. It gets the rows that the search used, and the caller frees those whether
 * or not this succeeds. A reduced result cannot be sampled, so for such a one only the harmless
 * causes, the theories in `earlier_causes` and an early rounding are tried. `map` may be NULL. */
rms_status reach_verdict(explain_problem *problem, const shortlist *earlier_causes,
                         row_sample *sample, rms_error_map *map, result_verdict *verdict);

/* A quick test of whether a verdict could be worth reaching: whether some theory with few causes
 * fits one row of problem->result, which has x's shape. */
rms_status some_theory_fits_a_row(explain_problem *problem, bool *fits);

/* Whether the verdict names a cause. A theory that scales every row by a common factor does not: it
 * says how the result differs, but not why. Such a factor can absorb so much that the theory's
 * other causes cannot be trusted either. */
static inline bool is_understood(const result_verdict *verdict) {
    return verdict->found.count > 0 && !has_common_factor(&verdict->found.theories[0]);
}

#endif
