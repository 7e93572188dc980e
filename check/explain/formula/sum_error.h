/* How far a right engine's sums over a group may be from the exact ones.
 *
 * The bound for the worst case, n/2 roundings, is so wide that it would hide a division by n - 1.
 * So the allowance has a statistical part, the noise, and a part that is measured on the group
 * itself, the drift. The functions about rstd give relative errors, and need compute_rstd to have
 * been called for this group last. */
#ifndef CHECK_EXPLAIN_FORMULA_SUM_ERROR_H
#define CHECK_EXPLAIN_FORMULA_SUM_ERROR_H

#include "check/explain/formula/group.h"
#include "check/explain/formula/interval.h"

/* A sum of n terms is allowed this * sqrt(n) roundings at the size of its total. One rounding has a
 * standard deviation of at most 1/sqrt(3) of the roundoff, so this is six standard deviations. */
#define SUM_NOISE_ROUNDINGS 3.5

/* The error of a mean over the group, given that mean and the mean of the terms' magnitudes. */
double error_of_mean(const norm_group *group, double mean, double mean_magnitude);

/* What independent roundings, each of this relative size, can do to rstd on any group this wide. */
double rstd_noise(const norm_group *group, double roundoff);

/* What the worst of the usual orders of summation, in this dtype, adds to that on this very group.
 * It takes a pass over the elements. */
double rstd_drift(const norm_group *group, rms_dtype dtype);

/* The noise plus the drift in the group's own arithmetic: all that a right rstd may be off by. */
double rstd_tolerance(const norm_group *group);

/* A cheap bound on the same, which holds for any order of summation. */
double rstd_worst_case(const norm_group *group, double roundoff);

/* The signed part of rstd's error that may be the same on all groups like this one, in any order of
 * summation. */
interval rstd_bias(const norm_group *group);

#endif
