#include "check/explain/search/search.h"

#include "check/explain/causes/table.h"
#include "check/explain/evidence/rstd_estimate.h"
#include "check/explain/search/candidate.h"
#include "common/private_api.h"

/* A theory's cost says how complicated it is. It is the sum of its causes' costs, plus 1 for each
 * digit that was fitted. */
enum {
    CAUSE_COST = 10,         /* more than the nine digits that an f32 can have */
    HARMLESS_CAUSE_COST = 1, /* so that it wins over any fault that fits too */
    RIVAL_MARGIN = 3         /* a theory that costs up to this much more than the best is a rival */
};

enum {
    MOST_BESIDE_RARE = 3,     /* the most causes in a theory that has a rare one */
    ELEMENTS_PER_CHANGE = 32, /* on a smaller result, some combination would fit by accident */
    MOST_CANDIDATES = 128     /* more fit only where the data shows next to nothing */
};

/* The search stops when it has visited a budget of elements. That grows with the sample, up to
 * what takes about a second. */
enum { BASE_BUDGET = 1 << 23, BUDGET_PER_SAMPLED_ELEMENT = 512, LARGEST_BUDGET = 1 << 26 };

/* A theory cannot be the best one if its chance of fitting by accident is this or more. */
#define LARGEST_CHANCE 0.01

/* A candidate's scatter is the mean square of the relative differences between the engine's rstd
 * and its own. Any fitted number lowers that a little, so a gain below this ratio is ignored. */
#define WORTHWHILE_SCATTER_RATIO 1.1

typedef struct searcher {
    const explain_problem *problem;
    const row_sample *sample;
    const cause_table *causes;
    int64_t visited, budget;
    int changes; /* the number of causes in the theories that are being tried */
    int count;
    search_candidate candidates[MOST_CANDIDATES]; /* those that fit */
    proposal_list proposals[MOST_CHANGES];        /* a list for each level of enumerate_changes */
} searcher;

static bool is_subset(cause_set part, cause_set whole) { return (part & ~whole) == 0; }

static bool has_budget(const searcher *search) { return search->visited < search->budget; }

/* --- Collecting the candidates that fit --- */

/* Whether a candidate only adds causes or digits to an earlier one, and gains nothing by that. */
static bool adds_nothing_to(const search_candidate *later, const search_candidate *earlier) {
    const double half_a_rounding = later->roundoff / 2;
    return is_subset(earlier->hypothesis.causes, later->hypothesis.causes) &&
           earlier->hypothesis.cost <= later->hypothesis.cost && earlier->chance <= later->chance &&
           earlier->scatter <=
               WORTHWHILE_SCATTER_RATIO * later->scatter + half_a_rounding * half_a_rounding;
}

/* A common factor only describes what the option `factor` names. */
static bool only_restates(const searcher *search, const search_hypothesis *later,
                          const search_hypothesis *earlier) {
    return has_common_factor(&later->theory) &&
           earlier->theory.options.factor != search->problem->stated.options.factor &&
           __builtin_popcountll(earlier->causes) <= __builtin_popcountll(later->causes);
}

static void keep_if_it_fits(searcher *search, const search_hypothesis *hypothesis) {
    if (search->count == MOST_CANDIDATES) return;
    search_candidate *added = &search->candidates[search->count];
    added->hypothesis = *hypothesis;
    if (!try_candidate(search->problem, search->sample, added, &search->visited)) return;
    for (int i = 0; i < search->count; i++) {
        const search_candidate *earlier = &search->candidates[i];
        if (adds_nothing_to(added, earlier)) return;
        if (only_restates(search, hypothesis, &earlier->hypothesis)) return;
    }
    search->count++;
}

/* False if some group's elements disagree on rstd, so that no change of rstd can make them fit. */
static bool some_rstd_could_fit(searcher *search, const norm_theory *theory) {
    for (int point = 0; point < search->sample->point_count; point++) {
        norm_group group;
        if (!group_of_point(search->problem, theory, search->sample, point, &group)) continue;
        search->visited += GROUP_OVERHEAD + (centers_statistic(theory) ? width_of(&group) : 0);
        if (!group.is_linear_in_rstd) return true;
        if (!elements_agree_on_rstd(&group, &search->visited)) return false;
    }
    return true;
}

