/* The loops over partial rows of dweight and dbias. ../partial_stack.h explains the order of the
 * sum. */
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

/* Takes one or two vectors, each of `count` elements. */
INLINE void write_total(const reduced_operands *at, int64_t i, int vectors, int64_t count) {
    vec sum[2];
    EACH_VECTOR (v, vectors) {
        const int64_t start = i + v * LANES;
        sum[v] = vec_add(load(floats(at->total), start, LANES), vec_splat(0)); /* turns -0 into 0 */
        if (at->paired && !at->output.paired) sum[v] = vec_unpair(sum[v]);
        if (at->accumulate) sum[v] = vec_add(load(at->output, start, count), sum[v]);
    }
    store_vectors(at->output, i, vectors, count, sum, (store_mode){.streams = at->streams});
}

INLINE void write_totals(const reduced_operands *given, range columns, rms_dtype dtype,
                         bool stays_paired) {
    reduced_operands at = *given; /* a copy, which no store can change */
    at.output.dtype = dtype;
    at.output.paired = stays_paired;
    int64_t i = columns.start;
    for (; i + STEP <= columns.end; i += STEP) {
        if (at.ahead) prefetch(at.output, i, STEP, at.ahead);
        write_total(&at, i, 2, LANES);
    }
    for (; i < columns.end; i += LANES) write_total(&at, i, 1, columns.end - i);
}

static void write_dweight(const reduced_operands *operands, range columns) {
    switch (operands->output.dtype) {
    case RMS_F32: write_totals(operands, columns, RMS_F32, false); break;
    case RMS_F16: write_totals(operands, columns, RMS_F16, false); break;
    case RMS_BF16:
        if (operands->paired) {
            write_totals(operands, columns, RMS_BF16, true);
        } else {
            write_totals(operands, columns, RMS_BF16, false);
        }
        break;
    case RMS_F64:
    case RMS_DTYPE_NONE: __builtin_unreachable();
    }
}

#endif
