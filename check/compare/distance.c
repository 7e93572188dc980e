#include "check/compare/distance.h"

#include <math.h>

#include "check/compare/bits.h"
#include "check/compare/precision.h"

enum { DOUBLE_FRACTION_BITS = 52 };
#define POSITIONS_PER_BINADE (INT64_C(1) << DOUBLE_FRACTION_BITS)

/* Places a magnitude on a scale on which the values of `dtype` are evenly spaced, and 0 is at 0.
 * Each binade takes the same length, and so does the whole range of the dtype's subnormals. Among
 * normal numbers, the bits of a double already are such a scale. */
static int64_t position_of(double magnitude, rms_dtype dtype) {
    if (dtype == RMS_F64) return (int64_t)bits_of_double(magnitude);
    const double least_normal = smallest_normal(dtype);
    if (magnitude < least_normal) return (int64_t)(magnitude / least_normal * POSITIONS_PER_BINADE);
    /* In every IEEE format, this is the first power of two that is too large. */
    const double overflow = 4 / least_normal;
    if (magnitude > overflow) magnitude = overflow;
    return POSITIONS_PER_BINADE +
           (int64_t)(bits_of_double(magnitude) - bits_of_double(least_normal));
}

double ulp_distance(double first, double second, rms_dtype dtype) {
    if (isnan(first) || isnan(second)) return isnan(first) && isnan(second) ? 0 : INFINITY;
    const int64_t of_first = position_of(fabs(first), dtype);
    const int64_t of_second = position_of(fabs(second), dtype);
    const double one_ulp = (double)(POSITIONS_PER_BINADE >> rms_fraction_bits(dtype));
    if (!signbit(first) == !signbit(second)) return (double)(of_first - of_second) / one_ulp;
    const double across_zero = ((double)of_first + (double)of_second) / one_ulp;
    return of_first >= of_second ? across_zero : -across_zero;
}

double absolute_distance(double first, double second) {
    if (first == second || (isnan(first) && isnan(second))) return 0;
    return isnan(first - second) ? INFINITY : fabs(first - second);
}

double scaled_distance(double first, double second, double least_ulp, rms_dtype dtype) {
    return fmin(fabs(ulp_distance(first, second, dtype)),
                absolute_distance(first, second) / least_ulp);
}
