/* Sums dweight over the rows, in an order that does not depend on the number of threads.
 *
 * docs/numerics.md cuts the rows into blocks. Each block's rows are added up in turn, into a
 * partial row, and then the blocks are added in pairs, as a binary tree:
 *
 *     blocks    0   1   2   3   4   5   6
 *                \ /     \ /     \ /    |
 *                 +       +       +     |
 *                  \     /         \   /
 *                     +              +
 *                       \          /
 *                            +
 *
 * A share has consecutive blocks, and adds two siblings as soon as it has both. So it holds only a
 * short stack of partial rows, however many rows there are. Each entry is the sum of a complete
 * subtree: a share with blocks 1 to 6 above would end with 1, 2..3, 4..5 and 6. When all shares are
 * done, write_dweight carries on with the same tree over the entries of all stacks.
 *
 * A partial row has a part for each group. In f32, a part is padded to whole vectors, whose lanes
 * are in the paired order if the pass is paired. In f64, a part is two padded rows, the second of
 * which holds the large terms of extreme.h. */
#ifndef CPU_KERNELS_DWEIGHT_H
#define CPU_KERNELS_DWEIGHT_H

#include "addresses.h"
#include "elements.h"
#include "extreme.h"

/* Adds so many bytes of one partial row to another. That must be a whole number of vectors. */
static void add_partial(const cpu_plan *plan, char *to, const char *from, int64_t bytes) {
    if (plan->in_f64) {
        const int64_t count = bytes / (int64_t)sizeof(double);
#pragma omp simd
        for (int64_t i = 0; i < count; i++) ((double *)to)[i] += ((const double *)from)[i];
        return;
    }
    for (int64_t at = 0; at < bytes; at += sizeof(vec)) {
        const vec sum = vec_add(vec_load(to + at, RMS_F32), vec_load(from + at, RMS_F32));
        vec_store(to + at, RMS_F32, sum, false);
    }
}

/* --- One share's stack --- */

typedef struct partial_stack {
    /* The partial row of the current block, or NULL if the call has no dweight. A group's part of
     * it has unknown content until that group's first row has been added. */
    char *top;
    int64_t rows_in_top;
    int64_t rows_left; /* of this share, in this piece and in later ones */
    int64_t first_block, current_block;
} partial_stack;

/* `rows` are the share's. If the call comes in pieces, this resumes after the previous piece. */
INLINE partial_stack begin_partial_stack(const cpu_plan *plan, int share_index, range rows) {
    const rms_call *call = plan->call;
    if (!call->dweight) return (partial_stack){0};
    const int64_t first_block = blocks_of_share(plan, share_index).start;
    partial_stack stack = {.top = (char *)partials_address(plan, share_index),
                           .rows_left = rows.end - rows.start + call->rows_after * call->groups,
                           .first_block = first_block,
                           .current_block = first_block};
    if (call->rows_before > 0) {
        /* The earlier pieces left one entry for each bit that is set in their number of blocks. */
        const int64_t rows_before = call->rows_before * call->groups;
        const int64_t blocks_before = rows_before / plan->dweight.block_rows;
        stack.top += __builtin_popcountll((uint64_t)blocks_before) * plan->dweight.partial_bytes;
        stack.rows_in_top = rows_before % plan->dweight.block_rows;
        stack.current_block = blocks_before;
    }
    return stack;
}

INLINE int64_t rows_left_in_block(const cpu_plan *plan, const partial_stack *stack) {
    return plan->dweight.block_rows - stack->rows_in_top;
}

/* How many of the next rows are the first of their group in this block. It may be negative. */
INLINE int64_t groups_not_in_top(const cpu_plan *plan, const partial_stack *stack) {
    return plan->call->groups - stack->rows_in_top;
}

/* The part of `top` that the next row adds to, given its group, and cleared if it is the first to.
 * It is NULL if the call has no dweight. */
static void *initialized_partial(const cpu_plan *plan, const partial_stack *stack, int64_t group) {
    if (!stack->top) return NULL;
    char *part = stack->top + group * plan->dweight.group_bytes;
    if (groups_not_in_top(plan, stack) > 0) memset(part, 0, (size_t)plan->dweight.group_bytes);
    return part;
}

/* Records that rows were added to `top`. If they complete its block, this adds up every subtree
 * that ends with that block and lies within the share, and then begins the next block. */
static void count_added_rows(const cpu_plan *plan, partial_stack *stack, int64_t rows) {
    stack->rows_in_top += rows;
    stack->rows_left -= rows;
    if (rows_left_in_block(plan, stack) > 0 && stack->rows_left > 0) return;

    const int64_t end = stack->current_block + 1, bytes = plan->dweight.partial_bytes;
    for (int64_t size = 2; is_multiple(end, size) && end - size >= stack->first_block; size *= 2) {
        add_partial(plan, stack->top - bytes, stack->top, bytes);
        stack->top -= bytes;
    }
    stack->top += bytes;
    stack->rows_in_top = 0;
    stack->current_block = end;
}

