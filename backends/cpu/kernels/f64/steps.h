/* The steps that a rescued row still rounds to f32, and that a row of an f64 call does not. The
 * loops pass `rescued` as a constant, so they have no branch. */
#ifndef CPU_KERNELS_F64_STEPS_H
#define CPU_KERNELS_F64_STEPS_H

#include "row.h"

INLINE double to_f32_if(bool rescued, double value) { return rescued ? (float)value : value; }

INLINE double scale_of(bool rescued, double weight, double offset) {
    return to_f32_if(rescued, weight + offset);
}

INLINE double g_of(bool rescued, double dy, double weight, double offset) {
    return to_f32_if(rescued, dy * scale_of(rescued, weight, offset));
}

#endif
