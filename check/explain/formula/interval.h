/* Closed intervals of real numbers. Most of ours hold magnitudes, which are not negative. */
#ifndef CHECK_EXPLAIN_FORMULA_INTERVAL_H
#define CHECK_EXPLAIN_FORMULA_INTERVAL_H

#include <math.h>
#include <stdbool.h>

/* It is empty unless low <= high, so also if an end is NaN. */
typedef struct interval {
    double low, high;
} interval;

#define ANY_MAGNITUDE ((interval){0, INFINITY})
#define NO_MAGNITUDE ((interval){INFINITY, 0})

/* Unlike fmin and fmax, each of these is one instruction. If either value is NaN, they give `a`. */
static inline double lesser(double a, double b) { return b < a ? b : a; }
static inline double greater(double a, double b) { return b > a ? b : a; }

static inline bool is_empty(interval range) { return !(range.low <= range.high); }

/* Whether an interval of magnitudes keeps away from both 0 and infinity. */
static inline bool is_bounded(interval range) { return range.low > 0 && range.high < INFINITY; }

static inline double midpoint(interval range) { return range.low / 2 + range.high / 2; }

static inline interval intersect(interval a, interval b) {
    return (interval){greater(a.low, b.low), lesser(a.high, b.high)};
}

static inline bool overlap(interval a, interval b) { return !is_empty(intersect(a, b)); }

/* The smallest interval that holds two others, which are not empty. */
static inline interval hull(interval a, interval b) {
    return (interval){lesser(a.low, b.low), greater(a.high, b.high)};
}

/* The distance between two intervals. It is 0 if they overlap, and infinite if one is empty. */
static inline double gap_between(interval a, interval b) {
    if (is_empty(a) || is_empty(b)) return INFINITY;
    return greater(0, greater(a.low - b.high, b.low - a.high));
}

static inline interval widen(interval range, double margin) {
    return (interval){range.low - margin, range.high + margin};
}

static inline interval negate(interval range) { return (interval){-range.high, -range.low}; }

/* Extends an interval to hold a value. Start from NO_MAGNITUDE. */
static inline void extend_to(interval *range, double value) {
    *range = (interval){lesser(range->low, value), greater(range->high, value)};
}

/* The values within a relative error of a magnitude. */
static inline interval around(double magnitude, double relative_error) {
    return (interval){magnitude * (1 - relative_error), magnitude * (1 + relative_error)};
}

/* Undoes a multiplication. Returns the magnitudes whose product with some number within `error` of
 * `factor` lies in `product`. `factor` is not negative, but such a number may be. */
static inline interval undo_product(interval product, double factor, double error) {
    const double lowest = factor - error, highest = factor + error;
    if (is_empty(product)) return NO_MAGNITUDE;
    if (product.high < 0)
        return lowest < 0 ? (interval){product.high / lowest, INFINITY} : NO_MAGNITUDE;
    return (interval){product.low > 0 ? product.low / highest : 0,
                      lowest > 0 ? product.high / lowest : INFINITY};
}

#endif
