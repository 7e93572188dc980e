#include "check/explain/causes/fits.h"

#include "check/explain/evidence/rstd_estimate.h"
#include "check/explain/evidence/undo.h"
#include "check/explain/formula/expected.h"
#include "check/explain/formula/rounding.h"
#include "check/explain/formula/statistic.h"
#include "check/explain/formula/sum_error.h"

/* --- An option that the result is linear in --- */

/* The sums of least squares for `actual = base + t * slope`, over one group. */
typedef struct normal_equations {
    double base_base, base_slope, slope_slope, base_actual, slope_actual;
} normal_equations;

/* The two groups have the option at its origin, and at 1 more. */
INNER_LOOP static normal_equations sum_normal_equations(const norm_group *at_origin,
                                                        const norm_group *one_further) {
    normal_equations sums = {0};
    for (int64_t i = at_origin->start; i < at_origin->end; i++) {
        if (!shows_product(at_origin, i)) continue;
        const double base = expected_product_at(at_origin, i);
        const double slope = expected_product_at(one_further, i) - base;
        const double actual = actual_product_at(at_origin, i), addend = addend_at(at_origin, i);
        /* Rounding errors are relative, so a large element must not count for more. */
        const double size = base * base + slope * slope + actual * actual + addend * addend;
        const double weight = slope != 0 ? 1 / size : 0;
        sums.base_base += weight * base * base;
        sums.base_slope += weight * base * slope;
        sums.slope_slope += weight * slope * slope;
        sums.base_actual += weight * base * actual;
        sums.slope_actual += weight * slope * actual;
    }
    return sums;
}

typedef struct fraction {
    double numerator, denominator;
} fraction;

/* A tiny or a huge value is nobody's convention, and would pass for a wrong statistic. */
static void offer_if_plausible(const proposal_request *request, double value) {
    const double smallest = 0.005, largest = 100;
    if (fabs(value) > smallest && fabs(value) < largest) offer_short_decimals(request, value);
}

/* This makes two estimates. The first lets each group have a factor of its own, so it holds even if
 * the engine's rstd is wrong too. But it fails where base and slope are proportional, as they are
 * for a constant weight. The second relies on the theory's rstd. */
void fit_linear_option(const proposal_request *request, double origin) {
    enum { MOST_VISITED = 1 << 15 }; /* enough for the few digits that such an option has */
    norm_theory at_origin = *request->base;
    at_origin.options.early_rounding = RMS_DTYPE_NONE; /* a rounding is not linear */
    norm_theory one_further = at_origin;
    set_option_value(&at_origin.options, request->cause->option, origin);
    set_option_value(&one_further.options, request->cause->option, origin + 1);

    fraction any_rstd = {0}, own_rstd = {0};
    norm_group group;
    int point = 0;
    while (request->proposals->visited < MOST_VISITED &&
           next_group(request, &at_origin, &point, &group)) {
        norm_group further = group_at(request->problem, &one_further, group.row, group.start);
        compute_rstd(&further);
        const normal_equations sums = sum_normal_equations(&group, &further);
        if (!isfinite(sums.base_actual + sums.slope_actual)) continue;
        any_rstd.numerator +=
            sums.base_base * sums.slope_actual - sums.base_slope * sums.base_actual;
        any_rstd.denominator +=
            sums.slope_slope * sums.base_actual - sums.base_slope * sums.slope_actual;
        own_rstd.numerator += sums.slope_actual - sums.base_slope;
        own_rstd.denominator += sums.slope_slope;
    }
    offer_if_plausible(request, origin + any_rstd.numerator / any_rstd.denominator);
    offer_if_plausible(request, origin + own_rstd.numerator / own_rstd.denominator);
}

/* --- A parameter of the statistic --- */

/* Returns the value of a parameter with which the theory would give this rstd for this group, or
 * NaN if the group does not show the parameter. */
typedef double (*rstd_solver)(const norm_group *group, double rstd);

static double solve_for_eps(const norm_group *group, double rstd) {
    const long double mean_square = group->sum_of_squares / group->divisor;
    if (clamps_statistic(group->theory)) {
        const double error = rstd_worst_case(group, group->roundoff);
        if (!(1 / rstd > sqrtl(mean_square) * (1 + error))) return NAN;
        return group->theory->eps_is_floor ? 1 / (rstd * rstd) : 1 / rstd;
    }
    if (group->theory->eps_outside_root) return (double)(1 / rstd - sqrtl(mean_square));
    const double added = (double)(stage_from_rstd(group, STAGE_RADICAND, rstd) - mean_square);
    if (!group->theory->eps_scales_with_largest) return added;
    return group->largest_square > 0 ? added / group->largest_square : NAN;
}