/* --- Joining the stacks --- */

/* The number of blocks in the entry that starts at `block`, in a share whose blocks stop at `end`.
 * That entry is the largest subtree that starts there and fits. */
static int64_t blocks_in_entry(int64_t block, int64_t end) {
    int64_t size = 1;
    while (is_multiple(block, 2 * size) && block + 2 * size <= end) size *= 2;
    return size;
}

/* Adds up one range of bytes of all entries of all stacks. The total is left in the first share's
 * first entry. Threads may do this at the same time, for ranges that do not overlap. */
static void join_stacks(const cpu_plan *plan, int64_t offset, int64_t bytes) {
    /* Subtrees that wait for a sibling: at most one of each size, and the one that just came. */
    char *waiting[LOG2_LARGEST_BLOCK_CAP + 2] = {NULL};
    int depth = 0;
    int64_t block = 0; /* each share starts where the one before it ends */
    for (int share_index = 0; share_index < plan->shares; share_index++) {
        const int64_t end = blocks_of_share(plan, share_index).end;
        char *entry = (char *)partials_address(plan, share_index);
        while (block < end) {
            const int64_t size = blocks_in_entry(block, end);
            waiting[depth++] = entry + offset;
            /* A subtree has a sibling before it for as long as this bit of its start is set. */
            for (int64_t sibling_size = size; block & sibling_size; sibling_size *= 2, depth--)
                add_partial(plan, waiting[depth - 2], waiting[depth - 1], bytes);
            block += size;
            entry += plan->dweight.partial_bytes;
        }
    }
    for (; depth > 1; depth--) add_partial(plan, waiting[depth - 2], waiting[depth - 1], bytes);
}

/* Joins some columns of the row that starts `row_offset` bytes into each entry. Returns that row of
 * the total. */
static const void *join_columns(const cpu_plan *plan, int64_t row_offset, range columns) {
    const int64_t size = rms_dtype_size(working_dtype(plan));
    join_stacks(plan, row_offset + columns.start * size, (columns.end - columns.start) * size);
    return (const void *)(partials_address(plan, 0) + (uintptr_t)row_offset);
}

/* --- Writing dweight --- */

static void write_dweight_in_f32(const cpu_plan *plan, int64_t group, range columns, bool paired) {
    const float *totals = join_columns(plan, group * plan->dweight.group_bytes, columns);
    const row_view dweight = {.address = row_address(plan, plan->call->dweight, group),
                              .dtype = RMS_F32};
    const int64_t width = plan->width;
    const bool accumulates = plan->call->accumulate;
    for (int64_t i = columns.start; i < columns.end; i += LANES) {
        vec total = vec_add(vec_load(totals + i, RMS_F32), vec_splat(0)); /* turns -0 into 0 */
        if (paired) total = vec_unpair(total);
        if (accumulates) total = vec_add(load(dweight, i, width - i), total);
        store(dweight, i, width - i, total, false);
    }
}

/* It adds in units of LARGE_TERM_UNIT, so that it overflows only if its result does. */
INLINE double add_large_terms(double large_units, double total, double old) {
    return (large_units + total / LARGE_TERM_UNIT + old / LARGE_TERM_UNIT) * LARGE_TERM_UNIT;
}

static void write_dweight_in_f64(const cpu_plan *plan, int64_t group, range columns) {
    const int64_t group_bytes = plan->dweight.group_bytes;
    const double *totals = join_columns(plan, group * group_bytes, columns);
    const double *large = join_columns(plan, group * group_bytes + group_bytes / 2, columns);
    double *dweight = (double *)rms_address(plan->call->dweight->buffer) + group * plan->width;
    const int64_t end = min(columns.end, plan->width);
    const bool accumulates = plan->call->accumulate;
#pragma omp simd
    for (int64_t i = columns.start; i < end; i++) {
        const double old = accumulates ? dweight[i] : 0;
        dweight[i] = large[i] == 0 ? old + totals[i] : add_large_terms(large[i], totals[i], old);
    }
}

/* Writes this share's part of one group's columns. The columns are divided by whole vectors. */
static void write_dweight(const cpu_plan *plan, int share_index, int64_t group, bool paired) {
    const range vectors =
        nth_part(divide_rounding_up(plan->width, LANES), share_index, plan->shares);
    const range columns = {.start = vectors.start * LANES, .end = vectors.end * LANES};
    /* The plugin ABI gives dweight the working dtype. */
    if (plan->in_f64) {
        write_dweight_in_f64(plan, group, columns);
    } else {
        write_dweight_in_f32(plan, group, columns, paired);
    }
}

#endif
