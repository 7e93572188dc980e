/* A candidate is a theory that the search is considering, with a measure of how well it fits.
 *
 * To fit, a theory must allow every element of the sample. But a fault can be smaller than what a
 * right sum may do to any one row, and still show in many rows together. So a candidate also keeps
 * how far each group's rstd deviates from its own, and a far better candidate can refute it. */
#ifndef CHECK_EXPLAIN_SEARCH_CANDIDATE_H
#define CHECK_EXPLAIN_SEARCH_CANDIDATE_H

#include "check/explain/evidence/sample.h"

/* Bit i stands for entry i of the table in search order, and for the alternatives to that entry. */
typedef uint64_t cause_set;

/* The work of setting up one group, counted in elements. */
enum { GROUP_OVERHEAD = 32 };

/* A theory, and what the search knows of it before it is tried. Zeros suit the stated theory. */
typedef struct search_hypothesis {
    norm_theory theory;
    cause_set causes;
    int cost;             /* how complicated it is: see search.c */
    int statistic_digits; /* the digits of numbers that were fitted to the groups' rstd */
    bool blames_engine;   /* it has a cause that is not harmless */
    bool needs_nonzeros;  /* it has a cause that zeros and NaNs are no evidence for */
    bool has_rare_cause;
} search_hypothesis;

typedef struct search_candidate {
    search_hypothesis hypothesis;
    /* For each point, the relative deviation of the engine's rstd from the theory's. It is 0 for a
     * point that repeats another or shows nothing. */
    double deviations[MOST_POINTS];
    double scatter;              /* the mean square of the deviations */
    double rounding_uncertainty; /* the mean square of what rounding hides of them */
    double effective_groups;     /* how many share in the scatter: a few large ones count as few */
    double roundoff;             /* of the theory's arithmetic */
    double chance;               /* that it would fit if it were false; 0 if that is negligible */
} search_candidate;

/* Returns whether the candidate's hypothesis fits the sample. If so, it has filled in the rest of
 * the candidate. It adds the number of elements that it looked at to `visited`. */
bool try_candidate(const explain_problem *problem, const row_sample *sample,
                   search_candidate *candidate, int64_t *visited);

/* Whether `better` fits so much more closely that `worse` cannot be true. */
bool refutes(const explain_problem *problem, const row_sample *sample,
             const search_candidate *better, const search_candidate *worse);

/* False if the candidate fits so well that not even a perfect fit would refute it. */
bool could_be_refuted(const search_candidate *candidate);

/* Whether the sample allows `other` as well as `first`. */
bool fits_as_well(const explain_problem *problem, const row_sample *sample,
                  const norm_theory *first, const norm_theory *other);

#endif
