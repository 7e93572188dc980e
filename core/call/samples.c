#include "core/call/samples.h"

/* The broadcast operands that change along this axis, with bit r for role r. */
static uint32_t changing_operands(const lowered_call *lowered, int32_t axis) {
    uint32_t changing = 0;
    EACH_OPERAND (each, lowered) {
        if (is_broadcast(each->role) && !has_axis(each->broadcast_axes, axis))
            changing |= 1U << each->role;
    }
    return changing;
}

/* This goes from the last leading axis to the first. Each count takes in axes until one ends it. */
row_runs count_runs(const lowered_call *lowered) {
    const rms_shape *x = &lowered->operands[0].elements->shape;
    const uint32_t reduced = lowered->reduced ? 1U << lowered->reduced->role : 0;
    row_runs runs = {.in_sample = 1, .in_sum = 1, .in_call = 1};
    uint32_t changed_so_far = 0, along_later_axis = UINT32_MAX;
    /* Two neighbouring axes can become one outer axis only if the same operands change on both. */
    int outer_axes = 0;
    for (int32_t axis = lowered->shape.outer_rank - 1; axis >= 0; axis--) {
        if (x->dims[axis] == 1) continue;
        const uint32_t changing = changing_operands(lowered, axis);
        if (changing != along_later_axis) outer_axes++;
        along_later_axis = changing;
        changed_so_far |= changing;
        if (!changed_so_far) runs.in_sample *= x->dims[axis];
        if (!(changed_so_far & reduced)) runs.in_sum *= x->dims[axis];
        if (outer_axes <= RMS_OUTER_RANK) runs.in_call *= x->dims[axis];
    }
    /* A backend sums each sample by itself, so a sum over several must come to it in pieces. Such
     * is dweight's sum under an activation, if its rows share the weight but not the bias. */
    const bool sums_several_samples = reduced && runs.in_sum > runs.in_sample;
    const bool takes_modulation = lowered->device->info.features & RMS_FEATURE_MODULATION;
    if (sums_several_samples || !takes_modulation) runs.in_call = runs.in_sample;
    return runs;
}
