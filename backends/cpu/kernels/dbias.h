/* Adds a tile's dy to dbias. That sum has the order of dweight's, which ../partial_stack.h
 * explains, and its terms are those of dweight for an x_hat of 1. */
#ifndef CPU_KERNELS_DBIAS_H
#define CPU_KERNELS_DBIAS_H

#include "channels_first/dweight.h"
#include "dweight.h"
#include "f64/segment.h"

INLINE void add_terms(line partial, bool starts_block, line dy, int64_t i, int64_t count) {
    const vec so_far = starts_block ? vec_splat(0) : load(partial, i, LANES);
    store(partial, i, LANES, vec_add(so_far, load(dy, i, count)), TO_CACHE);
}

INLINE void add_rows_to_dbias(const norm_tile *tile, rms_dtype dtype, partial_stack *stack) {
    const int64_t width = tile->width;
    for (int64_t row = 0; row < tile->rows; row++) {
        const bool starts_block = stack->rows_in_top == 0;
        for (int64_t group = 0; group < tile->groups; group++) {
            const line dy = line_from(line_as(tile->dy, row, dtype, dbias_is_paired(dtype, false)),
                                      group * width);
            const line partial =
                floats((const float *)(stack->top + (uintptr_t)(group * stack->group_bytes)));
            int64_t i = 0;
#pragma GCC unroll 2
            for (; i + LANES <= width; i += LANES) add_terms(partial, starts_block, dy, i, LANES);
            if (i < width) add_terms(partial, starts_block, dy, i, remainder_of(width, LANES));
        }
        if (count_rows(stack, 1)) end_block_of_columns(stack, tile->groups, (range){0, width});
    }
}

INLINE void add_channels_to_dbias(const norm_tile *tile, rms_dtype dtype, dweight_factors *factors,
                                  partial_stack *stack) {
    const partial_stack before_tile = *stack;
    for (int64_t first = 0; first < tile->width; first += LANES) {
        const int64_t channels = min(LANES, tile->width - first);
        for (int64_t c = 0; c < channels; c++) {
            const line dy = line_as(tile->dy, first + c, dtype, false);
            for (int64_t i = 0; i < tile->rows; i += LANES) {
                prefetch(dy, i, LANES, tile->dy.stride);
                keep_factors(&factors[i / LANES], c, vec_splat(1), load(dy, i, tile->rows - i));
            }
        }
        *stack = before_tile;
        add_channels_to_dweight(factors, tile->rows, first, channels, stack);
    }
}

OUT_OF_LINE void add_to_dbias_in_f64(const norm_tile *tile, partial_stack *stack) {
    const int64_t bytes = tile->groups * stack->group_bytes;
    f64_buffer buffer;
    for (int64_t row = 0; row < tile->rows; row++) {
        char *entry = (char *)stack->top;
        if (stack->rows_in_top == 0) memset(entry, 0, (size_t)bytes);
        for (int64_t group = 0; group < tile->groups; group++) {
            const line dy = line_from(nth_line(tile->dy, row), group * tile->width);
            double *partial = (double *)(entry + group * stack->group_bytes);
            for (int64_t start = 0; start < tile->width; start += SEGMENT) {
                const row_segment segment = segment_at(start, tile->width);
                add_partial(partial + start, read_segment(dy, segment, 0, buffer),
                            segment.count * (int64_t)sizeof(double), RMS_F64);
            }
        }
        if (!count_rows(stack, 1)) continue;
        for (int siblings = end_block(stack); siblings > 0; siblings--, entry -= stack->entry_bytes)
            add_partial(entry - stack->entry_bytes, entry, bytes, RMS_F64);
    }
}

INLINE void add_to_dbias_from(const norm_tile *tile, rms_dtype dtype, float *work,
                              partial_stack *stack) {
    if (work) {
        add_channels_to_dbias(tile, dtype, (dweight_factors *)work, stack);
    } else {
        add_rows_to_dbias(tile, dtype, stack);
    }
}

static void add_to_dbias(const norm_tile *given, bool in_f64, float *work, partial_stack *stack) {
    const norm_tile tile = *given; /* a copy, which no store can change */
    switch (in_f64 ? RMS_F64 : tile.dy.dtype) {
    case RMS_F32: add_to_dbias_from(&tile, RMS_F32, work, stack); break;
    case RMS_F16: add_to_dbias_from(&tile, RMS_F16, work, stack); break;
    case RMS_BF16: add_to_dbias_from(&tile, RMS_BF16, work, stack); break;
    case RMS_F64: add_to_dbias_in_f64(given, stack); break;
    case RMS_DTYPE_NONE: __builtin_unreachable();
    }
}

#endif
