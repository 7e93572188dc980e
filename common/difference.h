/* Combines the statistics of two comparisons into those of one that covers the elements of both. */
#ifndef COMMON_DIFFERENCE_H
#define COMMON_DIFFERENCE_H

#include <rmsnorm/check.h>

/* Whether `one` has a larger max_ulp than `other`. -0 and +0 are 0 ulp apart, so if the two are
 * level, a comparison that found unequal bits is worse than one that found none. */
static inline bool is_worse_difference(const rms_difference *one, const rms_difference *other) {
    if (one->count == 0 || other->count == 0) return one->count > 0;
    if (one->max_ulp != other->max_ulp) return one->max_ulp > other->max_ulp;
    return one->unequal > 0 && other->unequal == 0;
}

/* The worst element, with its index and its case, comes from `earlier` unless `later` has a worse
 * one. A zero-initialized rms_difference covers no elements, so a running total can start as one.
 */
static inline rms_difference merge_differences(const rms_difference *earlier,
                                               const rms_difference *later) {
    rms_difference merged = is_worse_difference(later, earlier) ? *later : *earlier;
    merged.count = earlier->count + later->count;
    merged.unequal = earlier->unequal + later->unequal;
    merged.max_absolute =
        later->max_absolute > earlier->max_absolute ? later->max_absolute : earlier->max_absolute;
    const double total_bias =
        earlier->bias_ulp * (double)earlier->count + later->bias_ulp * (double)later->count;
    merged.bias_ulp = merged.count > 0 ? total_bias / (double)merged.count : 0;
    for (int bin = 0; bin < RMS_HISTOGRAM_BINS; bin++)
        merged.histogram[bin] = earlier->histogram[bin] + later->histogram[bin];
    return merged;
}

#endif
