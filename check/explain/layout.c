#include "check/explain/layout.h"

operand_layout layout_of(const norm_call *call, const call_shape *shape, rms_role role) {
    const rms_shape x = rms_tensor_shape(call->tensors[RMS_X]);
    const rms_role input = rms_roles[role].is_output ? rms_roles[role].like : role;
    operand_layout layout = {.rows = 1,
                             .width = shape->width,
                             .pixels = 1,
                             .outer.rank = shape->outer_rank,
                             .broadcast_axes = shape->broadcast_axes[input]};
    for (int32_t axis = 0; axis < shape->outer_rank; axis++) {
        const int64_t size = x.dims[real_axis(shape, axis)];
        layout.outer.dims[axis] = size;
        if (has_axis(layout.broadcast_axes, axis)) continue;
        layout.rows *= size;
        if (axis >= shape->first_row_axis) layout.pixels *= size;
    }
    return layout;
}

row_use use_by_row_of_x(const operand_layout *layout, int64_t x_row) {
    if (layout->broadcast_axes == 0) return (row_use){.row = x_row};
    if (layout->rows == 1) return (row_use){.earlier_users = x_row};
    row_use use = {0};
    int64_t rows_per_step = 1, users_per_step = 1;
    for (int32_t axis = layout->outer.rank - 1; axis >= 0; axis--) {
        const int64_t size = layout->outer.dims[axis], index = x_row % size;
        x_row /= size;
        if (has_axis(layout->broadcast_axes, axis)) {
            use.earlier_users += index * users_per_step;
            users_per_step *= size;
        } else {
            use.row += index * rows_per_step;
            rows_per_step *= size;
        }
    }
    return use;
}

int64_t first_user_of(const operand_layout *layout, int64_t row) {
    int64_t x_row = 0, x_rows_per_step = 1;
    for (int32_t axis = layout->outer.rank - 1; axis >= 0; axis--) {
        const int64_t size = layout->outer.dims[axis];
        if (!has_axis(layout->broadcast_axes, axis)) {
            x_row += row % size * x_rows_per_step;
            row /= size;
        }
        x_rows_per_step *= size;
    }
    return x_row;
}
