#include "check/compare/running_difference.h"

#include <math.h>

#include "check/compare/bits.h"
#include "check/compare/distance.h"

/* The most that one element adds to the bias, so that a few that cancel do not drown the rest. */
enum { MAX_BIAS_ULP = 16 };

/* Bin 0 is for equal values, bin k for distances up to 2^(k-1), and the last bin for the rest. */
static int histogram_bin(double distance) {
    if (distance == 0) return 0;
    int bin = 1;
    while (bin < RMS_HISTOGRAM_BINS - 1 && distance > 1 << (bin - 1)) bin++;
    return bin;
}

bool add_to_difference(rms_difference *difference, double first, double second, rms_dtype dtype,
                       int64_t index) {
    const double signed_ulp = ulp_distance(first, second, dtype), ulp = fabs(signed_ulp);
    const double absolute = absolute_distance(first, second);
    const bool both_nan = isnan(first) && isnan(second);
    const bool is_unequal = bits_of_double(first) != bits_of_double(second) && !both_nan;
    /* -0 and +0 are 0 ulp apart, but such a pair is still worse than an equal one. */
    const bool is_worst = difference->count == 0 || ulp > difference->max_ulp ||
                          (is_unequal && difference->unequal == 0);

    difference->count++;
    if (is_unequal) difference->unequal++;
    difference->histogram[histogram_bin(ulp)]++;
    if (isfinite(ulp))
        difference->bias_ulp +=
            ulp < MAX_BIAS_ULP ? signed_ulp : copysign(MAX_BIAS_ULP, signed_ulp);
    if (absolute > difference->max_absolute) difference->max_absolute = absolute;
    if (is_worst) {
        difference->max_ulp = ulp;
        difference->worst_index = index;
        difference->worst_values[0] = first;
        difference->worst_values[1] = second;
    }
    return is_worst;
}

void finish_difference(rms_difference *difference) {
    if (difference->count > 0) difference->bias_ulp /= (double)difference->count;
}
