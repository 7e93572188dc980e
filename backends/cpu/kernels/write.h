/* The write stage: y, or else dx and the terms of dweight, for each norm row of a tile. The tile's
 * inputs are in the cache by now. */
#ifndef CPU_KERNELS_WRITE_H
#define CPU_KERNELS_WRITE_H

#include "dweight.h"
#include "steps.h"

/* Rows of so many whole vectors get straight-line code, as heads of 64, 80, 96 and 128 do. */
#define EACH_WRITE_CLASS(CASE) CASE(0) CASE(1) CASE(2) CASE(4) CASE(5) CASE(6) CASE(8)

/* One norm row. */
typedef struct written_row {
    vec rstd;
    vec minus_mean_g_xhat; /* in backward */
    line x, scale, out;
    uintptr_t x_ahead;
    float weight_offset;

    /* Only backward sets these. */
    bool has_dx, has_dsum, has_dweight;
    bool starts_block;      /* the partial row has nothing in it yet */
    line dy, dsum, partial; /* `partial` is this group's part of dweight's current partial row */
    uintptr_t dy_ahead;
} written_row;

/* Which backward calls a copy of a loop is for. The usual one has dx and dweight, and no dsum, and
 * its loop need not test for those. */
typedef enum gradients { USUAL_GRADIENTS, ANY_GRADIENTS } gradients;

INLINE bool has_usual_gradients(const norm_tile *tile, stage_format format,
                                const partial_stack *stack) {
    return !is_backward(format) || (tile->out.dtype && stack->top && !tile->dsum.dtype);
}

INLINE written_row row_to_write(const norm_tile *tile, stage_format format, gradients known,
                                const partial_stack *stack, int64_t row, int64_t group,
                                int64_t norm_row) {
    const int64_t start = group * tile->width;
    written_row made = {.x = line_from(line_as(tile->x, row, format.x, format.paired), start),
                        .scale = line_as(tile->scale, group, format.scale, format.paired),
                        .out = line_from(line_as(tile->out, row, format.out, format.paired), start),
                        .rstd = vec_splat(tile->values.rstd[norm_row]),
                        .x_ahead = tile->x_ahead,
                        .weight_offset = tile->weight_offset};
    if (!is_backward(format)) return made;
    made.dy = line_from(line_as(tile->dy, row, format.dy, format.paired), start);
    made.dsum = line_from(line_as(tile->dsum, row, format.dsum, format.paired), start);
    made.partial = floats((const float *)(stack->top + (uintptr_t)(group * stack->group_bytes)));
    made.minus_mean_g_xhat = vec_splat(tile->values.minus_mean_g_xhat[norm_row]);
    made.dy_ahead = tile->dy_ahead;
    made.has_dx = known == USUAL_GRADIENTS || tile->out.dtype != RMS_DTYPE_NONE;
    made.has_dsum = known != USUAL_GRADIENTS && tile->dsum.dtype != RMS_DTYPE_NONE;
    made.has_dweight = known == USUAL_GRADIENTS || stack->top;
    made.starts_block = stack->rows_in_top == 0;
    return made;
}

/* --- One or two vectors, each of `count` elements. Their loads come before their stores. --- */

INLINE void write_y(const written_row *row, stage_format format, int64_t i, int vectors,
                    int64_t count, store_mode mode) {
    vec y[2];
    EACH_VECTOR (v, vectors) {
        const int64_t at = i + v * LANES;
        const vec x_hat = vec_mul(load_beside(mode, row->x, at, count), row->rstd);
        y[v] = y_of(x_hat, load_scale(row->scale, format, row->weight_offset, at, count), format);
    }
    store_vectors(row->out, i, vectors, count, y, mode);
}

INLINE void write_gradients(const written_row *row, stage_format format, int64_t i, int vectors,
                            int64_t count, store_mode mode) {
    vec x_hat[2], dy[2], partial[2], dx[2];
    EACH_VECTOR (v, vectors) {
        x_hat[v] = vec_mul(load_beside(mode, row->x, i + v * LANES, count), row->rstd);
        dy[v] = load_beside(mode, row->dy, i + v * LANES, count);
        partial[v] = vec_splat(0);
    }
    if (LIKELY(row->has_dweight)) {
        if (LIKELY(!row->starts_block)) {
            EACH_VECTOR (v, vectors) partial[v] = load(row->partial, i + v * LANES, LANES);
        }
        EACH_VECTOR (v, vectors)
            store(row->partial, i + v * LANES, LANES, add_dweight_term(partial[v], dy[v], x_hat[v]),
                  TO_CACHE);
    }
    if (!LIKELY(row->has_dx)) return;
    EACH_VECTOR (v, vectors) {
        const vec scale = load_scale(row->scale, format, row->weight_offset, i + v * LANES, count);
        const vec projected = projected_g(x_hat[v], dy[v], scale, row->minus_mean_g_xhat);
        dx[v] = dx_of(projected, row->rstd, row->dsum, row->has_dsum, i + v * LANES, count);
    }
    store_vectors(row->out, i, vectors, count, dx, mode);
}

