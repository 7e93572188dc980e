/* Divides a call among threads, and its rows into the blocks of dweight. */
#ifndef CPU_PLAN_SHARES_H
#define CPU_PLAN_SHARES_H

#include "plan.h"

/* Threads share a row only if each gets at least this many columns, since they must meet twice. */
#define MIN_COLUMNS_PER_THREAD (4 * SEGMENT)

/* Rows in one block of dweight, as docs/reference/numerics.md defines them. */
static inline void plan_blocks(cpu_plan *plan) {
    const rms_call *call = plan->call;
    const int64_t rows = call->rows_before + call->rows + call->rows_after;
    int log2_cap = LOG2_LARGEST_BLOCK_CAP;
    while (log2_cap > LOG2_SMALLEST_BLOCK_CAP &&
           plan->width > 1 << (LOG2_VALUES_IN_ALL_BLOCKS - log2_cap))
        log2_cap--;
    dweight_plan *dweight = &plan->dweight;
    dweight->block_rows = max(MIN_BLOCK_ROWS, ((rows - 1) >> log2_cap) + 1);
    /* The first case spares a small call a division. */
    dweight->blocks = rows <= MIN_BLOCK_ROWS ? 1 : divide_rounding_up(rows, dweight->block_rows);
    dweight->group_bytes = plan->in_f64 ? 2 * round_up(plan->width, LINK) * (int64_t)sizeof(double)
                                        : round_up(plan->width, LANES) * (int64_t)sizeof(float);
    const int64_t row_bytes = call->groups * dweight->group_bytes;
    dweight->dbias_offset = call->dweight ? row_bytes : 0;
    dweight->entry_bytes = dweight->dbias_offset + (call->dbias ? row_bytes : 0);
}

static inline void plan_shares(cpu_plan *plan, int threads) {
    const rms_call *call = plan->call;
    /* Between the pieces of a call, one stack of partial rows waits in the scratch. */
    if (call->rows_before > 0 || call->rows_after > 0) threads = 1;
    const int64_t parts = has_reduced_output(call) ? plan->dweight.blocks : call->rows;
    plan->division = BY_ROWS;
    plan->shares = (int)min(threads, parts);
    if (threads == 1 || !leaves_threads_idle(parts, threads)) return;

    const bool can_share_rows = call->groups == 1 && !call->gate && !call->exact_sum &&
                                !plan->has_affine_stage && !plan->in_f64 && !plan->channels_first &&
                                plan->transposed_count == 0;
    if (call->groups > parts) {
        plan->division = BY_GROUPS;
        plan->shares = (int)min(threads, call->groups);
    } else if (can_share_rows && plan->width >= threads * MIN_COLUMNS_PER_THREAD) {
        plan->division = BY_COLUMNS;
        plan->span_columns = SEGMENT;
        /* Aim for 16 spans a thread. Rounding their length up leaves at least 8, so the shares
         * differ little in size. */
        const int64_t most_spans = min(16L * threads, MAX_SPANS);
        while (plan->span_columns * most_spans < plan->width) plan->span_columns *= 2;
        plan->shares = (int)min(threads, divide_rounding_up(plan->width, plan->span_columns));
    }
}

#endif
