/* Rounding to a dtype, and its reverse: from a rounded value to all the reals that could have given
 * it. Rounding to RMS_DTYPE_NONE changes nothing, so an optional rounding needs no branch. */
#ifndef CHECK_EXPLAIN_FORMULA_ROUNDING_H
#define CHECK_EXPLAIN_FORMULA_ROUNDING_H

#include <float.h>
#include <rmsnorm/scalar.h>

#include "check/compare/precision.h"
#include "check/explain/formula/interval.h"

/* --- Rounding --- */

/* This is kept out of line, or the inner loops would hold hundreds of copies of it. bf16 is the
 * commonest dtype here, and gets a copy in which the dtype is a constant. */
__attribute__((noinline, const, unused)) static double round_in_software(double value,
                                                                         rms_dtype dtype) {
    return dtype == RMS_BF16 ? rms_round(value, RMS_BF16) : rms_round(value, dtype);
}

static inline double round_to(double value, rms_dtype dtype) {
    if (dtype == RMS_DTYPE_NONE) return value;
    if (dtype == RMS_F32 && fabs(value) <= FLT_MAX) return (float)value;
    return round_in_software(value, dtype);
}

static inline double round_toward_zero(double value, rms_dtype dtype) {
    if (dtype == RMS_DTYPE_NONE || !isfinite(value)) return value;
    const double ulp = ulp_at(value, dtype);
    return trunc(value / ulp) * ulp;
}

/* --- Undoing a rounding --- */

/* The reals that round to a value from `low` to `high`. Those two are values of the dtype, and are
 * not negative. If `low` is 0, the result reaches below it. */
static inline interval reals_rounding_to(double low, double high, rms_dtype dtype, bool truncates) {
    /* If `low` is a power of two, the gap below it is half of the one above. */
    const double just_below_low = low * (1 - DBL_EPSILON / 2);
    const double gap_below = ulp_at(just_below_low, dtype), gap_above = ulp_at(high, dtype);
    if (low > DBL_MAX) return (interval){largest_finite(dtype), INFINITY};
    if (truncates) return (interval){low > 0 ? low : -gap_above, high + gap_above};
    return (interval){low - gap_below / 2, high + gap_above / 2};
}

/* The reals whose rounded value lies in an interval of magnitudes. */
static inline interval undo_rounding(interval rounded, rms_dtype dtype, bool truncates) {
    if (dtype == RMS_DTYPE_NONE || is_empty(rounded)) return rounded;
    const double low_ulp = ulp_at(rounded.low, dtype), high_ulp = ulp_at(rounded.high, dtype);
    const double first = ceil(rounded.low / low_ulp) * low_ulp;
    const double last =
        rounded.high > DBL_MAX ? rounded.high : floor(rounded.high / high_ulp) * high_ulp;
    return first <= last ? reals_rounding_to(first, last, dtype, truncates) : NO_MAGNITUDE;
}

/* The same for an interval of either sign. */
static inline interval undo_signed_rounding(interval rounded, rms_dtype dtype, bool truncates) {
    if (dtype == RMS_DTYPE_NONE) return rounded;
    const interval above_zero = {greater(rounded.low, 0), rounded.high};
    const interval below_zero = {greater(-rounded.high, 0), -rounded.low};
    const interval positive = undo_rounding(above_zero, dtype, truncates);
    const interval negative = undo_rounding(below_zero, dtype, truncates);
    if (is_empty(negative)) return positive;
    if (is_empty(positive)) return negate(negative);
    return (interval){-negative.high, positive.high};
}

#endif
