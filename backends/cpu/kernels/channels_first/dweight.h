/* dweight for a channels-first tile. It is a sum over the rows, and those lie along a vector's
 * lanes. So the write stage keeps its two factors for 16 channels, and this transposes and adds
 * them. */
#ifndef CPU_KERNELS_CHANNELS_FIRST_DWEIGHT_H
#define CPU_KERNELS_CHANNELS_FIRST_DWEIGHT_H

#include "../dweight.h"
#include "../steps.h"

/* The write stage keeps the factors of so many rows at a time, so that they stay in the L1 cache.
 */
enum { FACTOR_ROWS = 64 };

/* The factors of 16 rows in 16 channels. An array of these covers FACTOR_ROWS rows. */
typedef struct dweight_factors {
    float x_hat[LANES][LANES], dy[LANES][LANES]; /* by channel, and then by row */
    float padding[LANES]; /* keeps one channel of all rows from falling into a few sets of the cache
                           */
} dweight_factors;

INLINE void keep_factors(dweight_factors *factors, int64_t channel, vec x_hat, vec dy) {
    vec_store(factors->x_hat[channel], RMS_F32, x_hat, false);
    vec_store(factors->dy[channel], RMS_F32, dy, false);
}

/* Adds all rows to the columns of dweight from `first_channel` on, and moves the stack past them.
 * The factors have so many channels, and this fills the others with zeros. */
OUT_OF_LINE void add_channels_to_dweight(dweight_factors *factors, int64_t rows,
                                         int64_t first_channel, int64_t channels,
                                         partial_stack *given) {
    for (int64_t channel = channels; channel < LANES; channel++) {
        for (int64_t i = 0; i < rows; i += LANES)
            keep_factors(&factors[i / LANES], channel, vec_splat(0), vec_splat(0));
    }

    partial_stack stack = *given; /* a copy, which can stay in registers */
    const int64_t offset = first_channel * (int64_t)sizeof(float);
    vec partial =
        stack.rows_in_top > 0 ? vec_load((const char *)stack.top + offset, RMS_F32) : vec_splat(0);
    range block = {0, rows_until_block_ends(&stack)};
    for (int64_t first = 0; first < rows; first += VEC_TRANSPOSED_ROWS) {
        vec x_hat[VEC_TRANSPOSED_ROWS], dy[VEC_TRANSPOSED_ROWS];
        const dweight_factors *of_rows = &factors[(uint64_t)first / LANES];
        const int64_t lane = remainder_of(first, LANES);
        vec_load_transposed((const char *)&of_rows->x_hat[0][lane], sizeof of_rows->x_hat[0],
                            x_hat);
        vec_load_transposed((const char *)&of_rows->dy[0][lane], sizeof of_rows->dy[0], dy);
        if (LIKELY(first + VEC_TRANSPOSED_ROWS < min(block.end, rows))) {
            EACH_VECTOR (k, VEC_TRANSPOSED_ROWS)
                partial = add_dweight_term(partial, dy[k], x_hat[k]);
            continue;
        }
        EACH_VECTOR (k, VEC_TRANSPOSED_ROWS) {
            if (first + k == rows) break;
            partial = add_dweight_term(partial, dy[k], x_hat[k]);
            if (first + k + 1 < block.end) continue;
            count_rows(&stack, block.end - block.start);
            add_to_siblings(&stack, end_block(&stack), offset, partial);
            partial = vec_splat(0);
            block = (range){block.end, block.end + rows_until_block_ends(&stack)};
        }
    }
    if (block.start < rows) {
        count_rows(&stack, rows - block.start);
        vec_store((char *)stack.top + offset, RMS_F32, partial, false);
    }
    *given = stack;
}

#endif
