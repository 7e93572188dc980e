#include "check/cross_check/row_walk.h"

enum { SUMS, SAMPLES, ROWS, WITHIN_A_ROW };

static int32_t case_axis_of(const call_shape *shape, rms_role reduced_output, int32_t axis) {
    if (axis >= shape->outer_rank) return WITHIN_A_ROW;
    const axis_set summed = shape->broadcast_axes[rms_roles[reduced_output].like];
    if (!has_axis(summed, axis)) return SUMS;
    const bool is_modulated_from_here_on = (shape->modulated_axes & summed) >> axis != 0;
    return is_modulated_from_here_on ? SAMPLES : ROWS;
}

static int64_t size_at(const row_walk *walk, int32_t step) {
    return walk->x.dims[real_axis(&walk->shape, walk->order[step])];
}

static void describe_operand(row_walk *walk, rms_role role) {
    const call_shape *shape = &walk->shape;
    /* The caller need not give the outputs, so each takes the shape of its input. */
    const axis_set lacked = shape->broadcast_axes[is_reduced(role) ? rms_roles[role].like : role];
    int64_t real_strides[RMS_MAX_RANK], count = 1;
    axis_set really_lacked = 0;
    for (int32_t axis = 0; axis < shape->outer_rank; axis++) {
        if (has_axis(lacked, axis)) really_lacked |= 1U << real_axis(shape, axis);
    }
    for (int32_t axis = walk->x.rank - 1; axis >= 0; axis--) {
        real_strides[axis] = has_axis(really_lacked, axis) ? 0 : count;
        if (real_strides[axis]) count *= walk->x.dims[axis];
    }

    walk->broadcast_axes[role] = is_broadcast(role) ? ALL_OUTER_AXES : 0;
    for (int32_t step = 0; step < walk->x.rank; step++) {
        walk->strides[role][step] = real_strides[real_axis(shape, walk->order[step])];
        if (walk->strides[role][step]) walk->broadcast_axes[role] &= ~(1U << walk->case_axis[step]);
    }
}

row_walk walk_for(rms_shape x, const call_shape *shape, rms_role reduced_output) {
    row_walk walk = {.x = x, .shape = *shape, .outer = {1, 1, 1}};
    int32_t step = 0;
    for (int32_t case_axis = SUMS; case_axis <= WITHIN_A_ROW; case_axis++) {
        for (int32_t axis = 0; axis < x.rank; axis++) {
            if (case_axis_of(shape, reduced_output, axis) != case_axis) continue;
            walk.order[step] = axis;
            walk.case_axis[step] = case_axis;
            if (case_axis != WITHIN_A_ROW) walk.outer[case_axis] *= size_at(&walk, step);
            step++;
        }
    }
    EACH_ROLE (role) describe_operand(&walk, role);
    return walk;
}

/* A case's operand has all axes of x that are part of one of its own, even if the caller's lacks
 * some of them. It then repeats the caller's rows. */
static int64_t own_size_at(const row_walk *walk, rms_role role, int32_t step) {
    return has_axis(walk->broadcast_axes[role], walk->case_axis[step]) ? 1 : size_at(walk, step);
}

row_place place_of_row(const row_walk *walk, rms_role role, int64_t row) {
    const int64_t *strides = walk->strides[role];
    row_place place = {.stride = strides[walk->x.rank - 1]};
    for (int32_t step = walk->shape.outer_rank - 1; step >= 0; step--) {
        const int64_t size = own_size_at(walk, role, step);
        place.start += row % size * strides[step];
        row /= size;
    }
    const int64_t image = place.start / (walk->shape.width * place.stride);
    place.number = image * place.stride + place.start % place.stride;
    return place;
}

rms_shape walked_shape(const row_walk *walk, rms_role role) {
    rms_shape shape = {.rank = walk->x.rank};
    for (int32_t step = 0; step < shape.rank; step++)
        shape.dims[step] = own_size_at(walk, role, step);
    return shape;
}

void walked_strides(const row_walk *walk, const rms_tensor *tensor, int64_t strides[RMS_MAX_RANK]) {
    for (int32_t step = 0; step < walk->x.rank; step++)
        strides[step] = rms_tensor_strides(tensor)[real_axis(&walk->shape, walk->order[step])];
}
