/* A share is the consecutive rows of the norm that one thread computes. This sets a share up, and
 * cuts it into tiles. Shares have no memory in common that any of them writes. */
#ifndef CPU_KERNELS_SHARE_H
#define CPU_KERNELS_SHARE_H

#include "dweight.h"
#include "formats.h"
#include "scale.h"

typedef struct share_state {
    const cpu_plan *plan;
    int index;
    double inverse_width; /* 1 / width */

    pass_function run_pass;
    pass_setup pass;
    partial_stack dweight;

    range rows_left;   /* those that no tile has taken yet */
    norm_row next_row; /* where the first of them lies */
    int64_t run_end;   /* the rows up to this one follow next_row at a constant stride */
} share_state;

/* --- Setting up --- */

/* A load waits for a pending store whose address has the same low 12 bits. If the output starts
 * just past an input modulo 4096, as malloc tends to place it, every load would wait for the store
 * before it. Writing each segment backwards avoids that. */
INLINE bool trails_closely(uintptr_t output, uintptr_t input) {
    const uintptr_t distance = (output - input) % 4096;
    return distance > 0 && distance < 256;
}

static bool stores_would_block_loads(const cpu_plan *plan) {
    const uintptr_t out = row_address(plan, plan->tensors[OUT], 0);
    const rms_operand *x = plan->tensors[X], *dy = plan->tensors[DY];
    return trails_closely(out, row_address(plan, x, 0)) ||
           (dy && trails_closely(out, row_address(plan, dy, 0)));
}

/* Fills in all of a pass_setup but its format. */
INLINE void set_up_pass(const cpu_plan *plan, pass_setup *pass) {
    pass->width = plan->width;
    pass->weight_offset = (float)plan->call->weight_offset;
    pass->has_dsum = has(&plan->format, DSUM);
    pass->prefetches = plan->exceeds_cache;
    pass->streams_out = should_stream(plan, plan->tensors[OUT]);
    pass->streams_sum = plan->scratch.sum_copy_bytes > 0 && should_stream(plan, plan->tensors[SUM]);
    pass->reverses_segments = pass->streams_out && stores_would_block_loads(plan);
    pass->floats_per_group = plan->dweight.group_bytes / (int64_t)sizeof(float);
    pass->dweight_partial = NULL;

#pragma GCC unroll NORM_OPERANDS
    for (int operand = 0; operand < NORM_OPERANDS; operand++) {
        pass->strides[operand] = is_in_buffer(plan, operand)
                                     ? (uintptr_t)plan->buffer_stride
                                     : row_stride(plan, plan->tensors[operand]);
    }
    if (pass->streams_sum) /* the copy's rows have no gaps between them */
        pass->strides[X] = (uintptr_t)(plan->width * rms_dtype_size(plan->format.dtype[X]));
    if (prepares_scale(plan)) pass->strides[WEIGHT] = prepared_scale_stride(plan);
}

INLINE void begin_share(const cpu_plan *plan, int share_index, share_state *share) {
    share->plan = plan;
    share->index = share_index;
    share->inverse_width = 1 / (double)plan->width;
    share->run_pass = choose_pass(plan, &share->pass.format);
    set_up_pass(plan, &share->pass);
    share->rows_left = rows_of_share(plan, share_index);
    share->run_end = share->rows_left.start; /* so that the first tile begins a run */
    share->dweight = begin_partial_stack(plan, share_index, share->rows_left);

    if (prepares_scale(plan)) {
        share->next_row.address[WEIGHT] = scale_address(plan, share_index);
        prepare_scale(plan, share->pass.format.paired, (float *)scale_address(plan, share_index));
    } else {
        share->next_row.address[WEIGHT] = callers_weight(plan, 0).address;
    }
}

/* --- Cutting tiles --- */

/* Finds the next row from its index, which takes divisions, and finds where its run ends. */
INLINE void begin_run(share_state *share) {
    const cpu_plan *plan = share->plan;
    const range rows = share->rows_left;
    const int64_t run_rows = plan->rows_with_constant_stride;
    const bool ends_in_first_run = rows.end <= run_rows; /* as most calls do */
    share->run_end =
        ends_in_first_run ? rows.end : min(rows.end, (rows.start / run_rows + 1) * run_rows);
#pragma GCC unroll PER_ROW_OPERANDS
    for (int operand = 0; operand < PER_ROW_OPERANDS; operand++)
        share->next_row.address[operand] = row_address(plan, plan->tensors[operand], rows.start);
}

INLINE void number_groups(int64_t groups, row_tile *tile) {
    int64_t group = tile->start % groups;
    for (int64_t j = 0; j < tile->count; j++) {
        tile->group[j] = group;
        group = group + 1 < groups ? group + 1 : 0;
    }
}

static void point_into_buffers(const cpu_plan *plan, row_tile *tile) {
    for (int operand = 0; operand < PER_ROW_OPERANDS; operand++)
        if (is_in_buffer(plan, operand))
            tile->first.address[operand] = rows_in_buffer(plan, tile, plan->buffers[operand]).first;
}

/* Gives a tile the share's next rows, or none if the share has no more. */
INLINE void take_next_rows(share_state *share, row_tile *tile) {
    const cpu_plan *plan = share->plan;
    range *left = &share->rows_left;
    if (left->start == share->run_end && left->start < left->end) begin_run(share);
    tile->start = left->start;
    tile->count = min(plan->tile_rows, share->run_end - left->start);
    left->start += tile->count;

    tile->first.address[WEIGHT] = share->next_row.address[WEIGHT];
#pragma GCC unroll PER_ROW_OPERANDS
    for (int operand = 0; operand < PER_ROW_OPERANDS; operand++) {
        tile->first.address[operand] = share->next_row.address[operand];
        share->next_row.address[operand] += (uintptr_t)tile->count * share->pass.strides[operand];
    }
    if (share->pass.streams_sum) tile->first.address[X] = tile->sum_copy;
    if (plan->scratch.buffers_bytes > 0) point_into_buffers(plan, tile);
    if (plan->call->groups > 1) number_groups(plan->call->groups, tile);
}

#endif
