/* Computes a row of an f64 call whose squares or products could leave f64's range.
 *
 * It works an element at a time in IEEE 754's 128-bit format, whose exponent holds any product of a
 * few f64 values. That is slow, but it makes results right over the whole finite range. It is
 * compiled only once, since it has no use for a vector layer. */
#ifndef CPU_KERNELS_F64_EXTREME_H
#define CPU_KERNELS_F64_EXTREME_H

#include "row.h"

/* Terms of dweight that are huge may still cancel, or be too large for f64 themselves. So each
 * group's part of an f64 partial row has a second half, which sums such terms in this unit. */
#define LARGE_TERM_UNIT 0x1p200

void compute_extreme_row(const f64_row *row);

#endif
