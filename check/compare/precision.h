/* The precision and the range of each dtype. RMS_DTYPE_NONE has those of a double. */
#ifndef CHECK_COMPARE_PRECISION_H
#define CHECK_COMPARE_PRECISION_H

#include <float.h>

#include "check/compare/bits.h"

static inline bool has_16_bits(rms_dtype dtype) { return rms_dtype_size(dtype) == 2; }
static inline bool is_wider_than_16_bits(rms_dtype dtype) { return rms_dtype_size(dtype) > 2; }

/* The largest relative error of one rounding to nearest. */
static inline double unit_roundoff(rms_dtype dtype) {
    switch (dtype) {
    case RMS_F32: return 0x1p-24;
    case RMS_BF16: return 0x1p-8;
    case RMS_F16: return 0x1p-11;
    case RMS_F64:
    case RMS_DTYPE_NONE: break;
    }
    return 0x1p-53;
}

static inline double smallest_normal(rms_dtype dtype) {
    switch (dtype) {
    case RMS_F32:
    case RMS_BF16: return FLT_MIN;
    case RMS_F16: return 0x1p-14;
    case RMS_F64:
    case RMS_DTYPE_NONE: break;
    }
    return DBL_MIN;
}

static inline double largest_finite(rms_dtype dtype) {
    const double largest_power_of_two = 2 / smallest_normal(dtype);
    return largest_power_of_two * (2 - 2 * unit_roundoff(dtype));
}

/* The gap between the dtype's values just above the magnitude of `value`. */
static inline double ulp_at(double value, rms_dtype dtype) {
    const double power_of_two = double_of_bits(bits_of_double(value) & infinity_bits(RMS_F64));
    const double smallest = smallest_normal(dtype);
    return (power_of_two > smallest ? power_of_two : smallest) * (2 * unit_roundoff(dtype));
}

static inline double smallest_subnormal(rms_dtype dtype) { return ulp_at(0, dtype); }

#endif
