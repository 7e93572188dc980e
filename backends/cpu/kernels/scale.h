/* Prepares the scale: converts the weight to f32 and adds its offset, once for all rows. With no
 * weight, the scale is ones. */
#ifndef CPU_KERNELS_SCALE_H
#define CPU_KERNELS_SCALE_H

#include "elements.h"
#include "f64/row.h"

INLINE void convert_vector(line weight, float offset, int64_t i, int64_t count,
                           bool converts_to_paired, float *scale) {
    const vec value = is_present(weight) ? load(weight, i, count) : vec_splat(1);
    const vec sum = vec_add(value, vec_splat(offset));
    store(floats(scale), i, LANES, converts_to_paired ? vec_pair(sum) : sum, TO_CACHE);
}

INLINE void convert_weight(line weight, float offset, range columns, bool converts_to_paired,
                           uintptr_t ahead, float *scale) {
    int64_t i = columns.start;
    for (; i + STEP <= columns.end; i += STEP) {
        if (ahead) prefetch(weight, i, STEP, ahead);
        EACH_VECTOR (v, 2)
            convert_vector(weight, offset, i + v * LANES, LANES, converts_to_paired, scale);
    }
    for (; i < columns.end; i += LANES)
        convert_vector(weight, offset, i, columns.end - i, converts_to_paired, scale);
}

static void prepare_scale(line weight, float offset, range columns, bool paired, uintptr_t ahead,
                          float *scale) {
    offset = (float)offset_to_add(offset);
    if (paired && weight.dtype == RMS_BF16) {
        /* A paired load has the order already, and its NaNs are short. */
        convert_weight((line){weight.address, RMS_BF16, true}, offset, columns, false, ahead,
                       scale);
    } else {
        convert_weight((line){weight.address, weight.dtype, false}, offset, columns, paired, ahead,
                       scale);
    }
}

#endif