/* Causes that are alternatives to each other share a bit in a cause_set, which is this one. */
static int first_alternative(const cause_table *causes, int index) {
    while (index > 0 && causes->in_search_order[index].is_alternative) index--;
    return index;
}

/* `index` is that of the proposal's cause, in search order. */
static search_hypothesis with_proposal(const searcher *search, search_hypothesis base, int index,
                                       const theory_proposal *proposal) {
    const cause_entry *cause = &search->causes->in_search_order[index];
    const bool is_harmless = cause->kind == CAUSE_HARMLESS;

    search_hypothesis changed = base;
    changed.theory = proposal->theory;
    changed.causes |= (cause_set)1 << first_alternative(search->causes, index);
    changed.cost += (is_harmless ? HARMLESS_CAUSE_COST : CAUSE_COST) + proposal->fitted_digits;
    if (cause->changes_only_rstd) changed.statistic_digits += proposal->fitted_digits;
    if (!is_harmless) changed.blames_engine = true;
    if (cause->is_rare) changed.has_rare_cause = true;
    if (!cause->explains_zeros) changed.needs_nonzeros = true;
    return changed;
}

/* The index of the first cause that may be added after this one. */
static int next_compatible_cause(const cause_table *causes, int index) {
    int next = index + 1;
    while (next < causes->count && causes->in_search_order[next].is_alternative) next++;
    return next;
}

/* The causes that change only rstd are the last in the table, so `index - 1` exists for them. */
static bool is_first_to_change_only_rstd(const cause_table *causes, int index) {
    return causes->in_search_order[index].changes_only_rstd &&
           !causes->in_search_order[index - 1].changes_only_rstd;
}

/* Tries every theory that adds exactly `changes` causes to `base`, from index `first` on. */
static void enumerate_changes(searcher *search, const search_hypothesis *base, int first,
                              int changes) {
    const cause_table *causes = search->causes;
    for (int index = first; index < causes->count && has_budget(search); index++) {
        /* This quick test rules out most theories, along with all that could be added to them. */
        if (is_first_to_change_only_rstd(causes, index) &&
            !some_rstd_could_fit(search, &base->theory))
            return;
        /* With nothing left to add, the loop runs only to reach the test above. */
        if (changes == 0) continue;
        if (causes->in_search_order[index].is_rare &&
            (base->has_rare_cause || search->changes > MOST_BESIDE_RARE))
            continue;

        proposal_list *offered = &search->proposals[changes - 1];
        propose_cause(search->problem, search->sample, &causes->in_search_order[index],
                      &base->theory, offered);
        search->visited += offered->visited;
        for (int i = 0; i < offered->count; i++) {
            const search_hypothesis changed =
                with_proposal(search, *base, index, &offered->list[i]);
            enumerate_changes(search, &changed, next_compatible_cause(causes, index), changes - 1);
        }
    }
    if (changes == 0 && has_budget(search)) keep_if_it_fits(search, base);
}

/* --- Choosing among them --- */

static bool is_refuted(const searcher *search, const search_candidate *candidate) {
    for (int i = 0; i < search->count; i++)
        if (refutes(search->problem, search->sample, &search->candidates[i], candidate))
            return true;
    return false;
}

/* A candidate that may fit by accident counts as if it had one more cause. */
static int ranking_cost(const search_candidate *candidate) {
    return candidate->hypothesis.cost + (candidate->chance > 0 ? CAUSE_COST : 0);
}

/* The digits that say only that a factor is near 1, such as the "1.00" of 1.003. */
static int uninformative_digits(double factor) {
    const double zeros = -floor(log10(fabs(factor - 1)));
    return (int)greater(0, factor < 1 ? zeros - 1 : zeros);
}

/* If all rows have about one size, any error of scale can be matched by some eps, or by some length
 * of a dropped tail. So such a number counts as a cause only if a plain factor does not fit, or
 * needs many more digits to do so. */
