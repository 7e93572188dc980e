/* The result that a theory expects for a group, and how the engine's differs from it. These are for
 * results with rows, and for a group that has been through compute_rstd. */
#ifndef CHECK_EXPLAIN_FORMULA_EXPECTED_H
#define CHECK_EXPLAIN_FORMULA_EXPECTED_H

#include "check/compare/closeness.h"
#include "check/explain/formula/group.h"

/* The result before its last rounding. */
double expected_at(const norm_group *group, int64_t column);

/* The engine's distance from the expected result, in ulp of the result, or of its terms where those
 * cancel. */
double ulp_error_at(const norm_group *group, int64_t column);

/* These two compute the group with the given rstd in place of its own. The first counts the
 * engine's finite elements that differ at all from those that the theory rounds to. */
int64_t count_mismatches(norm_group group, double rstd);
void add_group_to_closeness(norm_group group, double rstd, closeness *sums);

#endif
