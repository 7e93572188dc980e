/* dweight is `pairs` over blocks of rows (docs/numerics.md). A share takes consecutive blocks and
 * adds each pair of siblings as soon as both are done, so it holds a short stack of partial rows
 * however many rows there are. Then the shares' stacks are joined in the same way. */
#ifndef CPU_PARTIALS_H
#define CPU_PARTIALS_H

#include "steps.h"

#define MOST_LEVELS 14 /* of a tree over the most blocks that there can be */

/* One share's stack. A row adds its terms into `top`. */
typedef struct partials {
    char *top;
    int64_t rows_added; /* to `top`, whose content is unknown until one is */
    int64_t rows_left;  /* of this share, in this piece and later ones */
    int64_t first_block, block;
} partials;

static void add_partial(const cpu_job *job, char *into, const char *from, int64_t bytes) {
    if (job->in_f64) {
#pragma omp simd
        for (int64_t i = 0; i < bytes / 8; i++) ((double *)into)[i] += ((const double *)from)[i];
        return;
    }
    for (int64_t at = 0; at < bytes; at += 4 * LANES)
        vec_store(into + at, RMS_F32,
                  vec_add(vec_load(into + at, RMS_F32), vec_load(from + at, RMS_F32)), false);
}

/* Also gives the share's rows, which are whole blocks. */
static partials begin_partials(const cpu_job *job, int index, int64_t *first_row,
                               int64_t *end_row) {
    const int64_t first = part_start(job->blocks, index, job->shares);
    const int64_t before = job->call->rows_before,
                  blocks_before = before ? before / job->block_rows : 0;
    *first_row = first * job->block_rows;
    *end_row =
        min(part_start(job->blocks, index + 1, job->shares) * job->block_rows, job->call->rows);
    /* Earlier pieces left one partial row for each bit of their number of blocks. */
    return (partials){.top = scratch_of(job, index) +
                             __builtin_popcountll((uint64_t)blocks_before) * job->partial_bytes,
                      .rows_added = before - blocks_before * job->block_rows,
                      .rows_left = *end_row - *first_row + job->call->rows_after,
                      .first_block = first,
                      .block = first + blocks_before};
}

/* One group's part of `top`, for code that adds into it whether or not it is new. */
static void *cleared_part(const cpu_job *job, const partials *stack, int64_t group) {
    if (!stack->top) return NULL;
    char *part = stack->top + group * job->group_bytes;
    return stack->rows_added < job->whole->groups ? memset(part, 0, (size_t)job->group_bytes)
                                                  : part;
}

static void count_rows(const cpu_job *job, partials *stack, int64_t count) {
    stack->rows_added += count;
    stack->rows_left -= count;
    if (stack->rows_added < job->block_rows && stack->rows_left > 0) return;
    const int64_t end = ++stack->block, bytes = job->partial_bytes;
    for (int64_t size = 2; (end & (size - 1)) == 0 && end - size >= stack->first_block; size *= 2) {
        add_partial(job, stack->top - bytes, stack->top, bytes);
        stack->top -= bytes;
    }
    stack->top += bytes;
    stack->rows_added = 0;
}

/* The blocks in the stack entry that starts at `block`: the largest whole subtree before `end`. */
static int64_t subtree_size(int64_t block, int64_t end) {
    int64_t size = 1;
    while ((block & size) == 0 && block + 2 * size <= end) size *= 2;
    return size;
}

/* Adds up those bytes of all stacks, into the first entry of the first. */
static void join_stacks(const cpu_job *job, int64_t offset, int64_t bytes) {
    char *waiting[MOST_LEVELS + 1] = {NULL};
    int depth = 0;
    int64_t block = 0;
    for (int index = 0; index < job->shares; index++) {
        const int64_t end = part_start(job->blocks, index + 1, job->shares);
        for (char *entry = scratch_of(job, index); block < end; entry += job->partial_bytes) {
            const int64_t size = subtree_size(block, end);
            waiting[depth++] = entry + offset;
            for (int64_t sibling = size; block & sibling; sibling *= 2, depth--)
                add_partial(job, waiting[depth - 2], waiting[depth - 1], bytes);
            block += size;
        }
    }
    for (; depth > 1; depth--) add_partial(job, waiting[depth - 2], waiting[depth - 1], bytes);
}

/* Writes one share's part of one group's columns. */
static void write_dweight(const cpu_job *job, int index, int64_t group, bool paired) {
    const rms_call *call = job->call;
    const int64_t vectors = (call->width + LANES - 1) / LANES, size = job->in_f64 ? 8 : 4;
    const int64_t first = part_start(vectors, index, job->shares) * LANES;
    const int64_t end = part_start(vectors, index + 1, job->shares) * LANES;
    const int64_t offset = group * job->group_bytes;
    const uintptr_t totals = (uintptr_t)(scratch_of(job, 0) + offset);
    const uintptr_t target =
        (uintptr_t)rms_address(call->dweight->buffer) + (uintptr_t)(group * call->width * size);
    join_stacks(job, offset + first * size, (end - first) * size);
    if (job->in_f64) {
        join_stacks(job, offset + job->group_bytes / 2 + first * size, (end - first) * size);
        const double *total = (const double *)totals, *large = total + job->group_bytes / 16;
        double *dweight = (double *)target;
        for (int64_t i = first; i < min(end, call->width); i++) {
            const double old = call->accumulate ? dweight[i] : 0,
                         unit = large[i] == 0 ? 1 : LARGE_TERM_UNIT;
            dweight[i] =
                large[i] == 0 ? old + total[i] : (large[i] + total[i] / unit + old / unit) * unit;
        }
        return;
    }
    const format f = {.of = {[X] = RMS_F32, [OUT] = RMS_F32}};
    const row r = {{[X] = totals, [OUT] = target}};
    const int64_t width = call->width;
    const bool accumulate = call->accumulate;
    for (int64_t i = first; i < end; i += LANES) {
        vec total = vec_add(load(&r, &f, X, i, LANES), vec_splat(0));
        if (paired) total = vec_unpair(total);
        if (accumulate) total = vec_add(load(&r, &f, OUT, i, width - i), total);
        store(&r, &f, OUT, i, width - i, total, false);
    }
}

#endif
