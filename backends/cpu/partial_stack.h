/* dweight is summed over the rows in an order that does not depend on the number of threads. dbias
 * is summed in the same way, in partial rows of its own, and through the same functions.
 *
 * docs/reference/numerics.md cuts the rows into blocks. Each block's rows are added up in turn,
 * into a partial row, and then the blocks are added in pairs, as a binary tree:
 *
 *     blocks    0   1   2   3   4   5   6
 *                \ /     \ /     \ /    |
 *                 +       +       +     |
 *                  \     /         \   /
 *                     +              +
 *                       \          /
 *                            +
 *
 * A thread has consecutive blocks, and adds two siblings as soon as it has both. So it holds only a
 * short stack of partial rows, however many rows there are. Each entry is the sum of a complete
 * subtree: a thread with blocks 1 to 6 above would end with 1, 2..3, 4..5 and 6. At the end,
 * pipeline/dweight.c carries on with the same tree over the entries of all stacks.
 *
 * Columns are independent. So a stage may take some columns through some rows with a copy of the
 * stack's position, and then take other columns through the same rows with another copy. */
#ifndef CPU_PARTIAL_STACK_H
#define CPU_PARTIAL_STACK_H

#include "integers.h"

typedef struct partial_stack {
    /* The current block's partial row, at the tile's first group, or 0 if the call has no dweight.
     * Its content is unknown until a row has been added. */
    uintptr_t top;
    int64_t entry_bytes; /* from one partial row to the next */
    int64_t group_bytes; /* from one group to the next, within a partial row */
    int64_t block_rows, rows_in_top;
    int64_t rows_left; /* of this thread, in this piece of the call and in later ones */
    int64_t first_block, current_block;
} partial_stack;

INLINE int64_t rows_until_block_ends(const partial_stack *stack) {
    return min(stack->block_rows - stack->rows_in_top, stack->rows_left);
}

/* Records that rows were added to `top`, and returns whether that ends the block. */
INLINE bool count_rows(partial_stack *stack, int64_t rows) {
    stack->rows_in_top += rows;
    stack->rows_left -= rows;
    return rows_until_block_ends(stack) == 0;
}

/* Begins the next block, and returns how many entries beneath the finished one are its siblings.
 * The caller must add the finished entry to each of those in turn, going down. That leaves their
 * sum in the entry just beneath the new `top`. */
INLINE int end_block(partial_stack *stack) {
    const int64_t end = ++stack->current_block;
    int siblings = 0;
    for (int64_t size = 2; is_multiple(end, size) && end - size >= stack->first_block; size *= 2)
        siblings++;
    stack->top += (uintptr_t)((1 - siblings) * stack->entry_bytes);
    stack->rows_in_top = 0;
    return siblings;
}

#endif