/* This gives the divisor's reciprocal, since the mean square is linear in that. */
static double solve_for_share_of_sum(const norm_group *group, double rstd) {
    if (group->sum_of_squares == 0 || group->is_clamped) return NAN;
    return (double)(stage_from_rstd(group, STAGE_MEAN_SQUARE, rstd) / group->sum_of_squares);
}

static double solve_for_common_factor(const norm_group *group, double rstd) {
    return rstd / group->rstd * rstd_factor(group->theory);
}

/* The values of the parameter that give an rstd in this interval, within a relative error. */
static interval solve_interval(rstd_solver solve, const norm_group *group, interval rstd,
                               double error) {
    const double one_end = solve(group, rstd.low * (1 - error));
    const double other_end = solve(group, rstd.high * (1 + error));
    if (isnan(other_end)) return NO_MAGNITUDE;
    return (interval){lesser(one_end, other_end), greater(one_end, other_end)};
}

/* Each group gives an interval for the parameter. This returns a mean of those, in which the
 * narrow ones count for more, or NaN if no value suits all groups. Only a rough estimate accepts a
 * group whose elements disagree on rstd. */
static double estimate_parameter(const proposal_request *request, const norm_theory *theory,
                                 rstd_solver solve, bool is_rough) {
    /* A gradient's interval rests on the current guess of rstd, so it rules out little. */
    const double gradient_error = 0.5;
    long double weighted_sum = 0, weights = 0;
    interval suits_all = {-INFINITY, INFINITY};
    norm_group group;
    for (int point = 0; next_group(request, theory, &point, &group);) {
        interval rstd = agreed_rstd(&group);
        const bool elements_agree = !is_empty(rstd);
        if (!elements_agree && !is_rough) return NAN;
        if (!elements_agree)
            rstd = around(least_squares_rstd(&group), unit_roundoff(group.dtypes.output));
        if (!is_bounded(rstd)) continue;

        const interval likely =
            solve_interval(solve, &group, rstd, rstd_noise(&group, group.roundoff));
        if (is_empty(likely)) continue;
        const long double width = likely.high - likely.low;
        weighted_sum += solve(&group, midpoint(rstd)) / (width * width);
        weights += 1 / (width * width);
        if (!elements_agree) continue;

        const double error =
            group.is_linear_in_rstd ? rstd_worst_case(&group, group.roundoff) : gradient_error;
        const interval suits_group = solve_interval(solve, &group, rstd, error);
        if (!is_empty(suits_group)) suits_all = intersect(suits_all, suits_group);
        if (is_empty(suits_all)) return NAN;
    }
    /* Where rounding hides much, the mean may be a value that some group rules out. */
    const double mean = (double)(weighted_sum / weights);
    return mean < suits_all.low || mean > suits_all.high ? midpoint(suits_all) : mean;
}

/* A gradient has rstd inside its multiplier too, so there each estimate only improves on the one
 * before. */
static int iterations_of_fit(const proposal_request *request) {
    enum { GRADIENT_ITERATIONS = 4 };
    return judges_gradient(request->problem) ? GRADIENT_ITERATIONS : 1;
}

/* `parameter` is a field of `guess`, and cannot be negative. */
static void fit_parameter(const proposal_request *request, const norm_theory *guess,
                          double *parameter, rstd_solver solve) {
    const int iterations = iterations_of_fit(request);
    for (int i = 1; i <= iterations && !isnan(*parameter); i++) {
        const double estimate = estimate_parameter(request, guess, solve, i < iterations);
        const bool stays_at_zero = estimate < 0 && *parameter == 0;
        *parameter = estimate < 0 ? 0 : estimate;
        if (stays_at_zero) break;
    }
    offer_short_decimals(request, *parameter);
}

void fit_eps(const proposal_request *request) {
    norm_theory guess = *request->base;
    fit_parameter(request, &guess, &guess.options.eps, solve_for_eps);
}

void fit_common_factor(const proposal_request *request) {
    norm_theory guess = *request->base;
    fit_parameter(request, &guess, &guess.common_factor, solve_for_common_factor);
}

static void offer_divisor(const proposal_request *request, int64_t divisor, int fitted_digits) {
    /* The right divisor, n - 1 and the 1 of an L2 statistic have other entries. */
    const int64_t width = group_width_of(request->problem, request->base);
    if (divisor == width || divisor == width - 1 || divisor <= 1) return;
    norm_theory changed = *request->base;
    changed.divisor = divisor;
    offer_theory(request, &changed, fitted_digits);
}

