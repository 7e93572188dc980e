/* Runs the formula backwards, from an engine's result to the rstd that the engine must have used.
 *
 * Each element is rstd * multiplier + addend, rounded (see formula/steps.h). undo.h reverses
 * that, to an interval that rstd lies in. A group's intervals intersect in a very narrow one, even
 * for a result in bf16. So a theory is tested in two independent ways. The elements must agree on
 * some rstd, which tests the steps after the statistic. And that rstd must be the theory's, which
 * tests the statistic. */
#ifndef CHECK_EXPLAIN_EVIDENCE_RSTD_ESTIMATE_H
#define CHECK_EXPLAIN_EVIDENCE_RSTD_ESTIMATE_H

#include "check/explain/formula/group.h"
#include "check/explain/formula/interval.h"

typedef struct rstd_estimate {
    interval possible; /* the values of rstd that could have given every element */
    bool fits;         /* one of those is the theory's, as nearly as a right sum would give it */

    /* These three are relative to the theory's rstd. */
    double deviation;            /* of the nearest possible value, with its sign */
    double rounding_uncertainty; /* how far rstd could move without changing any element */
    double sum_tolerance;        /* what a right sum may be off by; 0 if that was not needed */

    /* These two are for a theory that keeps its statistic in 16 bits. */
    double narrow_rstd; /* the rstd that the nearest such statistic gives; or else 0 */
    double chance;      /* the probability that some such statistic would fit by accident */
} rstd_estimate;

/* These three need a group that has been through compute_rstd. Unless `by_column` is NULL, it gets
 * the interval of each of the group's columns. */
rstd_estimate estimate_rstd(const norm_group *group, interval *by_column);
/* For a fit, where the theory's own rstd may be far off: the values that all elements allow. */
interval agreed_rstd(const norm_group *group);
/* For where the elements do not agree: the rstd that comes closest to giving them. */
double least_squares_rstd(const norm_group *group);

/* These two need a group that is linear in rstd, and do not need compute_rstd. They add the number
 * of elements that they looked at to `visited`. */
bool elements_agree_on_rstd(const norm_group *group, int64_t *visited);
/* The length of a tail that disagrees with the rstd of all the elements before it, or else 0. */
int64_t disagreeing_tail(const norm_group *group, int64_t *visited);

#endif