static bool is_matched_by_a_factor(const searcher *search, const search_hypothesis *fitted) {
    if (fitted->statistic_digits == 0 || has_common_factor(&fitted->theory)) return false;
    for (int i = 0; i < search->count; i++) {
        const search_candidate *other = &search->candidates[i];
        const norm_theory *theory = &other->hypothesis.theory;
        const double factor =
            rstd_factor(theory) * option_factor(theory) / option_factor(&fitted->theory);
        if (factor == 1) continue;
        const int cost = other->hypothesis.cost - uninformative_digits(factor);
        if (cost < fitted->cost + RIVAL_MARGIN && !is_refuted(search, other)) return true;
    }
    return false;
}

static bool ranks_before(const search_candidate *a, const search_candidate *b) {
    if (ranking_cost(a) != ranking_cost(b)) return ranking_cost(a) < ranking_cost(b);
    return a->scatter < b->scatter;
}

/* NULL if no candidate can be trusted. */
static const search_candidate *best_candidate(const searcher *search) {
    const search_candidate *best = NULL;
    for (int i = 0; i < search->count; i++) {
        const search_candidate *next = &search->candidates[i];
        if (best && !ranks_before(next, best)) continue;
        if (next->chance < LARGEST_CHANCE && !is_refuted(search, next) &&
            !is_matched_by_a_factor(search, &next->hypothesis))
            best = next;
    }
    return best;
}

/* Rivals are listed cheapest first. One that only adds causes to a listed theory is left out. */
static void make_shortlist(const searcher *search, const search_candidate *best, shortlist *found) {
    cause_set listed[SHORTLIST_LENGTH] = {best->hypothesis.causes};
    *found = (shortlist){
        .count = 1, .theories = {best->hypothesis.theory}, .may_be_chance = best->chance > 0};
    for (int cost = 0; cost <= ranking_cost(best) + RIVAL_MARGIN; cost++) {
        for (int i = 0; i < search->count && found->count < SHORTLIST_LENGTH; i++) {
            const search_candidate *rival = &search->candidates[i];
            if (rival->hypothesis.cost != cost) continue;
            bool is_new = true;
            for (int k = 0; k < found->count; k++)
                if (is_subset(listed[k], rival->hypothesis.causes)) is_new = false;
            if (!is_new || is_refuted(search, rival)) continue;
            listed[found->count] = rival->hypothesis.causes;
            found->theories[found->count++] = rival->hypothesis.theory;
        }
    }
}

/* Whether a theory with this many causes could rival or refute the best one so far. */
static bool could_compete(int changes, const search_candidate *best) {
    const int changes_of_best = __builtin_popcountll(best->hypothesis.causes);
    return changes * CAUSE_COST <= ranking_cost(best) + RIVAL_MARGIN ||
           (changes <= changes_of_best + 1 && could_be_refuted(best));
}

rms_status search_theories(const explain_problem *problem, const row_sample *sample,
                           int most_changes, shortlist *found) {
    searcher *search = rms_allocate(1, sizeof *search);
    if (!search) return RMS_ERROR_MEMORY;
    const int64_t width = problem->shape.width;
    const int64_t budget = BASE_BUDGET + BUDGET_PER_SAMPLED_ELEMENT * (sample->row_count * width);
    search->problem = problem;
    search->sample = sample;
    search->causes = all_causes();
    search->budget = budget < LARGEST_BUDGET ? budget : LARGEST_BUDGET;

    const int64_t supported_changes = 1 + problem->shape.rows * width / ELEMENTS_PER_CHANGE;
    const search_hypothesis stated = {.theory = problem->stated};
    const search_candidate *best = NULL;
    for (int changes = 0; changes <= most_changes && changes <= supported_changes; changes++) {
        if (best && !could_compete(changes, best)) break;
        search->changes = changes;
        enumerate_changes(search, &stated, 0, changes);
        best = best_candidate(search);
    }
    found->count = 0;
    if (best) make_shortlist(search, best, found);
    rms_free(search);
    return RMS_OK;
}
