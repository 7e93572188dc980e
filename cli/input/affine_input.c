#include "cli/input/affine_input.h"

#include <math.h>
#include <string.h>

#include "common/call.h"
#include "common/shapes.h"
#include "common/status.h"

static rms_shape some_dims(rms_shape shape, int32_t first, int32_t count) {
    rms_shape part = {.rank = count};
    memcpy(part.dims, shape.dims + first, (size_t)count * sizeof *part.dims);
    return part;
}

static bool ends_with_dims(rms_shape shape, rms_shape end) {
    return end.rank <= shape.rank &&
           dims_equal(shape.dims + shape.rank - end.rank, end.dims, end.rank);
}

/* Engines often dump a weight as [1, 1, width]. This drops the leading ones that x does not have in
 * the same place. */
static rms_shape without_extra_ones(rms_shape shape, rms_shape x) {
    while (shape.rank > 1 && shape.dims[0] == 1 && !ends_with_dims(x, shape))
        shape = some_dims(shape, 1, shape.rank - 1);
    return shape;
}

/* Whether one dimension has this size, and all others have size 1. */
static bool is_vector_of(rms_shape shape, int64_t size) {
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] == size) return box_count(whole_box(shape)) == size;
    }
    return false;
}

static rms_shape shape_for_rows(rms_shape stored, const rms_args *so_far, rms_shape row) {
    const rms_shape x = rms_tensor_shape(so_far->tensors[RMS_X]);
    const bool has_channel_axis = so_far->options[RMS_CHANNEL_AXIS] != 0;
    /* A model's [C, 1, 1] then also serves a video, or an image that has its channels last. */
    if (has_channel_axis && is_vector_of(stored, row.dims[0])) return row;
    /* An operand with a row for each token may be flattened, as any other of X's shape may. A flat
     * one is more likely meant for another axis. */
    if (stored.rank > 1 && same_rows(stored, x)) return x;
    /* If X has one channel, a leading 1 may be that channel. */
    return has_channel_axis ? stored : without_extra_ones(stored, x);
}

/* Otherwise this operand's rank decides how many dimensions form a row. */
static bool rows_are_known(const rms_args *so_far) {
    return !isnan(so_far->options[RMS_AXIS]) || so_far->options[RMS_CHANNEL_AXIS] != 0 ||
           so_far->tensors[RMS_WEIGHT];
}

static rms_status find_row_shape(const rms_args *so_far, rms_shape *row) {
    norm_call call;
    call_shape shape;
    TRY(rms_call_from_args(so_far, &call));
    TRY(rms_call_resolve(&call, &shape));
    *row = some_dims(rms_tensor_shape(call.tensors[RMS_X]), shape.first_row_axis,
                     shape.normalized_rank);
    return RMS_OK;
}

rms_status affine_input_open(const command_line *line, const rms_args *so_far, rms_role role,
                             input_tensor *input) {
    const char *argument = line->call.files[role];
    const rms_dtype dtype = conversion_of(&line->call, role);
    rms_device *device = rms_tensor_device(so_far->tensors[RMS_X]);
    if (!rows_are_known(so_far)) {
        TRY(input_tensor_open(argument, line, SHAPE_SOME_LAST_AXES, device, dtype, input));
        const rms_shape x = rms_tensor_shape(so_far->tensors[RMS_X]);
        return input_tensor_adopt_shape(input, without_extra_ones(input->entry->shape, x));
    }

    /* The size of a raw file cannot tell [B, 1, C] from [T, C], or two rows of bf16 from one of
     * f32. So it is one row, unless it has a --raw-shape of its own. */
    rms_shape row;
    TRY(find_row_shape(so_far, &row));
    const command_line for_one_row = with_raw_shape(line, row);
    TRY(input_tensor_open(argument, &for_one_row, SHAPE_CHECKED_LATER, device, dtype, input));
    return input_tensor_adopt_shape(input, shape_for_rows(input->entry->shape, so_far, row));
}
