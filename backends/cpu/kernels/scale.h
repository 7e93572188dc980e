/* Prepares the scale: converts the weight to f32 and adds its offset, once for all rows. With no
 * weight, the scale is ones. */
#ifndef CPU_KERNELS_SCALE_H
#define CPU_KERNELS_SCALE_H

#include "elements.h"
#include "f64/row.h"

INLINE void convert_weight(line weight, float offset, range columns, bool converts_to_paired,
                           uintptr_t ahead, float *scale) {
    for (int64_t i = columns.start; i < columns.end; i += LANES) {
        if (ahead)
            __builtin_prefetch((const void *)((uintptr_t)element_address(weight, i) + ahead));
        const vec value = is_present(weight) ? load(weight, i, columns.end - i) : vec_splat(1);
        const vec sum = vec_add(value, vec_splat(offset));
        store(floats(scale), i, LANES, converts_to_paired ? vec_pair(sum) : sum, TO_CACHE);
    }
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
