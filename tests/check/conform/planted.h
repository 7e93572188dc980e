/* The backend "planted" computes the L2 statistics, the epilogue, the exact sum, modulation and
 * channels-first operands plainly: in f32, with sums in order and the C library's exponential. A
 * test can plant one fault in it.
 *
 * It refuses calls that have none of those features, and large ones, so that a run is quick. */
#ifndef TESTS_CHECK_CONFORM_PLANTED_H
#define TESTS_CHECK_CONFORM_PLANTED_H

#include <rmsnorm/rmsnorm.h>

typedef enum planted_fault {
    NOTHING_WRONG,
    DECLARED_FLUSHING, /* This is no fault either: it flushes subnormals, and says so. */

    BIAS_BEFORE_WEIGHT,
    NO_BIAS_ROUNDING,
    FACTOR_IN_DBIAS,
    MEAN_IN_L2_BACKWARD,
    CLAMPED_ROWS_PROJECTED,
    HALFWAY_AT_THE_CLAMP,
    NO_FACTOR_IN_BACKWARD,
    NO_FACTOR_ROUNDING,
    SIGMOID_FOR_SLOPE,
    SLOPE_WITHOUT_BIAS,
    NO_ACTIVATION_ROUNDING,
    IGNORED_ELEMENT_STRIDE,
    FIRST_SAMPLES_WEIGHT,
    SUMS_RUN_ON,
    ROUNDED_SUM_NORMALIZED,
} planted_fault;

/* Opens the backend with this fault. Only one such device may be open at a time. */
rms_device *open_planted(planted_fault planted);

#endif
