#include "core/tensor/layout.h"

#include <inttypes.h>
#include <string.h>

#include "common/status.h"
#include "core/runtime/dtypes.h"
#include "core/runtime/text.h"

rms_shape_text rms_shape_format(rms_shape shape) {
    rms_shape_text formatted = {"["};
    for (int32_t axis = 0; axis < shape.rank && axis < RMS_MAX_RANK; axis++)
        append(formatted.text, sizeof formatted.text, "%s%" PRId64, axis ? ", " : "",
               shape.dims[axis]);
    append(formatted.text, sizeof formatted.text, "]");
    return formatted;
}

/* Dimensions of size 0 are left out of the product. An empty batch holds no bytes, but its other
 * dimensions still give the width of a row, which must be within the limit too. */
static rms_status check_shape(rms_shape shape, rms_dtype dtype) {
    if (shape.rank < 0 || shape.rank > RMS_MAX_RANK)
        return FAIL(RMS_ERROR_ARGUMENT, "rank %d is not between 0 and %d", shape.rank,
                    RMS_MAX_RANK);
    int64_t bytes = rms_dtype_size(dtype);
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        const int64_t size = shape.dims[axis];
        if (size < 0)
            return FAIL(RMS_ERROR_ARGUMENT, "shape %s has a negative size", SHAPE_TEXT(shape));
        if (size > 0 && (__builtin_mul_overflow(bytes, size, &bytes) || bytes > MAX_BYTES))
            return FAIL(RMS_ERROR_ARGUMENT, "the size of %s %s overflows the limit of 2^56 bytes",
                        rms_dtype_name(dtype), SHAPE_TEXT(shape));
    }
    return RMS_OK;
}

layout layout_packed(rms_buffer buffer, rms_dtype dtype, rms_shape shape) {
    layout packed = {.buffer = buffer, .dtype = dtype, .adjacent_rank = shape.rank, .count = 1};
    packed.shape.rank = shape.rank;
    for (int32_t axis = shape.rank - 1; axis >= 0; axis--) {
        packed.shape.dims[axis] = shape.dims[axis];
        packed.strides[axis] = packed.count;
        packed.count *= shape.dims[axis];
    }
    packed.span_end = packed.count * rms_dtype_size(dtype);
    return packed;
}

/* Replaces the strides of a layout that is packed and not empty, and updates its span and its
 * adjacent_rank. Returns false if it would then span more than MAX_BYTES. */
static bool apply_strides(layout *made, const int64_t *strides) {
    made->span_end = rms_dtype_size(made->dtype);
    for (int32_t axis = 0; axis < made->shape.rank; axis++) {
        const int64_t last_index = made->shape.dims[axis] - 1;
        if (last_index == 0) continue;
        if (strides[axis] != made->strides[axis]) made->adjacent_rank = made->shape.rank - 1 - axis;
        made->strides[axis] = strides[axis];
        int64_t reach; /* from the first element of this axis to its last, in bytes */
        if (__builtin_mul_overflow(last_index * rms_dtype_size(made->dtype), strides[axis],
                                   &reach) ||
            reach < -MAX_BYTES || reach > MAX_BYTES)
            return false;
        if (reach < 0) {
            made->span_start += reach;
        } else {
            made->span_end += reach;
        }
    }
    return made->span_end - made->span_start <= MAX_BYTES;
}

rms_status layout_init(layout *made, rms_dtype dtype, rms_shape shape, const int64_t *strides) {
    TRY(check_dtype(dtype));
    TRY(check_shape(shape, dtype));
    *made = layout_packed((rms_buffer){0}, dtype, shape);
    if (!strides || made->count == 0 || apply_strides(made, strides)) return RMS_OK;
    rms_shape strides_to_print = shape;
    memcpy(strides_to_print.dims, strides, (size_t)shape.rank * sizeof *strides);
    return FAIL(RMS_ERROR_ARGUMENT, "shape %s with strides %s overflows the limit of 2^56 bytes",
                SHAPE_TEXT(shape), SHAPE_TEXT(strides_to_print));
}

layout layout_slice(const layout *whole, int64_t offset, rms_shape shape) {
    rms_buffer start = whole->buffer;
    start.offset += offset * rms_dtype_size(whole->dtype);
    layout slice = layout_packed(start, whole->dtype, shape);
    apply_strides(&slice, whole->strides); /* cannot overflow, since the whole did not */
    return slice;
}

layout layout_permuted(const layout *whole, int32_t rank, const int32_t *order) {
    layout permuted = {.buffer = whole->buffer, .dtype = whole->dtype, .shape.rank = rank};
    for (int32_t axis = 0; axis < rank; axis++) {
        const int32_t own = order[axis] - (rank - whole->shape.rank);
        permuted.shape.dims[axis] = own < 0 ? 1 : whole->shape.dims[own];
        permuted.strides[axis] = own < 0 ? 0 : whole->strides[own];
    }
    return layout_slice(&permuted, 0, permuted.shape);
}

layout layout_piece(const layout *whole, int64_t first, int64_t most) {
    rms_shape shape = whole->shape;
    int64_t offset = 0;
    for (int32_t axis = shape.rank - 1; axis >= 0; axis--) {
        const int64_t size = shape.dims[axis], index = first % size;
        offset += index * whole->strides[axis];
        first /= size;
        shape.dims[axis] = size - index < most ? size - index : most;
        /* Once an axis is cut, the piece holds only one index of each axis before it. */
        most = shape.dims[axis] == size ? most / size : 1;
    }
    return layout_slice(whole, offset, shape);
}
