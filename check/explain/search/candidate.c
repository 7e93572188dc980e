#include "check/explain/search/candidate.h"

#include "check/explain/evidence/rstd_estimate.h"
#include "check/explain/formula/expected.h"
#include "check/explain/formula/rounding.h"
#include "check/explain/formula/statistic.h"
#include "check/explain/formula/sum_error.h"

/* A cause may give other bits for this fraction of a 16-bit result. That leaves room for values
 * near a tie, which round either way. */
#define MOST_MISMATCHES 0.05

/* An accident that is less likely than this is not worth a warning. */
#define NEGLIGIBLE_CHANCE 1e-6

/* To refute a candidate, another must have this many times less scatter, and be more likely by a
 * factor of e to this power. The first keeps many rows from making a slight gain look certain. */
#define REFUTING_SCATTER_RATIO 3
#define REFUTING_LOG_LIKELIHOOD 10

/* --- Trying a candidate --- */

/* Sums over the sample's groups. Equal rows repeat one rounding error and are no further evidence,
 * so the arrays and the sums hold only groups with distinct values of rstd. */
typedef struct sample_tally {
    int groups;
    double rstd[MOST_POINTS];
    double squared_deviations, fourth_powers, squared_uncertainties;

    /* For a statistic in 16 bits: its distinct values, and the chance that all fit by accident. */
    int narrow_values;
    double narrow_rstd[MOST_POINTS];
    double chance;
} sample_tally;

static bool is_new_rstd(const sample_tally *tally, const norm_group *group) {
    enum { ROUNDINGS = 4 }; /* values closer than this come from the same row, in effect */
    for (int i = 0; i < tally->groups; i++)
        if (fabs(tally->rstd[i] - group->rstd) <= ROUNDINGS * group->roundoff * group->rstd)
            return false;
    return true;
}

static void add_to_tally(sample_tally *tally, const norm_group *group,
                         const rstd_estimate *estimate) {
    tally->rstd[tally->groups++] = group->rstd;
    tally->squared_deviations += pow(estimate->deviation, 2);
    tally->fourth_powers += pow(estimate->deviation, 4);
    tally->squared_uncertainties += pow(estimate->rounding_uncertainty, 2);

    if (!(estimate->narrow_rstd > 0)) return;
    for (int i = 0; i < tally->narrow_values; i++)
        if (tally->narrow_rstd[i] == estimate->narrow_rstd) return;
    tally->narrow_rstd[tally->narrow_values++] = estimate->narrow_rstd;
    tally->chance *= estimate->chance;
}

/* One value of 16 bits, for rows that are more than two ulp apart, is no statistic at all. */
static bool is_constant_statistic(const sample_tally *tally, rms_dtype dtype) {
    if (tally->narrow_values != 1) return false;
    interval range = NO_MAGNITUDE;
    for (int i = 0; i < tally->groups; i++) extend_to(&range, tally->rstd[i]);
    const double ulp = 2 * unit_roundoff(dtype);
    return range.high > range.low * (1 + 2 * ulp);
}

/* A fit says only that each element is among the values that a theory allows, and in 16 bits that
 * may be two values. So a cause must also give the very bits of such a result. A gradient with an
 * early rounding is exempt, since it has roundings that no theory spells out. */
static bool must_give_the_bits(const search_hypothesis *hypothesis, const norm_group *group) {
    return hypothesis->blames_engine && has_16_bits(group->dtypes.output) &&
           (group->result == RMS_Y || !group->early_rounding);
}

static double engine_rstd(const norm_group *group, const rstd_estimate *estimate) {
    if (estimate->narrow_rstd > 0) return estimate->narrow_rstd;
    return group->rstd * (1 + estimate->deviation);
}

