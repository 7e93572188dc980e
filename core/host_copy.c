#include "memory.h"

/* Inlined for each size, so that the memcpy is one move. */
static inline void move_elements(char *target, int64_t target_stride, const char *source,
                                 int64_t source_stride, int64_t count, int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(target + i * target_stride * size, source + i * source_stride * size, (size_t)size);
}

static void copy_run(const rms_copy *copy, char *target, const char *source) {
    const int32_t axis = copy->rank - 1;
    const int64_t count = copy->shape[axis], size = rms_dtype_size(copy->target.dtype);
    const int64_t to = copy->target.strides[axis], from = copy->source.strides[axis];
    if (copy->target.dtype != copy->source.dtype) {
        for (int64_t i = 0; i < count; i++)
            rms_store(target, copy->target.dtype, i * to,
                      rms_load(source, copy->source.dtype, i * from));
    } else if (to == 1 && from == 1) {
        memcpy(target, source, (size_t)(count * size));
    } else if (size == 2) {
        move_elements(target, to, source, from, count, 2);
    } else if (size == 4) {
        move_elements(target, to, source, from, count, 4);
    } else {
        move_elements(target, to, source, from, count, size);
    }
}

static void copy_from_axis(const rms_copy *copy, int32_t axis, char *target, const char *source) {
    if (axis == copy->rank - 1) {
        copy_run(copy, target, source);
        return;
    }
    const int64_t to = copy->target.strides[axis] * rms_dtype_size(copy->target.dtype);
    const int64_t from = copy->source.strides[axis] * rms_dtype_size(copy->source.dtype);
    for (int64_t i = 0; i < copy->shape[axis]; i++)
        copy_from_axis(copy, axis + 1, target + i * to, source + i * from);
}

void host_copy(const rms_copy *copy) {
    copy_from_axis(copy, 0, rms_address(copy->target.buffer), rms_address(copy->source.buffer));
}
