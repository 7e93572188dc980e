/* How far apart two values are. Two NaNs are equal, and a NaN is infinitely far from a number. */
#ifndef CHECK_COMPARE_DISTANCE_H
#define CHECK_COMPARE_DISTANCE_H

#include <rmsnorm/types.h>

/* Counts the steps of `dtype` between two values, which need not be values of that dtype. The
 * result is positive if the first is farther from zero. Infinity is one step past the largest
 * number. */
double ulp_distance(double first, double second, rms_dtype dtype);

double absolute_distance(double first, double second);

/* The magnitude of ulp_distance, but with no ulp counted as smaller than `least_ulp`. */
double scaled_distance(double first, double second, double least_ulp, rms_dtype dtype);

#endif