void fit_divisor(const proposal_request *request) {
    /* Where eps does not show, nearly any factor equals some divisor. So one that is not a padded
     * width counts as the longest of numbers, and is named only if no factor fits. */
    enum { LARGEST_PADDING = 1 << 20, DIGITS_OF_PADDING = 1, DIGITS_OF_ANY_DIVISOR = 9 };
    norm_theory guess = *request->base;
    const int iterations = iterations_of_fit(request);
    for (int i = 1; i <= iterations; i++) {
        const double divisor =
            1 / estimate_parameter(request, &guess, solve_for_share_of_sum, i < iterations);
        if (!(divisor > 1 && divisor < INT32_MAX)) return;
        guess.divisor = llround(divisor);
    }

    const int64_t width = group_width_of(request->problem, &guess);
    for (int64_t multiple = 2; multiple <= LARGEST_PADDING && multiple < 8 * width; multiple *= 2) {
        const int64_t padded = (width + multiple - 1) / multiple * multiple;
        if (fabs((double)padded / (double)guess.divisor - 1) < MATERIAL_ERROR)
            offer_divisor(request, padded, DIGITS_OF_PADDING);
    }
    offer_divisor(request, guess.divisor, DIGITS_OF_ANY_DIVISOR);
}

/* --- The factor --- */

/* A factor that is nearer to the theory's than this is nobody's convention, and would pass for a
 * wrong statistic. The same margin tells whether rough estimates of a factor agree. */
#define FACTOR_MARGIN 0.01

static bool is_near_factor(double factor, double other) {
    return fabs(factor / other - 1) < FACTOR_MARGIN;
}

/* The factor that comes closest to giving a group's result. */
static double least_squares_factor(const norm_group *group) {
    return option_factor(group->theory) * least_squares_rstd(group) / group->rstd;
}

/* A quick test that rules out most theories: whatever the factor is, the elements of y must agree
 * on an rstd, to within the roundings of 16 bits that a fit leaves out. */
static bool some_factor_could_fit(const proposal_request *request, const norm_theory *theory) {
    norm_group group;
    (void)group_of_point(request->problem, theory, request->sample, 0, &group);
    group.roundoff = unit_roundoff(RMS_BF16);
    return !group.is_linear_in_rstd || elements_agree_on_rstd(&group, &request->proposals->visited);
}

/* Sets the theory's factor from the sample's first group. Returns whether that makes a difference,
 * and brings the theory close to that group. */
static bool guess_factor(const proposal_request *request, norm_theory *guess) {
    /* In a gradient through SiLU, the slope itself depends on the factor. So the estimate is
     * refined several times. */
    enum { SLOPE_ITERATIONS = 8 };
    const bool takes_slope = judges_gradient(request->problem) && guess->options.activation;
    norm_group group;
    for (int left = takes_slope ? SLOPE_ITERATIONS : 1;; left--) {
        if (!next_group(request, guess, &(int){0}, &group)) return false;
        if (left == 0) break;
        const double factor = least_squares_factor(&group);
        const bool is_valid = fabs(factor) >= FLT_MIN && fabs(factor) <= FLT_MAX;
        if (!is_valid || is_near_factor(factor, option_factor(request->base))) return false;
        guess->options.factor = factor;
    }
    closeness sums = {0};
    add_group_to_closeness(group, group.rstd, &sums);
    finish_row(&sums);
    return !is_inconclusive(&sums);
}

/* With an early rounding, the factor multiplies a rounded x_hat. Undoing y's steps as if the factor
 * were 1 or -1 gives each such product, and so an interval for the factor. Returns the middle of
 * what all elements allow, or NaN. */
static double solve_for_rounded_factor(const proposal_request *request, double sign) {
    norm_theory theory = *request->base;
    theory.options.factor = sign;
    const rms_dtype early = theory.options.early_rounding;
    interval factor = ANY_MAGNITUDE;
    norm_group group;
    for (int point = 0; !is_empty(factor) && next_group(request, &theory, &point, &group);) {
        const interval rstd = around(group.rstd, rstd_worst_case(&group, group.roundoff));
        for (int64_t i = group.start; i < group.end; i++) {
            const double x = fabs(numerator_at(&group, i).value);
            const interval shown = possible_rstd_at(&group, i, ANY_MAGNITUDE);
            factor = intersect(factor, (interval){x * shown.low / round_to(x * rstd.high, early),
                                                  x * shown.high / round_to(x * rstd.low, early)});
        }
    }
    return is_empty(factor) ? NAN : sign * midpoint(factor);
}

