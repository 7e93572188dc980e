/* Lays out a call's scratch. */
#ifndef CPU_PLAN_SCRATCH_H
#define CPU_PLAN_SCRATCH_H

#include "plan.h"

/* A larger copy of the output `sum` would not stay in the cache, and then gains nothing. */
#define MAX_SUM_COPY_ELEMENTS 262144

static inline int64_t stack_bytes(const cpu_plan *plan) {
    const dweight_plan *dweight = &plan->dweight;
    if (dweight->stacks == 1) return bit_length(dweight->blocks) * dweight->entry_bytes;
    /* A stack's subtrees grow from its first block and then shrink towards its last, so it has at
     * most two of each size. */
    const int sizes = bit_length(divide_rounding_up(dweight->blocks, dweight->stacks));
    return (2 * sizes - 1) * dweight->entry_bytes;
}

/* Makes room at the end of a share's part, and returns where that starts. */
static inline int64_t reserve(scratch_plan *scratch, int64_t count, int64_t element_bytes) {
    const int64_t start = scratch->share_bytes;
    scratch->share_bytes += round_up(count * element_bytes, CACHE_LINE_BYTES);
    return start;
}

static inline int count_tile_buffers(const rms_call *call) {
    tile_buffer last = NORM_BUFFER;
    if (call->gate && call->sum) last = SAVED_GATE_BUFFER;
    if (call->gate && call->dy) last = ACTIVATION_BUFFER;
    return (int)last + 1;
}

static inline void reserve_tile_buffers(cpu_plan *plan) {
    const rms_call *call = plan->call;
    scratch_plan *at = &plan->scratch;
    const int64_t tile_elements = round_up(plan->tile_rows * plan->tile_groups * plan->width, LINK);
    plan->copies_sum = call->sum && plan->exceeds_cache && !plan->in_f64 &&
                       plan->division != BY_COLUMNS && tile_elements <= MAX_SUM_COPY_ELEMENTS;
    if (call->exact_sum) {
        at->sum_copy = reserve(at, tile_elements, rms_dtype_size(exact_sum_dtype(call)));
    } else if (plan->copies_sum) {
        at->sum_copy = reserve(at, tile_elements, rms_dtype_size(call->sum->dtype));
    }
    if (!call->gate && !plan->has_affine_stage) return;
    const int64_t element_bytes = rms_dtype_size(working_dtype(plan));
    at->buffer_bytes = tile_elements * element_bytes;
    at->buffers = reserve(at, count_tile_buffers(call), at->buffer_bytes);
    if (call->activation) {
        const int64_t length =
            plan->channels_first ? plan->tile_rows : plan->tile_groups * plan->width;
        at->activated = reserve(at, max(length, ACTIVATED_ELEMENTS), element_bytes);
    }
}

static inline void reserve_for_channels_first(cpu_plan *plan) {
    scratch_plan *at = &plan->scratch;
    at->row_values = reserve(at, ROW_VALUE_ARRAYS * plan->tile_rows, sizeof(float));
    at->is_rescued = reserve(at, plan->tile_rows, sizeof(bool));
    at->stage_work = reserve(at, CHANNELS_FIRST_WORK_FLOATS * plan->tile_rows, sizeof(float));
    at->gathered_rows = reserve(at, GATHERED_ROWS * round_up(plan->width, LANES), sizeof(float));
}

static inline void reserve_for_transposing(cpu_plan *plan) {
    scratch_plan *at = &plan->scratch;
    at->channel_buffer = reserve(at, LANES, channel_buffer_bytes(plan));
    for (int i = 0; i < plan->transposed_count; i++) {
        transposed_operand *each = &plan->transposed[i];
        each->offset = reserve(at, plan->slab_rows, copy_row_bytes(plan, each->operand));
    }
}

static inline void plan_scratch(cpu_plan *plan) {
    scratch_plan *at = &plan->scratch;
    at->stack_bytes = has_reduced_output(plan->call) ? stack_bytes(plan) : 0;
    at->share_bytes = 0;
    if (plan->prepares_scale)
        at->scale = reserve(at, plan->tile_groups * round_up(plan->width, LANES), sizeof(float));
    reserve_tile_buffers(plan);
    if (plan->channels_first) reserve_for_channels_first(plan);
    if (plan->transposed_count > 0) reserve_for_transposing(plan);
    if (plan->division == BY_COLUMNS)
        at->span_sums = reserve(at, (int64_t)MAX_WIDE_NORM_ROWS * MAX_SPANS, sizeof(row_lanes));
    const int parts = plan->division == BY_COLUMNS ? 1 : plan->shares;
    at->total_bytes = plan->dweight.stacks * at->stack_bytes + parts * at->share_bytes;
}

#endif
