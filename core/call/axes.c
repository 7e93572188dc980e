#include "core/call/axes.h"

/* The axes that go to the front. With a reduced output, they are those that it is not summed over,
 * so that each of its rows sums consecutive rows of x. Otherwise they are the modulated axes, which
 * makes the samples as long as they can be. But a forward on a device that takes modulation moves
 * none: it has nothing to prepare for each sample, and is quicker if it reads memory in order. */
static axis_set axes_of_samples(const lowered_call *lowered) {
    if (lowered->reduced) return ~lowered->reduced->broadcast_axes;
    const bool takes_modulation = lowered->device->info.features & RMS_FEATURE_MODULATION;
    const bool is_forward = lowered->for_backend.direction == RMS_FORWARD;
    return is_forward && takes_modulation ? 0 : lowered->shape.modulated_axes;
}

layout ordered_layout(const lowered_call *lowered, const operand *each) {
    const layout *whole = &each->tensor->layout;
    const bool is_flat = is_broadcast(each->role) && whole->shape.rank == 1;
    if (!lowered->is_reordered || is_flat) return *whole;
    return layout_permuted(whole, rank_of_x(&lowered->shape), lowered->axis_order);
}

void order_axes(lowered_call *lowered) {
    const call_shape *shape = &lowered->shape;
    const int32_t rank = rank_of_x(shape);
    const axis_set in_front = axes_of_samples(lowered) & ((1U << shape->outer_rank) - 1);
    int32_t order[RMS_MAX_RANK], count = 0; /* as the call_shape numbers the axes */
    for (int32_t axis = 0; axis < rank; axis++)
        if (has_axis(in_front, axis)) order[count++] = axis;
    for (int32_t axis = 0; axis < rank; axis++)
        if (!has_axis(in_front, axis)) order[count++] = axis;

    for (int32_t axis = 0; axis < count; axis++) {
        lowered->axis_order[axis] = real_axis(shape, order[axis]);
        lowered->is_reordered |= lowered->axis_order[axis] != axis;
    }
    if (!lowered->is_reordered) return;
    EACH_OPERAND (each, lowered) {
        const axis_set before = each->broadcast_axes;
        each->broadcast_axes = 0;
        for (int32_t axis = 0; axis < count; axis++)
            if (has_axis(before, order[axis])) each->broadcast_axes |= 1U << axis;
        each->view = ordered_layout(lowered, each);
        each->elements = &each->view;
    }
}
