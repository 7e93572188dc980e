#include "share.h"

/* The answer covers all groups, so that it does not depend on how they are dealt out. */
static bool has_extreme_scale(const cpu_plan *plan) {
    const rms_call *call = plan->call;
    line weight = {0};
    if (call->weight)
        weight = (line){.address = (uintptr_t)rms_address(call->weight->buffer),
                        .dtype = call->weight->dtype};
    return plan->kernels->has_extreme_scale(weight, call->width, call->weight_offset);
}

void begin_share(const cpu_plan *plan, int share_index, row_values_storage *storage, share *made) {
    made->plan = plan;
    made->scratch = scratch_of_share(plan, share_index);
    made->scale_is_extreme = plan->in_f64 && has_extreme_scale(plan);
    made->has_rescued_rows = false;
    if (plan->channels_first) {
        const int64_t rows = plan->tile_rows;
        float *arrays = in_scratch(made, plan->scratch.row_values);
        made->values = (row_values){arrays, arrays + rows, arrays + 2 * rows, arrays + 3 * rows};
        made->is_rescued = in_scratch(made, plan->scratch.is_rescued);
    } else {
        made->values = (row_values){storage->squares, storage->products, storage->rstd,
                                    storage->minus_mean_g_xhat};
        made->is_rescued = storage->is_rescued;
    }
}

/* The position before the first of these rows, for the columns that start at `offset` bytes into
 * each entry. */
static partial_stack begin_stack(const cpu_plan *plan, int stack_index, range rows,
                                 int64_t offset) {
    const rms_call *call = plan->call;
    const dweight_plan *dweight = &plan->dweight;
    const int64_t first_block = blocks_of_stack(plan, stack_index).start;
    partial_stack stack = {.top = start_of_stack(plan, stack_index) + (uintptr_t)offset,
                           .entry_bytes = dweight->entry_bytes,
                           .group_bytes = dweight->group_bytes,
                           .block_rows = dweight->block_rows,
                           .rows_left = rows.end - rows.start + call->rows_after,
                           .first_block = first_block,
                           .current_block = first_block};
    if (call->rows_before == 0) return stack;

    /* The earlier pieces left one entry for each bit that is set in their number of blocks. */
    stack.current_block = call->rows_before / dweight->block_rows;
    stack.rows_in_top = call->rows_before % dweight->block_rows;
    stack.top +=
        (uintptr_t)(__builtin_popcountll((uint64_t)stack.current_block) * dweight->entry_bytes);
    return stack;
}

void begin_groups(share *self, int stack_index, range rows, range groups) {
    const cpu_plan *plan = self->plan;
    const int64_t offset = groups.start * plan->dweight.group_bytes;
    self->groups = groups;
    self->stack =
        plan->call->dweight ? begin_stack(plan, stack_index, rows, offset) : (partial_stack){0};
    if (plan->call->dbias)
        self->dbias_stack =
            begin_stack(plan, stack_index, rows, plan->dweight.dbias_offset + offset);
}

line weight_of_group(const share *self, int64_t group) {
    const rms_operand *weight = self->plan->call->weight;
    if (!weight) return (line){0};
    const int64_t first = (self->groups.start + group) * self->plan->width;
    return (line){.address = (uintptr_t)rms_address(weight->buffer) +
                             (uintptr_t)(first * rms_dtype_size(weight->dtype)),
                  .dtype = weight->dtype};
}

lines lines_of_scale(const share *self) {
    const cpu_plan *plan = self->plan;
    if (plan->prepares_scale)
        return (lines){.address = self->scratch + (uintptr_t)plan->scratch.scale,
                       .stride = (uintptr_t)round_up(plan->width, LANES) * sizeof(float),
                       .dtype = RMS_F32};
    const line weight = weight_of_group(self, 0);
    return (lines){weight.address, (uintptr_t)(plan->width * rms_dtype_size(weight.dtype)),
                   weight.dtype};
}

void prepare_scale_of_groups(const share *self, range columns) {
    const cpu_plan *plan = self->plan;
    if (!plan->prepares_scale) return;
    const lines scale = lines_of_scale(self);
    for (int64_t group = 0; group < self->groups.end - self->groups.start; group++)
        plan->kernels->prepare_scale(weight_of_group(self, group), (float)plan->call->weight_offset,
                                     columns, plan->stages.paired,
                                     bytes_to_next_sample(plan, 1, dtype_of(plan->call->weight)),
                                     (float *)nth_line(scale, group).address);
}
