/* The loops that run the steps of steps.h over a tile's rows.
 *
 * A row is read from memory and summed, and later its outputs are written from the cache. Taken in
 * turn, those would leave the stores idle and then the loads. So a pass sums a little of a row in
 * one tile, then writes as much of a row in the tile before, and memory sees a steady copy.
 *
 * From the outside in: run_pass, pass_over_rows, pass_over_row, pass_over_segment, and then
 * write_range and sum_chains. The additions follow "The sum over a row" in docs/numerics.md. */
#ifndef CPU_KERNELS_PASSES_H
#define CPU_KERNELS_PASSES_H

#include "steps.h"
#include "tile.h"

/* What a pass is given, other than its tiles. */
typedef struct pass_setup {
    /* These hold for all rows of a share. */
    norm_format format;
    int64_t width;
    uintptr_t strides[NORM_OPERANDS]; /* as row_of_tile takes them */
    float weight_offset;
    bool has_dsum;
    bool prefetches;
    bool streams_out;         /* OUT is written with streaming stores */
    bool streams_sum;         /* X is a copy in the scratch, which is then streamed to SUM */
    bool reverses_segments;   /* OUT is streamed from each segment's end to its start */
    int64_t floats_per_group; /* in a partial row of dweight */

    /* These are set before each call that writes rows. */
    float *dweight_partial;          /* the partial row that the rows add to, or NULL */
    int64_t rows_that_start_partial; /* so many of the first rows are their group's first in it */
} pass_setup;

/* A row that is being summed and a row that is being written. Either may be missing. */
typedef struct row_pair {
    norm_row summed, written;
    bool sums, writes;
    row_factors factors; /* of the written row */

    /* These are constants once the pass is inlined. */
    bool unrolls_segments;   /* whole segments have code of their own, with no loop over links */
    bool alternates_by_link; /* the rows take turns after each link, not after each segment */
} row_pair;

/* --- Prefetching --- */

INLINE bool has_one_input(const norm_format *format) {
    return !has(format, RESIDUAL) && !is_backward(format);
}

/* Prefetches the operands that come from memory. */
INLINE void prefetch_inputs(const row_pair *rows, const norm_format *format, int64_t i,
                            int64_t count, uintptr_t bytes_ahead) {
    /* A single input reaches twice as far, to have as many bytes on their way as two inputs do. */
    if (VEC_IS_ONE_REGISTER && has_one_input(format)) bytes_ahead *= 2;
    const norm_operand first_input = has(format, ADDEND) ? ADDEND : X;
    prefetch(view_of(&rows->summed, format, first_input), i, count, bytes_ahead);
    prefetch(view_of(&rows->summed, format, RESIDUAL), i, count, bytes_ahead);
    prefetch(view_of(&rows->summed, format, DY), i, count, bytes_ahead);
    if (rows->factors.has_dsum) /* only the write step reads dsum */
        prefetch(view_of(&rows->written, format, DSUM), i, count, bytes_ahead);
}

/* --- Writing --- */

/* Two vectors of 16-bit elements fill a cache line, so the write loop never takes fewer. */
#define WRITE_UNIT (2 * LANES)

/* The elements that one iteration of the write loop takes. */
INLINE int64_t write_stride(const row_pair *rows) {
    return rows->alternates_by_link ? LINK : WRITE_UNIT;
}

/* Each unit's index is XORed with `order_mask`, which may reverse the units within a segment. */
INLINE void write_units(const row_pair *rows, const norm_format *format, int64_t start,
                        int64_t length, int64_t order_mask, bool stream, bool prefetches) {
    for (int64_t i = start; i < start + length; i += write_stride(rows)) {
        if (__builtin_expect(prefetches, 0))
            prefetch_inputs(rows, format, i, write_stride(rows), PREFETCH_BYTES);
#pragma GCC unroll 4
        for (int64_t offset = 0; offset < write_stride(rows); offset += LANES) {
            const int64_t unit = (i + round_down(offset, WRITE_UNIT)) ^ order_mask;
            write_step(&rows->written, format, &rows->factors, unit + offset % WRITE_UNIT, LANES,
                       stream);
        }
    }
}

/* Writes part of one segment. `length` is a multiple of write_stride. */
INLINE void write_range(const pass_setup *pass, const row_pair *rows, const norm_format *format,
                        int64_t start, int64_t length, bool segment_is_whole) {
    if (pass->streams_out) {
        const bool reverses =
            format->dtype[OUT] == RMS_F32 && pass->reverses_segments && segment_is_whole;
        write_units(rows, format, start, length, reverses ? SEGMENT - WRITE_UNIT : 0, true, true);
    } else {
        write_units(rows, format, start, length, 0, false, pass->prefetches);
    }
}