void fit_factor(const proposal_request *request) {
    enum { MOST_VISITED = 1 << 17 };
    norm_theory guess = *request->base;
    const bool rounds_y_early = !judges_gradient(request->problem) && guess.options.early_rounding;
    if (rounds_y_early) guess.options.early_rounding = RMS_DTYPE_NONE; /* it is not linear */
    if (!some_factor_could_fit(request, &guess) || !guess_factor(request, &guess)) return;

    double sum = 0, previous_rstd = 0;
    int groups = 0, point = 0;
    norm_group group;
    while ((groups < FEWEST_GROUPS || request->proposals->visited < MOST_VISITED) &&
           next_group(request, &guess, &point, &group)) {
        const double factor = least_squares_factor(&group);
        if (isnan(factor) || group.rstd == previous_rstd) continue;
        if (!is_near_factor(factor, guess.options.factor)) return;
        previous_rstd = group.rstd;
        sum += factor;
        groups++;
    }
    const double root_of_width = sqrt((double)group_width_of(request->problem, &guess));
    if (is_near_factor(guess.options.factor, root_of_width))
        OFFER(request, options.factor, root_of_width);
    if (groups < FEWEST_GROUPS) return;

    /* Where the elements agree, their intervals are more precise than least squares. */
    const double rough = guess.options.factor = sum / groups;
    const double precise =
        rounds_y_early
            ? solve_for_rounded_factor(request, copysign(1, rough))
            : rough * estimate_parameter(request, &guess, solve_for_common_factor, false);
    offer_short_decimals(request, isfinite(precise) ? precise : rough);
}

/* --- Tails --- */

/* The shortest tail, of at least `shortest` columns, without which the group has one of these
 * values of rstd. Returns the group's width if there is none. */
static int64_t shortest_unsummed_tail(const norm_group *group, interval rstd, int64_t shortest,
                                      enum tail_divisor divisor) {
    const double noise = rstd_noise(group, group->roundoff);
    const long double lowest = stage_from_rstd(group, STAGE_MEAN_SQUARE, rstd.high * (1 + noise));
    const long double highest = stage_from_rstd(group, STAGE_MEAN_SQUARE, rstd.low * (1 - noise));
    long double sum = group->sum_of_squares;
    int64_t tail = 1;
    for (; tail < width_of(group); tail++) {
        sum -= group->squares[group->end - tail];
        const double count =
            divisor == DIVIDES_BY_SUMMED_COLUMNS ? group->divisor - (double)tail : group->divisor;
        if (tail >= shortest && sum >= lowest * count && sum <= highest * count) break;
    }
    return tail;
}

/* Offers the shortest tail that suits every group. */
static void fit_unsummed_tail_with(const proposal_request *request, enum tail_divisor divisor) {
    enum {
        /* Whenever one group needs a longer tail, all are tried again. These limit that work. */
        MOST_VISITED = 1 << 19,
        MOST_VISITED_PER_COLUMN = 256,
        LONGEST_LIKELY_TAIL = 16 /* what a vector loop leaves over. It counts as one digit */
    };
    const int64_t width = group_width_of(request->problem, request->base);
    const int64_t most_visited = MOST_VISITED + MOST_VISITED_PER_COLUMN * width;
    int64_t tail = 1;
    norm_group group;
    int point = 0;
    while (tail < width && request->proposals->visited < most_visited &&
           next_group(request, request->base, &point, &group)) {
        const interval rstd = agreed_rstd(&group);
        if (is_empty(rstd)) return;
        const int64_t needed = shortest_unsummed_tail(&group, rstd, tail, divisor);
        if (needed > tail) point = 0;
        tail = needed;
    }
    if (tail >= width) return;

    norm_theory changed = *request->base;
    changed.unsummed_tail = (unsummed_tail){.columns = (int32_t)tail, .divisor = divisor};
    offer_theory(request, &changed, tail > LONGEST_LIKELY_TAIL ? 1 + (int)log10((double)tail) : 1);
}

void fit_unsummed_tail(const proposal_request *request) {
    fit_unsummed_tail_with(request, DIVIDES_BY_ALL_COLUMNS);
    if (request->base->options.statistic == RMS_STATISTIC_RMS)
        fit_unsummed_tail_with(request, DIVIDES_BY_SUMMED_COLUMNS);
}

void fit_unwritten_tail(const proposal_request *request) {
    enum { ENOUGH_ELEMENTS = 64 }; /* in tails, to be sure of their length */
    const row_sample *sample = request->sample;
    int64_t longest = 0, elements = 0;
    for (int point = 0; point < sample->point_count && elements < ENOUGH_ELEMENTS; point++) {
        norm_group group;
        if (!group_of_point(request->problem, request->base, sample, point, &group)) continue;
        if (!group.is_linear_in_rstd) return;
        const int64_t tail = disagreeing_tail(&group, &request->proposals->visited);
        if (tail == 0) return;
        if (tail > longest) longest = tail;
        elements += tail;
    }
    /* One wrong element is not a pattern. */
    if (elements > 1) OFFER(request, unwritten_columns, longest);
}
