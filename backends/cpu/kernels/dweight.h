/* The loops over partial rows of dweight. ../partial_stack.h explains the order of the sum. */
#ifndef CPU_KERNELS_DWEIGHT_H
#define CPU_KERNELS_DWEIGHT_H

#include "../partial_stack.h"
#include "elements.h"

/* Ends the block for the vector at `offset` bytes into each partial row. `sum` is that vector's
 * value in the finished entry, and `stack` and `siblings` are what end_block left and returned. */
INLINE void add_to_siblings(const partial_stack *stack, int siblings, int64_t offset, vec sum) {
    char *lowest = (char *)stack->top - stack->entry_bytes + offset;
    for (char *entry = lowest + siblings * stack->entry_bytes; entry > lowest;) {
        entry -= stack->entry_bytes;
        sum = vec_add(vec_load(entry, RMS_F32), sum);
    }
    vec_store(lowest, RMS_F32, sum, false);
}

/* Ends the block for some columns of each of so many groups. */
OUT_OF_LINE void end_block_of_columns(partial_stack *stack, int64_t groups, range columns) {
    const char *finished = (const char *)stack->top;
    const int siblings = end_block(stack);
    for (int64_t group = 0; siblings > 0 && group < groups; group++) {
        for (int64_t i = columns.start; i < columns.end; i += LANES) {
            const int64_t offset = group * stack->group_bytes + i * (int64_t)sizeof(float);
            add_to_siblings(stack, siblings, offset, vec_load(finished + offset, RMS_F32));
        }
    }
}

static void add_partial(void *to, const void *from, int64_t bytes, rms_dtype dtype) {
    if (dtype == RMS_F64) {
        const int64_t count = bytes / (int64_t)sizeof(double);
#pragma omp simd
        for (int64_t i = 0; i < count; i++) ((double *)to)[i] += ((const double *)from)[i];
        return;
    }
    for (int64_t i = 0; i < bytes / (int64_t)sizeof(float); i += LANES) {
        const vec sum = vec_add(load(floats(to), i, LANES), load(floats(from), i, LANES));
        store(floats(to), i, LANES, sum, TO_CACHE);
    }
}

static void write_dweight(const float *total, line dweight, range columns, bool paired,
                          bool accumulate) {
    dweight.paired = false; /* it already is, but this lets the compiler drop the paired code */
    for (int64_t i = columns.start; i < columns.end; i += LANES) {
        vec sum = vec_add(load(floats(total), i, LANES), vec_splat(0)); /* turns -0 into 0 */
        if (paired) sum = vec_unpair(sum);
        if (accumulate) sum = vec_add(load(dweight, i, columns.end - i), sum);
        store(dweight, i, columns.end - i, sum, TO_CACHE);
    }
}

#endif
