/* Rounding and multiplying, run backwards: from a result to the values that could have given it. */
#ifndef CHECK_GRID_H
#define CHECK_GRID_H

#include <float.h>

#include "check/explain/explain.h"

/* Out of line, or the inner loops would hold it hundreds of times. */
__attribute__((noinline, const, unused)) static double round_slowly(double value, rms_dtype dtype) {
    return dtype == RMS_BF16 ? rms_round(value, RMS_BF16) : rms_round(value, dtype);
}

static inline double round_to(double value, rms_dtype dtype) {
    if (!dtype) return value;
    return dtype == RMS_F32 && fabs(value) <= FLT_MAX ? (float)value : round_slowly(value, dtype);
}

/* The relative error of one rounding. */
static inline double unit_of(rms_dtype dtype) {
    return dtype == RMS_F32    ? 0x1p-24
           : dtype == RMS_BF16 ? 0x1p-8
           : dtype == RMS_F16  ? 0x1p-11
                               : 0x1p-53;
}

static inline double least_normal(rms_dtype dtype) {
    return dtype == RMS_F16 ? 0x1p-14 : dtype == RMS_F64 ? DBL_MIN : FLT_MIN;
}

static inline double largest_of(rms_dtype dtype) {
    return 2 / least_normal(dtype) * (2 - 2 * unit_of(dtype));
}

/* The gap from a magnitude to the next value of the dtype. */
static inline double gap_above(double magnitude, rms_dtype dtype) {
    uint64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    bits &= infinity_bits(RMS_F64);
    memcpy(&magnitude, &bits, sizeof bits);
    return most(magnitude, least_normal(dtype)) * (2 * unit_of(dtype));
}

static inline double truncate_to(double value, rms_dtype dtype) {
    if (!dtype || !isfinite(value)) return value;
    const double gap = gap_above(value, dtype);
    return trunc(value / gap) * gap;
}

/* The reals that round to the values of a dtype from `low` to `high`, which are not negative. */
static inline range rounded_from(double low, double high, rms_dtype dtype, bool truncates) {
    const double above = gap_above(high, dtype), below = gap_above(low * (1 - 0x1p-53), dtype);
    if (low > DBL_MAX) return (range){largest_of(dtype), INFINITY};
    if (truncates) return (range){low > 0 ? low : -above, high + above};
    return (range){low - below / 2, high + above / 2};
}

/* The reals that round into a range of magnitudes. */
static inline range unround(range to, rms_dtype dtype, bool truncates) {
    if (!dtype || is_empty(to)) return to;
    const double first = gap_above(to.low, dtype), last = gap_above(to.high, dtype);
    const double low = ceil(to.low / first) * first;
    const double high = to.high > DBL_MAX ? to.high : floor(to.high / last) * last;
    return low <= high ? rounded_from(low, high, dtype, truncates) : NONE;
}

/* The same for a finite range of either sign, and rounding to nearest. */
static inline range unround_signed(range to, rms_dtype dtype) {
    const range positive = unround((range){most(to.low, 0), to.high}, dtype, false);
    const range negative = unround((range){most(-to.high, 0), -to.low}, dtype, false);
    if (is_empty(negative)) return positive;
    return (range){-negative.high, is_empty(positive) ? -negative.low : positive.high};
}

/* The magnitudes whose product with `factor`, give or take `error`, may lie in the range. */
static inline range divide(range product, double factor, double error) {
    const double smallest = factor - error;
    if (is_empty(product)) return NONE;
    if (product.high < 0) return smallest < 0 ? (range){product.high / smallest, INFINITY} : NONE;
    return (range){product.low > 0 ? product.low / (factor + error) : 0,
                   smallest > 0 ? product.high / smallest : INFINITY};
}

#endif
