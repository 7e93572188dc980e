/* Gathers the statistics of an rms_difference, one pair of elements at a time.
 *
 * Start from a difference of zeros, add every pair, and then finish it once. Until it is finished,
 * its bias_ulp holds a sum and not a mean. */
#ifndef CHECK_COMPARE_RUNNING_DIFFERENCE_H
#define CHECK_COMPARE_RUNNING_DIFFERENCE_H

#include <rmsnorm/check.h>

/* Adds the pair of elements at row-major `index`, and returns whether it is the worst so far. */
bool add_to_difference(rms_difference *difference, double first, double second, rms_dtype dtype,
                       int64_t index);

void finish_difference(rms_difference *difference);

#endif
