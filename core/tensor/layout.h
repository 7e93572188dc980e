/* Where a tensor's elements lie, with no regard to who owns them. */
#ifndef CORE_LAYOUT_H
#define CORE_LAYOUT_H

#include "core/runtime.h"

/* No tensor holds or spans more bytes, so that sums of a few sizes and offsets cannot overflow. */
#define MAX_BYTES (INT64_C(1) << 56)

typedef struct layout {
    rms_buffer buffer;
    rms_dtype dtype;
    int32_t adjacent_rank; /* how many trailing dimensions form one run of adjacent elements */
    int64_t count;
    int64_t low, high; /* the bytes spanned, from element 0: low <= 0 < high unless empty */
    rms_shape shape;
    int64_t strides[RMS_MAX_RANK];
} layout;

/* Checks the arguments and derives the rest. The buffer is left empty. NULL strides mean packed. */
rms_status layout_init(layout *made, rms_dtype dtype, rms_shape shape, const int64_t *strides);

/* The packed layout of a shape that has been checked, at `buffer`. */
layout layout_packed(rms_buffer buffer, rms_dtype dtype, rms_shape shape);

/* The part of `whole` that starts `offset` elements after its element 0, and has this shape. */
layout layout_slice(const layout *whole, int64_t offset, rms_shape shape);

/* The elements that rms_tensor_view_piece describes. */
layout layout_piece(const layout *whole, int64_t first, int64_t most);

static inline bool layout_is_packed(const layout *of) {
    return of->adjacent_rank == of->shape.rank;
}

#endif
