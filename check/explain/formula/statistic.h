/* The part of the formula that takes a whole group: its rstd, and for a gradient the mean of
 * g * x_hat. Both are computed as the theory says, and with more precision than the engine has. */
#ifndef CHECK_EXPLAIN_FORMULA_STATISTIC_H
#define CHECK_EXPLAIN_FORMULA_STATISTIC_H

#include "check/explain/formula/group.h"

/* The group that holds a column of a row. It borrows the theory and the row. */
norm_group group_at(const explain_problem *problem, const norm_theory *theory, const call_row *row,
                    int64_t column);

void compute_rstd(norm_group *group);

/* These convert between rstd and the value at an earlier stage, from the sum of squares on. The
 * group must have been through compute_rstd. The second ignores a clamp and
 * other exponents, which cannot be undone. */
double rstd_from_stage(const norm_group *group, rstd_stage from, long double value);
long double stage_from_rstd(const norm_group *group, rstd_stage wanted, double rstd);

#endif
