#include "cli/input/box.h"

#include "common/status.h"

int64_t box_count(tensor_box box) {
    int64_t count = 1;
    for (int32_t axis = 0; axis < box.shape.rank; axis++) count *= box.shape.dims[axis];
    return count;
}

tensor_box box_of_operand(tensor_box of_x, rms_shape operand) {
    tensor_box box = whole_box(operand);
    if (operand.rank == 1) return box; /* It is one row, wherever the rows of X lie. */
    const int32_t missing_axes = of_x.shape.rank - operand.rank;
    for (int32_t axis = 0; axis < operand.rank; axis++) {
        if (operand.dims[axis] == 1) continue;
        box.start[axis] = of_x.start[missing_axes + axis];
        box.shape.dims[axis] = of_x.shape.dims[missing_axes + axis];
    }
    return box;
}

tensor_box box_within(tensor_box box, tensor_box outer) {
    for (int32_t axis = 0; axis < box.shape.rank; axis++) box.start[axis] -= outer.start[axis];
    return box;
}

int64_t box_run_length(tensor_box box, rms_shape whole) {
    int64_t length = 1;
    for (int32_t axis = whole.rank - 1; axis >= 0; axis--) {
        length *= box.shape.dims[axis];
        if (box.shape.dims[axis] < whole.dims[axis]) break;
    }
    return length;
}

int64_t box_index_in_whole(tensor_box box, rms_shape whole, int64_t element) {
    int64_t index = 0, stride = 1;
    for (int32_t axis = whole.rank - 1; axis >= 0; axis--) {
        index += (box.start[axis] + element % box.shape.dims[axis]) * stride;
        element /= box.shape.dims[axis];
        stride *= whole.dims[axis];
    }
    return index;
}

rms_status box_view(const rms_tensor *whole, tensor_box box, rms_tensor **view) {
    const int64_t *strides = rms_tensor_strides(whole);
    int64_t offset = 0;
    for (int32_t axis = 0; axis < box.shape.rank; axis++) offset += box.start[axis] * strides[axis];
    return rms_tensor_view(whole, box.shape, strides, offset, view);
}

rms_status box_allocate(rms_device *device, rms_dtype dtype, tensor_box box, rms_tensor **buffer,
                        rms_tensor **view) {
    const int64_t count = box_count(box);
    if (!*buffer || rms_tensor_dtype(*buffer) != dtype || rms_tensor_count(*buffer) < count) {
        rms_tensor_release(*buffer);
        *buffer = NULL;
        TRY(rms_tensor_empty(device, dtype, RMS_SHAPE(count), buffer));
    }
    return rms_tensor_view(*buffer, box.shape, NULL, 0, view);
}