/* Writes the elements at the row's end that do not fill a write_stride. */
INLINE void write_end_of_row(const row_pair *rows, const norm_format *format, int64_t width) {
    for (int64_t count = remainder_of(width, write_stride(rows)); count > 0; count -= LANES)
        write_step(&rows->written, format, &rows->factors, width - count, count, false);
}

/* Copies part of the sum from the scratch to the caller's tensor, past the cache. The bytes move as
 * if they were f32, whatever their dtype. */
INLINE void stream_sum(const norm_row *row, const norm_format *format, int64_t start,
                       int64_t length) {
    const int64_t size = rms_dtype_size(format->dtype[X]);
    const char *from = (const char *)(row->address[X] + (uintptr_t)(start * size));
    char *to = (char *)(row->address[SUM] + (uintptr_t)(start * size));
    const int64_t bytes = length * size, streamed = round_down(bytes, sizeof(vec));
    for (int64_t at = 0; at < streamed; at += sizeof(vec))
        vec_store(to + at, RMS_F32, vec_load(from + at, RMS_F32), true);
    if (bytes > streamed) memcpy(to + streamed, from + streamed, (size_t)(bytes - streamed));
}

/* --- Summing a segment --- */

/* Adds one link to so many vectors of chains. */
INLINE void sum_link(const pass_setup *pass, const row_pair *rows, const norm_format *format,
                     vector_sums *chains, int vectors, int64_t i) {
    /* A processor may drop some of the write loop's quick burst of prefetches. So each line is
     * asked for again, a little later. */
    if (VEC_IS_ONE_REGISTER && !has_one_input(format) && pass->prefetches)
        prefetch_inputs(rows, format, i, vectors * LANES, PREFETCH_BYTES * 3 / 4);
#pragma GCC unroll 4
    for (int v = 0; v < vectors; v++)
        chains[v] =
            sum_step(&rows->summed, format, &rows->factors, chains[v], i + v * LANES, LANES);
}

/* Adds a last link that the row's end cuts short. The chains are copied, because a loop that is not
 * unrolled needs them in memory, and the other loops must keep them in registers. */
INLINE void sum_short_link(const row_pair *rows, const norm_format *format,
                           vector_sums chains[VECTORS_PER_LINK], int64_t i, int64_t end) {
    vector_sums in_memory[VECTORS_PER_LINK] = {chains[0], chains[1], chains[2], chains[3]};
#pragma GCC unroll 1
    for (vector_sums *chain = in_memory; i < end; i += LANES, chain++)
        *chain = sum_step(&rows->summed, format, &rows->factors, *chain, i, end - i);
    chains[0] = in_memory[0];
    chains[1] = in_memory[1];
    chains[2] = in_memory[2];
    chains[3] = in_memory[3];
}

/* Runs 2 or 4 adjacent vectors of chains from element `i` to the `end` of its segment, and adds
 * them in pairs. Only a whole segment can be `unrolled`. */
INLINE vector_sums sum_chains(const pass_setup *pass, const row_pair *rows,
                              const norm_format *format, int vectors, int64_t i, int64_t end,
                              bool unrolled) {
    vector_sums chains[VECTORS_PER_LINK] = {zero_sums(), zero_sums(), zero_sums(), zero_sums()};
    if (unrolled) {
#pragma GCC unroll 4
        for (int link = 0; link < LINKS_PER_SEGMENT; link++, i += LINK) {
            sum_link(pass, rows, format, chains, vectors, i);
            if (rows->alternates_by_link) write_range(pass, rows, format, i, LINK, true);
        }
    } else {
        for (; i + vectors * LANES <= end; i += LINK)
            sum_link(pass, rows, format, chains, vectors, i);
        if (i < end) sum_short_link(rows, format, chains, i, end);
    }
    const vector_sums first_pair = add_sums(chains[0], chains[1]);
    return vectors == 2 ? first_pair : add_sums(first_pair, add_sums(chains[2], chains[3]));
}

/* Writes one segment of the written row, as far as whole strides reach, and returns the sums of the
 * same segment of the summed row. */
INLINE vector_sums pass_over_segment(const pass_setup *pass, const row_pair *rows,
                                     const norm_format *format, int64_t start, int64_t length,
                                     bool unrolled) {
    const bool sum_chains_will_write = rows->alternates_by_link && unrolled;
    if (rows->writes && !sum_chains_will_write)
        write_range(pass, rows, format, start, round_down(length, write_stride(rows)),
                    length == SEGMENT);
    if (!rows->sums) return zero_sums();

    /* Backward has two sums, and may have registers for only half of the 64 chains at a time. */
    const bool by_halves = is_backward(format) && !VEC_IS_ONE_REGISTER;
    const int vectors = by_halves ? VECTORS_PER_LINK / 2 : VECTORS_PER_LINK;
    const int64_t end = start + length;
    vector_sums sums = sum_chains(pass, rows, format, vectors, start, end, unrolled);
    if (by_halves)
        sums = add_sums(sums,
                        sum_chains(pass, rows, format, vectors, start + LINK / 2, end, unrolled));
    if (has(format, RESIDUAL) && pass->streams_sum)
        stream_sum(&rows->summed, format, start, length);
    return sums;
}

