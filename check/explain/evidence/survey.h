/* A survey holds one theory against every element of a result, in one pass over the tensors. Only a
 * survey can pass a result or confirm a cause. The search, which sees a sample, merely suggests. */
#ifndef CHECK_EXPLAIN_EVIDENCE_SURVEY_H
#define CHECK_EXPLAIN_EVIDENCE_SURVEY_H

#include "check/compare/closeness.h"
#include "check/explain/evidence/damage.h"
#include "check/explain/formula/group.h"

typedef struct result_survey {
    result_damage damage;
    closeness closeness; /* of the result to the theory's */
    /* For a result of x's shape: those with the largest rstd and the smallest. */
    int64_t smallest_row, largest_row;
    interval sizes; /* the range of the groups' root mean squares, but for 0 */
    /* For dweight: an eps of 0 would change no element by more than its tolerance. */
    bool hides_eps;
    /* For a reduced result whose terms the theory rounds: the sum of its elements' distances from
     * the exact sums, and from those with autograd's roundings. */
    double error_beside_exact, error_beside_autograd;
    /* For y: the bias hides the norm, so that no group would show a material error in its rstd. */
    bool bias_hides_norm;
} result_survey;

/* For a group that has been through compute_rstd. */
static inline void add_size_of_group(result_survey *survey, const norm_group *group) {
    const double size = (double)sqrtl(group->sum_of_squares / width_of(group));
    if (size > 0) extend_to(&survey->sizes, size);
}

/* Whether a result with no wrong element could be wrong all the same, and if so, why. */
bool cannot_judge(const result_survey *survey);
doubt doubt_in_survey(const result_survey *survey, rms_role result);

/* Unless `map` is NULL, it gets each element's distance from the theory's. */
rms_status take_survey(const explain_problem *problem, const norm_theory *theory,
                       rms_error_map *map, result_survey *survey);

#endif