bool try_candidate(const explain_problem *problem, const row_sample *sample,
                   search_candidate *candidate, int64_t *visited) {
    enum { LINEAR_PASSES = 2, GRADIENT_PASSES = 4 }; /* over a group, to compute and check it */
    const search_hypothesis *hypothesis = &candidate->hypothesis;
    sample_tally tally = {.chance = 1};
    int64_t compared = 0, mismatches = 0;
    int clamped_groups = 0;
    for (int point = 0; point < sample->point_count; point++) {
        candidate->deviations[point] = 0;
        norm_group group;
        if (!group_of_point(problem, &hypothesis->theory, sample, point, &group)) continue;
        compute_rstd(&group);
        const rstd_estimate estimate = estimate_rstd(&group, NULL);
        const int passes = group.is_linear_in_rstd ? LINEAR_PASSES : GRADIENT_PASSES;
        *visited += passes * cost_of_pass(&group) + GROUP_OVERHEAD;
        if (!estimate.fits) return false;

        if (must_give_the_bits(hypothesis, &group)) {
            mismatches += count_mismatches(group, engine_rstd(&group, &estimate));
            compared += width_of(&group);
        }
        if (group.is_clamped && group.sum_of_squares > 0) clamped_groups++;
        candidate->roundoff = group.roundoff;
        if (!is_bounded(estimate.possible) || !is_new_rstd(&tally, &group)) continue;
        candidate->deviations[point] = estimate.deviation;
        add_to_tally(&tally, &group, &estimate);
    }
    const rms_dtype narrow = hypothesis->theory.narrow_statistic.dtype;
    if ((double)mismatches > MOST_MISMATCHES * (double)compared) return false;
    if (is_constant_statistic(&tally, narrow)) return false;
    /* To name max(mean square, eps), some group other than zeros must be below that floor, or a
     * tiny eps would explain as much. A fitted floor can match any single group, so it needs two.
     */
    const int fewest_clamped = hypothesis->statistic_digits > 0 ? 2 : 1;
    if (hypothesis->theory.eps_is_floor && clamped_groups < fewest_clamped) return false;
    if (tally.groups == 0 && hypothesis->needs_nonzeros) return false;

    const double squares = tally.squared_deviations;
    candidate->scatter = squares / greater(tally.groups, 1);
    candidate->rounding_uncertainty = tally.squared_uncertainties / greater(tally.groups, 1);
    /* These are the degrees of freedom of a sum of squares, as estimated from its own terms. */
    candidate->effective_groups = lesser(tally.groups, 2 * squares * squares / tally.fourth_powers);
    candidate->chance = narrow && tally.chance > NEGLIGIBLE_CHANCE ? tally.chance : 0;
    return true;
}

/* --- Comparing two candidates --- */

/* Whether a fit with this scatter and roundoff would be far better than the candidate's. */
static bool would_be_far_better(double scatter, double roundoff,
                                const search_candidate *candidate) {
    /* A right root may lean one way on all rows. The stated theory is granted two roundings for
     * that, and any other theory one. */
    const double lean = candidate->hypothesis.causes ? 1 : 2;
    const double own = candidate->scatter + pow(lean * candidate->roundoff, 2);
    const double other = scatter + pow(lean * roundoff, 2);
    /* This takes the deviations to be normal, with what rounding hides added to their variance. */
    const double hidden = candidate->rounding_uncertainty;
    const double log_likelihood_ratio =
        (candidate->effective_groups - 1) / 2 * log((own + hidden) / (other + hidden));
    return own > REFUTING_SCATTER_RATIO * other && log_likelihood_ratio > REFUTING_LOG_LIKELIHOOD;
}

/* Whether a right order of summation could move the groups of `worse` at least half of the way to
 * those of `better`. Then the better fit may be no more than an imitation of that order. */
static bool summation_could_explain(const explain_problem *problem, const row_sample *sample,
                                    const search_candidate *better, const search_candidate *worse) {
    double needed = 0, within_reach = 0;
    for (int point = 0; point < sample->point_count; point++) {
        const double shift = worse->deviations[point] - better->deviations[point];
        norm_group group;
        if (shift == 0 ||
            !group_of_point(problem, &worse->hypothesis.theory, sample, point, &group))
            continue;
        compute_rstd(&group);
        const interval bias = rstd_bias(&group);
        needed += shift * shift;
        within_reach += shift * (shift > 0 ? bias.high : bias.low);
    }
    return within_reach > needed / 2;
}

bool refutes(const explain_problem *problem, const row_sample *sample,
             const search_candidate *better, const search_candidate *worse) {
    return better->chance == 0 && would_be_far_better(better->scatter, better->roundoff, worse) &&
           !summation_could_explain(problem, sample, better, worse);
}

bool could_be_refuted(const search_candidate *candidate) {
    return would_be_far_better(0, candidate->roundoff, candidate);
}

bool fits_as_well(const explain_problem *problem, const row_sample *sample,
                  const norm_theory *first, const norm_theory *other) {
    search_candidate a = {.hypothesis.theory = *first}, b = {.hypothesis.theory = *other};
    int64_t visited = 0;
    return try_candidate(problem, sample, &a, &visited) &&
           try_candidate(problem, sample, &b, &visited) && !refutes(problem, sample, &a, &b);
}
