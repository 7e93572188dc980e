#include "tile.h"

lines lines_in_tensor(const share *self, int64_t row, const rms_operand *operand,
                      bool channels_first) {
    const int64_t size = rms_dtype_size(operand->dtype);
    const int64_t first_element = self->groups.start * self->plan->width * operand->element_stride;
    const int64_t stride =
        channels_first ? operand->element_stride : operand->strides[RMS_OUTER_RANK - 1];
    return (lines){.address = (uintptr_t)rms_row(self->plan->call, operand, row) +
                              (uintptr_t)(first_element * size),
                   .stride = (uintptr_t)(stride * size),
                   .dtype = operand->dtype};
}

lines lines_in_copy(const share *self, const transposed_operand *transposed) {
    return (lines){.address = self->scratch + (uintptr_t)transposed->offset,
                   .stride = (uintptr_t)copy_row_bytes(self->plan, transposed->operand),
                   .dtype = transposed->operand->dtype};
}

static bool is_transposed(const cpu_plan *plan, const rms_operand *operand) {
    return operand->element_stride != 1 && !plan->channels_first;
}

lines lines_of(const share *self, const tile *in, const rms_operand *operand) {
    if (!operand) return (lines){0};
    const cpu_plan *plan = self->plan;
    if (!is_transposed(plan, operand))
        return lines_in_tensor(self, in->first_row, operand, plan->channels_first);
    const transposed_operand *transposed = plan->transposed;
    while (transposed->operand != operand) transposed++;
    return lines_from(lines_in_copy(self, transposed), in->first_row - self->first_row_of_slab, 0);
}

lines lines_in_scratch(const share *self, int64_t offset, rms_dtype dtype) {
    const cpu_plan *plan = self->plan;
    const int64_t length = plan->channels_first
                               ? plan->tile_rows
                               : (self->groups.end - self->groups.start) * plan->width;
    return (lines){.address = self->scratch + (uintptr_t)offset,
                   .stride = (uintptr_t)(length * rms_dtype_size(dtype)),
                   .dtype = dtype};
}

/* An ordinary store first reads its cache line from memory, and a streaming store does not. But an
 * output that lies over an input has been read anyway. */
bool should_stream(const share *self, const rms_operand *output, lines part) {
    const cpu_plan *plan = self->plan;
    const rms_call *call = plan->call;
    if (!plan->exceeds_cache || !output || is_transposed(plan, output)) return false;
    const rms_operand *const inputs[] = {call->x, call->residual, call->gate, call->dy, call->dsum};
    for (size_t i = 0; i < sizeof inputs / sizeof(void *); i++)
        if (inputs[i] && rms_address(inputs[i]->buffer) == rms_address(output->buffer))
            return false;
    const int64_t group_bytes =
        plan->tile_groups > 1 ? plan->width * rms_dtype_size(part.dtype) : 0;
    return (part.address | part.stride | (uintptr_t)group_bytes) % STREAMING_ALIGNMENT == 0;
}

/* ends.h has the table of what the buffers stand for. */
static void use_gate_buffers(const share *self, tile *made) {
    const cpu_plan *plan = self->plan;
    const bool is_before = plan->call->gate_order == RMS_GATE_BEFORE, is_backward = plan->call->dy;
    norm_tile *norm = &made->norm;
    if (is_before) {
        norm->x = lines_of_buffer(self, NORM_BUFFER, plan->dtypes.x);
        norm->dsum = (lines){0};
        made->steps.x = made->steps.dsum = 0;
    } else if (is_backward) {
        norm->dy = lines_of_buffer(self, NORM_BUFFER, plan->dtypes.dy);
        made->steps.dy = 0;
    }
    const bool gate_comes_last = is_backward ? is_before : !is_before;
    if (gate_comes_last) {
        norm->out = lines_of_buffer(self, NORM_BUFFER, plan->dtypes.out);
        norm->streams = false;
        made->steps.out = 0;
    }
}

void describe_tile(const share *self, int64_t first_row, int64_t end_row, tile *made) {
    const cpu_plan *plan = self->plan;
    const rms_call *call = plan->call;
    made->first_row = first_row;
    made->end_of_even_rows = min(end_of_last_axis(plan, first_row), end_row);
    norm_tile *norm = &made->norm;
    const int64_t most_rows = plan->channels_first
                                  ? rows_until_multiple(plan, first_row, plan->tile_rows)
                                  : plan->tile_rows;
    norm->rows = min(most_rows, made->end_of_even_rows - first_row);
    norm->groups = self->groups.end - self->groups.start;
    norm->width = plan->width;
    norm->scale = lines_of_scale(self);
    norm->weight_offset = plan->prepares_scale ? 0 : (float)call->weight_offset;
    norm->early_rounding = call->early_rounding;
    norm->values = self->values;
    norm->x_ahead = norm->dy_ahead = 0;

    const rms_operand *output = call->y ? call->y : call->dx;
    norm->x = lines_of(self, made, call->sum ? call->sum : call->x);
    norm->dy = lines_of(self, made, call->dy);
    norm->dsum = lines_of(self, made, call->dsum);
    norm->out = lines_of(self, made, output);
    norm->streams = should_stream(self, output, norm->out);
    made->steps = (row_steps){norm->x.stride, norm->dy.stride, norm->dsum.stride, norm->out.stride};
    if (call->exact_sum || (plan->copies_sum && should_stream(self, call->sum, norm->x))) {
        norm->x = lines_of_sum_copy(self);
        made->steps.x = 0;
    }
    if (plan->has_affine_stage && replaces_dy(call)) {
        norm->dy = lines_of_buffer(self, NORM_BUFFER, plan->dtypes.dy);
        made->steps.dy = 0;
    }
    if (call->gate) use_gate_buffers(self, made);
}

/* Among evenly spaced rows, only the addresses change. should_stream, too, gives the same answer
 * for all of them, since it also asks for an aligned stride. */
void describe_next_tile(const share *self, const tile *previous, int64_t end_row, tile *made) {
    const int64_t first_row = previous->first_row + previous->norm.rows;
    if (first_row == previous->end_of_even_rows || self->plan->channels_first) {
        describe_tile(self, first_row, end_row, made);
        return;
    }
    *made = *previous;
    made->first_row = first_row;
    norm_tile *norm = &made->norm;
    const uintptr_t skipped = (uintptr_t)norm->rows;
    norm->rows = min(self->plan->tile_rows, made->end_of_even_rows - first_row);
    norm->x.address += skipped * made->steps.x;
    norm->dy.address += skipped * made->steps.dy;
    norm->dsum.address += skipped * made->steps.dsum;
    norm->out.address += skipped * made->steps.out;
}
