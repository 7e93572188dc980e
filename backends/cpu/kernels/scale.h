/* The prepared scale: weight + weight_offset, converted to f32 once for all rows of a share.
 *
 * It has a row for each group, padded to whole vectors. Without a weight it is all ones. For a
 * paired pass, the lanes of each vector are in the paired order. */
#ifndef CPU_KERNELS_SCALE_H
#define CPU_KERNELS_SCALE_H

#include "addresses.h"
#include "elements.h"

/* What to add to the weight. Adding -0.0 changes no value, while 0.0 would change a -0.0. */
INLINE double offset_to_add(const cpu_plan *plan) {
    return plan->format.adds_weight_offset ? plan->call->weight_offset : -0.0;
}

/* The bytes from one group's row of the prepared scale to the next. */
INLINE uintptr_t prepared_scale_stride(const cpu_plan *plan) {
    return (uintptr_t)round_up(plan->width, LANES) * sizeof(float);
}

/* With `reorders`, each vector is paired after it is loaded. */
INLINE void convert_weight(const cpu_plan *plan, row_view weight, bool reorders, float *scale) {
    const vec offset = vec_splat((float)offset_to_add(plan));
    const int64_t width = plan->width, groups = plan->call->groups;
    for (int64_t group = 0; group < groups; group++) {
        for (int64_t i = 0; i < width; i += LANES, scale += LANES) {
            const vec v =
                is_present(weight) ? vec_add(load(weight, i, width - i), offset) : vec_splat(1);
            vec_store(scale, RMS_F32, reorders ? vec_pair(v) : v, false);
        }
        weight.address = (uintptr_t)element_address(weight, width);
    }
}

OUT_OF_LINE void prepare_scale(const cpu_plan *plan, bool paired, float *scale) {
    row_view weight = callers_weight(plan, 0);
    if (paired && weight.dtype == RMS_BF16) {
        weight.paired = true;
        convert_weight(plan, weight, false, scale);
    } else {
        convert_weight(plan, weight, paired, scale);
    }
}

#endif