INLINE void write_vectors(const written_row *row, stage_format format, int64_t i, int vectors,
                          int64_t count, bool streams) {
    const store_mode mode = {.streams = streams, .ties_are_rare = !format.early_rounding};
    if (is_backward(format)) {
        write_gradients(row, format, i, vectors, count, mode);
    } else {
        write_y(row, format, i, vectors, count, mode);
    }
}

/* --- One norm row --- */

/* Writes the elements after the last whole vector. */
INLINE void write_rest(const written_row *row, stage_format format, int64_t i, int64_t end) {
    if (i < end) write_vectors(row, format, i, 1, remainder_of(end - i, LANES), false);
}

INLINE void write_steps(const written_row *row, stage_format format, range columns, bool streams) {
    for (int64_t i = columns.start; i < columns.end; i += STEP) {
        if (streams || row->x_ahead) {
            prefetch(row->x, i, STEP, row->x_ahead);
            prefetch(row->dy, i, STEP, row->dy_ahead);
            if (row->has_dsum) prefetch(row->dsum, i, STEP, PREFETCH_BYTES);
        }
        write_vectors(row, format, i, 2, LANES, streams);
    }
}

/* The columns start at a whole step. Each way to store gets a loop of its own. */
INLINE void write_columns_of_row(const written_row *row, stage_format format, range columns,
                                 bool streams) {
    const range steps = {columns.start, round_down(columns.end, STEP)};
    if (streams) {
        write_steps(row, format, steps, true);
    } else {
        write_steps(row, format, steps, false);
    }
    if (steps.end == columns.end) return;
    if (steps.end + LANES <= columns.end) write_vectors(row, format, steps.end, 1, LANES, streams);
    write_rest(row, format, round_down(columns.end, LANES), columns.end);
}

/* `vectors` is the number of whole ones, which is a constant. */
INLINE void write_narrow_row(const written_row *row, stage_format format, int vectors,
                             int64_t width) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; v += 2)
        write_vectors(row, format, v * LANES, v + 1 < vectors ? 2 : 1, LANES, false);
    write_rest(row, format, vectors * LANES, width);
}

/* --- A tile --- */

/* Moves the stack past a row that has been added to these columns of dweight. */
INLINE void end_row(const norm_tile *tile, stage_format format, partial_stack *stack,
                    range columns) {
    if (is_backward(format) && stack->top && count_rows(stack, 1))
        end_block_of_columns(stack, tile->groups, columns);
}

/* This takes all columns. Only rows that are wider than any class are ever written in parts. */
INLINE void write_narrow_rows(const norm_tile *tile, stage_format format, int vectors,
                              partial_stack *stack) {
    for (int64_t j = 0; j < tile->rows; j++) {
        const written_row row = row_to_write(tile, format, USUAL_GRADIENTS, stack, j, 0, j);
        write_narrow_row(&row, format, vectors, tile->width);
        end_row(tile, format, stack, (range){0, tile->width});
    }
}

INLINE void write_rows(const norm_tile *tile, stage_format format, gradients known, range columns,
                       partial_stack *stack) {
    for (int64_t j = 0, norm_row = 0; j < tile->rows; j++) {
        for (int64_t group = 0; group < tile->groups; group++, norm_row++) {
            const written_row row = row_to_write(tile, format, known, stack, j, group, norm_row);
            write_columns_of_row(&row, format, columns, tile->streams);
        }
        end_row(tile, format, stack, columns);
    }
}

/* The stage of a common format, which is worth several copies of the loop. */
INLINE void write_common_tile(const norm_tile *tile, stage_format format, range columns,
                              partial_stack *stack) {
    if (!has_usual_gradients(tile, format, stack)) {
        write_rows(tile, format, ANY_GRADIENTS, columns, stack);
        return;
    }
    const bool is_in_cache = !tile->x_ahead && !tile->streams;
    if (is_in_cache && tile->groups == 1) {
        switch (tile->width / LANES) {
#define CASE(vectors)                                                                              \
    case vectors: write_narrow_rows(tile, format, vectors, stack); return;
            EACH_WRITE_CLASS(CASE)
#undef CASE
        }
    }
    write_rows(tile, format, USUAL_GRADIENTS, columns, stack);
}

/* The stage of a rare format. */
INLINE void write_rare_tile(const norm_tile *tile, stage_format format, range columns,
                            partial_stack *stack) {
    write_rows(tile, format, ANY_GRADIENTS, columns, stack);
}

#endif
