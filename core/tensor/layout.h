/* A layout says where a tensor's elements lie, without owning them. Every layout has been checked
 * by layout_init or is derived from one that has, so arithmetic on its fields cannot overflow.
 *
 * A layout is *packed* if it is contiguous in row-major order. */
#ifndef CORE_TENSOR_LAYOUT_H
#define CORE_TENSOR_LAYOUT_H

#include "common/shapes.h"

/* No tensor holds or spans more bytes, so that sums of a few sizes and offsets cannot overflow. */
#define MAX_BYTES (INT64_C(1) << 56)

typedef struct layout {
    rms_buffer buffer; /* where element 0 is */
    rms_dtype dtype;
    int32_t adjacent_rank; /* how many trailing dimensions form one run of adjacent elements */
    int64_t count;         /* of elements */
    /* The span is the range of bytes from the lowest element to the end of the highest, measured
     * from element 0. Unless there are no elements, span_start <= 0 < span_end. */
    int64_t span_start, span_end;
    rms_shape shape;
    int64_t strides[RMS_MAX_RANK]; /* in elements; an axis of size 1 has its packed stride */
} layout;

/* Checks the arguments, and derives all fields but the buffer. NULL strides mean packed. */
rms_status layout_init(layout *made, rms_dtype dtype, rms_shape shape, const int64_t *strides);

/* The packed layout of a shape that has been checked. */
layout layout_packed(rms_buffer buffer, rms_dtype dtype, rms_shape shape);

/* The part of `whole` that starts `offset` elements after its element 0, and has this shape. */
layout layout_slice(const layout *whole, int64_t offset, rms_shape shape);

/* The same elements, where axis i is axis order[i] of `whole`. If that has a lower rank, it first
 * gets leading axes of size 1. */
layout layout_permuted(const layout *whole, int32_t rank, const int32_t *order);

/* The slice of at least one and at most `most` elements that starts at row-major index `first`. It
 * covers a range of one axis, and all of every later axis. */
layout layout_piece(const layout *whole, int64_t first, int64_t most);

static inline bool layout_is_packed(const layout *elements) {
    return elements->adjacent_rank == elements->shape.rank;
}

#endif
