/* Finds the rows of an f64 call whose values are extreme even for f64, and so go to extreme.c.
 *
 * No step on the way to a result has more than six factors. If each is within 2^-160 to 2^160, then
 * their product stays inside f64's range. */
#ifndef CPU_KERNELS_F64_SAFE_RANGE_H
#define CPU_KERNELS_F64_SAFE_RANGE_H

#include <string.h>

#include "row.h"

#define MAX_SAFE_EXPONENT 160
#define MIN_SAFE_MEAN_SQUARE 0x1p-320
#define MAX_SAFE_MEAN_SQUARE 0x1p320

INLINE int64_t bits_of_power_of_two(int exponent) { return (int64_t)(exponent + 1023) << 52; }

/* A quick test, which the sum makes as it goes. An exponent from -128 to 127 has a mark whose top
 * three exponent bits are zero, so the marks of many values can be combined with OR. A zero fails
 * this test, and only costs its row the scan below. */
INLINE uint64_t exponent_mark(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits - (uint64_t)bits_of_power_of_two(-128);
}

#define TOP_EXPONENT_BITS (UINT64_C(7) << 60)

INLINE bool marks_are_ordinary(uint64_t marks) { return (marks & TOP_EXPONENT_BITS) == 0; }

/* Whether any value is finite and not zero, but outside the safe range. It compares bit patterns by
 * subtracting them and collecting the signs, which vectorizes on every instruction set. */
static bool has_extreme_exponent(const double *values, int64_t count) {
    const int64_t smallest = bits_of_power_of_two(-MAX_SAFE_EXPONENT);
    const int64_t largest = bits_of_power_of_two(MAX_SAFE_EXPONENT);
    const int64_t infinity = bits_of_power_of_two(1024);
    int64_t signs = 0;
#pragma omp simd reduction(| : signs)
    for (int64_t i = 0; i < count; i++) {
        int64_t magnitude;
        memcpy(&magnitude, &values[i], sizeof magnitude);
        magnitude &= INT64_MAX;
        const int64_t negative_if_tiny = (0 - magnitude) & (magnitude - smallest);
        const int64_t negative_if_huge = (largest - magnitude) & (magnitude - infinity);
        signs |= negative_if_tiny | negative_if_huge;
    }
    return signs < 0;
}

static bool has_extreme_element(line row, int64_t count) {
    switch (row.dtype) {
    case RMS_F64: return has_extreme_exponent((const double *)row.address, count);
    case RMS_F32: /* these have no values outside the safe range */
    case RMS_F16:
    case RMS_BF16:
    case RMS_DTYPE_NONE: break;
    }
    return false;
}

/* Whether the weight of any group, or its offset, is extreme. */
static bool has_extreme_scale(line weight, int64_t width, double offset) {
    return has_extreme_exponent(&offset, 1) || has_extreme_element(weight, width);
}

/* Forward need not scan x if its mean square is safe, since it has no other products of x. Backward
 * passes the marks of x and dy. */
static bool has_extreme_inputs(const f64_row *row, double mean_square, uint64_t marks) {
    const bool mean_square_is_safe =
        mean_square > MIN_SAFE_MEAN_SQUARE && mean_square < MAX_SAFE_MEAN_SQUARE;
    if (mean_square_is_safe && marks_are_ordinary(marks)) return false;
    return has_extreme_element(row->x, row->width) || has_extreme_element(row->dy, row->width) ||
           (!mean_square_is_safe && has_extreme_exponent(&row->eps, 1));
}

#endif
