/* Finds the norm's rows in the caller's tensors, and the parts of a share's scratch. The plan knows
 * no addresses, so the choices that depend on them are here too. */
#ifndef CPU_KERNELS_ADDRESSES_H
#define CPU_KERNELS_ADDRESSES_H

#include "../plan.h"
#include "row.h"

/* --- The caller's tensors --- */

/* Where one of the norm's rows starts in a tensor, or 0 if there is no tensor. With groups, that is
 * one group of one of the call's rows. For the weight and dweight, `row` is the group. */
INLINE uintptr_t row_address(const cpu_plan *plan, const rms_operand *tensor, int64_t row) {
    if (!tensor) return 0;
    const int64_t groups = plan->call->groups;
    if (groups == 1) return (uintptr_t)rms_row(plan->call, tensor, row);
    const int64_t group_bytes = plan->width * rms_dtype_size(tensor->dtype);
    return (uintptr_t)rms_row(plan->call, tensor, row / groups) +
           (uintptr_t)(row % groups * group_bytes);
}

/* The bytes from one of the norm's rows to the next, within a run of rows_with_constant_stride. */
INLINE uintptr_t row_stride(const cpu_plan *plan, const rms_operand *tensor) {
    if (!tensor) return 0;
    const int64_t elements =
        plan->call->groups > 1 ? plan->width : tensor->strides[RMS_OUTER_RANK - 1];
    return (uintptr_t)(elements * rms_dtype_size(tensor->dtype));
}

/* One group's part of the weight as the caller gave it, whether or not the passes use a prepared
 * scale. The groups' parts follow each other. */
INLINE row_view callers_weight(const cpu_plan *plan, int64_t group) {
    return (row_view){.address = row_address(plan, plan->tensors[WEIGHT], group),
                      .dtype = plan->format.dtype[WEIGHT]};
}

static inline bool overwrites_an_input(const cpu_plan *plan, const rms_operand *output) {
    const rms_call *call = plan->call;
    const rms_operand *const inputs[] = {call->x, call->residual, call->gate, call->dy, call->dsum};
    for (size_t i = 0; i < sizeof inputs / sizeof(void *); i++)
        if (row_address(plan, inputs[i], 0) == row_address(plan, output, 0)) return true;
    return false;
}

static inline bool has_rows_aligned_for_streaming(const cpu_plan *plan, const rms_operand *output) {
    uintptr_t all_offsets = row_address(plan, output, 0) | row_stride(plan, output);
    for (int axis = 0; axis < RMS_OUTER_RANK; axis++)
        all_offsets |= (uintptr_t)(output->strides[axis] * rms_dtype_size(output->dtype));
    return all_offsets % 16 == 0;
}

/* Whether to write a tensor with streaming stores. An ordinary store first reads its cache line
 * from memory, and a streaming store does not. That saves nothing if the line is in the cache, or
 * if it has just been read as an input. `output` may be NULL. */
INLINE bool should_stream(const cpu_plan *plan, const rms_operand *output) {
    return plan->exceeds_cache && output && !overwrites_an_input(plan, output) &&
           has_rows_aligned_for_streaming(plan, output);
}

/* --- The scratch, in the order of scratch_plan --- */

INLINE uintptr_t partials_address(const cpu_plan *plan, int share_index) {
    const rms_buffer scratch = plan->call->scratch;
    return (uintptr_t)scratch.handle +
           (uintptr_t)(scratch.offset + share_index * scratch_bytes_per_share(plan));
}

INLINE uintptr_t scale_address(const cpu_plan *plan, int share_index) {
    return partials_address(plan, share_index) + (uintptr_t)plan->scratch.partials_bytes;
}

/* `tile_index` tells the tiles in flight apart. */
INLINE uintptr_t sum_copy_address(const cpu_plan *plan, int share_index, int tile_index) {
    const scratch_plan *parts = &plan->scratch;
    return scale_address(plan, share_index) + (uintptr_t)parts->scale_bytes +
           (uintptr_t)(tile_index * (parts->sum_copy_bytes + parts->buffers_bytes));
}

INLINE uintptr_t buffers_address(const cpu_plan *plan, int share_index, int tile_index) {
    return sum_copy_address(plan, share_index, tile_index) +
           (uintptr_t)plan->scratch.sum_copy_bytes;
}

#endif