/* --- Summing a row --- */

/* The segments' sums are added in pairs, the way that a binary counter carries: a sum waits on this
 * stack until its sibling of the same size is done. 48 levels are enough for 2^56 elements. */
typedef struct waiting_sums {
    vec squares[48], products[48];
} waiting_sums;

INLINE vector_sums add_waiting(const norm_format *format, const waiting_sums *stack, int level,
                               vector_sums sums) {
    sums.squares = vec_add(stack->squares[level], sums.squares);
    if (is_backward(format)) sums.products = vec_add(stack->products[level], sums.products);
    return sums;
}

/* Writes the written row, and returns the 16 lanes of each of the summed row's sums. */
INLINE vector_sums pass_over_row(const pass_setup *pass, const row_pair *rows,
                                 const norm_format *format) {
    const int64_t width = pass->width;
    /* With nothing to sum, the whole row is written in one go, as if it were the last segment. */
    const int64_t rest_start = rows->sums ? round_down(width, SEGMENT) : 0;
    waiting_sums stack;
    int waiting = 0;
    vector_sums sums = zero_sums();
    for (int64_t start = 0; start < rest_start; start += SEGMENT) {
        sums = pass_over_segment(pass, rows, format, start, SEGMENT, rows->unrolls_segments);
        if (start + SEGMENT == width) break; /* the last segment need not wait */
        for (int64_t size = SEGMENT; start & size; size *= 2)
            sums = add_waiting(format, &stack, --waiting, sums);
        stack.squares[waiting] = sums.squares;
        if (is_backward(format)) stack.products[waiting] = sums.products;
        waiting++;
    }
    if (rest_start < width)
        sums = pass_over_segment(pass, rows, format, rest_start, width - rest_start, false);
    while (waiting > 0) sums = add_waiting(format, &stack, --waiting, sums);

    if (rows->writes) write_end_of_row(rows, format, width);
    return sums;
}

/* --- A span of rows --- */

INLINE float fold(const norm_format *format, vec lanes) {
    return vec_fold(format->paired ? vec_unpair(lanes) : lanes);
}

INLINE void pass_over_rows(const pass_setup *pass, row_pair rows, const norm_format *format,
                           row_tile *summed, const row_tile *written, range span) {
    for (int64_t j = span.start; j < span.end; j++) {
        rows.sums = rows.alternates_by_link || j < summed->count;
        rows.summed = row_of_tile(summed, pass->strides, j);
        rows.written = row_of_tile(rows.writes ? written : summed, pass->strides, j);
        if (rows.writes) {
            rows.factors.rstd = written->rstd[j];
            rows.factors.negated_mean_g_xhat = written->negated_mean_g_xhat[j];
        }
        if (rows.writes && is_backward(format) && pass->dweight_partial) {
            rows.factors.dweight_partial =
                pass->dweight_partial + written->group[j] * pass->floats_per_group;
            rows.factors.starts_partial = j - span.start < pass->rows_that_start_partial;
        }
        const vector_sums sums = pass_over_row(pass, &rows, format);
        if (rows.sums) {
            summed->squares[j] = fold(format, sums.squares);
            summed->products[j] = is_backward(format) ? fold(format, sums.products) : 0;
        }
    }
}

/* For each row in `span`, sums that row of `summed` if it has so many, and writes that row of
 * `written` unless it is NULL. A specialized pass has a constant format, and larger loops. */
INLINE void run_pass(const pass_setup *pass, const norm_format *format, bool is_specialized,
                     row_tile *summed, const row_tile *written, range span) {
    row_pair rows = {.writes = written != NULL,
                     .factors = {.weight_offset = pass->weight_offset,
                                 .has_dsum = is_backward(format) && pass->has_dsum},
                     .unrolls_segments = is_specialized};
    /* Forward in f32 is limited by the cache, which does best if loads and stores take short turns.
     * The other formats are limited by arithmetic, which does best in longer loops. */
    const bool is_f32_forward = is_specialized && format->dtype[X] == RMS_F32 &&
                                format->dtype[OUT] == RMS_F32 && !is_backward(format);
    if (is_f32_forward && written && span.end <= summed->count) {
        /* This copy of the loops knows that every row is both summed and written. */
        rows.alternates_by_link = true;
        rows.writes = true;
        pass_over_rows(pass, rows, format, summed, written, span);
    } else {
        pass_over_rows(pass, rows, format, summed, written, span);
    }
}

#endif
