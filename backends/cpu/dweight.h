/* dweight is `pairs` over blocks of rows (docs/numerics.md). A thread takes consecutive blocks and
 * adds each pair of siblings as soon as both are done, so it holds a short stack of partial rows
 * however many rows there are. Then the threads' stacks are joined in the same way.
 *
 * A call that comes in pieces is one share, whose stack waits in the scratch between them. */
#ifndef CPU_DWEIGHT_H
#define CPU_DWEIGHT_H

#include "kernels.h"
#include "quad.h"

typedef struct block_plan {
    const kernels *kernels;
    int64_t block_rows, blocks;
    int shares;
    int64_t pitch; /* elements from one partial row to the next */
    int64_t depth; /* partial rows in each share's stack */
} block_plan;

/* One share's stack. A kernel adds a row's terms into `top`, then calls partials_count_rows. */
typedef struct partials {
    const block_plan *plan;
    void *bottom, *top; /* f32; an f64 call has one row of f64, then one of quad */
    int64_t rows_added; /* to `top`, which counts as zeros until one is */
    int64_t rows_left;  /* of this share, in this piece and later ones */
    int64_t first_block, block;
} partials;

/* Cuts the rows into blocks, for at most `shares` shares. */
block_plan plan_blocks(const rms_call *call, const kernels *with, int shares);
int64_t plan_scratch_size(const block_plan *plan, const rms_call *call);

/* Sets the share's rows, and starts its stack in the call's scratch. */
partials partials_begin(const block_plan *plan, int index, share *work);
void partials_close_block(partials *stack);

/* Past the last partial row that holds anything. */
INLINE float *partials_end(const partials *stack) {
    return (float *)stack->top + (stack->rows_added ? stack->plan->pitch : 0);
}

INLINE void partials_count_rows(partials *stack, int64_t count) {
    stack->rows_added += count;
    stack->rows_left -= count;
    if (stack->rows_added == stack->plan->block_rows || stack->rows_left == 0)
        partials_close_block(stack);
}

/* Once every share is done: joins their stacks and writes dweight, for one slice of the columns. */
void dweight_finish(const block_plan *plan, const rms_call *call, int slice);

/* Where part `index` begins, when `count` items are dealt evenly into `parts`. */
INLINE int64_t part_start(int64_t count, int index, int parts) {
    return parts == 1 ? count * index : count / parts * index + min(index, count % parts);
}

#endif
