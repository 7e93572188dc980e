/* The write stage: y, or else dx and the terms of dweight, for each norm row of a tile. The tile's
 * inputs are in the cache by now. */
#ifndef CPU_KERNELS_WRITE_H
#define CPU_KERNELS_WRITE_H

#include "dweight.h"
#include "steps.h"

/* Rows of so many whole vectors get straight-line code, as heads of 64, 80, 96 and 128 do. */
#define EACH_WRITE_CLASS(CASE) CASE(0) CASE(1) CASE(2) CASE(4) CASE(5) CASE(6) CASE(8)

enum { WIDEST_WRITE_CLASS = 8 };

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

INLINE void load_row_values(written_row *row, const norm_tile *tile, stage_format format,
                            int64_t norm_row) {
    row->rstd = vec_splat(tile->values.rstd[norm_row]);
    if (is_backward(format))
        row->minus_mean_g_xhat = vec_splat(tile->values.minus_mean_g_xhat[norm_row]);
}

INLINE written_row row_to_write(const norm_tile *tile, stage_format format, gradients known,
                                const partial_stack *stack, int64_t row, int64_t group,
                                int64_t norm_row) {
    const int64_t start = group * tile->width;
    written_row made = {.x = line_from(line_as(tile->x, row, format.x, format.paired), start),
                        .scale = line_as(tile->scale, group, format.scale, format.paired),
                        .out = line_from(line_as(tile->out, row, format.out, format.paired), start),
                        .x_ahead = tile->x_ahead,
                        .weight_offset = tile->weight_offset};
    load_row_values(&made, tile, format, norm_row);
    if (!is_backward(format)) return made;
    made.dy = line_from(line_as(tile->dy, row, format.dy, format.paired), start);
    made.dsum = line_from(line_as(tile->dsum, row, format.dsum, format.paired), start);
    made.partial = floats((const float *)(stack->top + (uintptr_t)(group * stack->group_bytes)));
    made.dy_ahead = tile->dy_ahead;
    made.has_dx = known == USUAL_GRADIENTS || tile->out.dtype != RMS_DTYPE_NONE;
    made.has_dsum = known != USUAL_GRADIENTS && tile->dsum.dtype != RMS_DTYPE_NONE;
    made.has_dweight = known == USUAL_GRADIENTS || stack->top;
    made.starts_block = stack->rows_in_top == 0;
    return made;
}

/* --- One or two vectors, each of `count` elements. Their loads come before their stores. --- */

/* What one vector of columns has in common over all rows. Only backward has the partial row. */
typedef struct column_values {
    vec scale, partial;
} column_values;

INLINE void write_y(const written_row *row, stage_format format, int64_t i, int vectors,
                    int64_t count, store_mode mode, const column_values *columns) {
    vec value[2];
    EACH_VECTOR (v, vectors)
        value[v] = vec_mul(load_beside(mode, row->x, i + v * LANES, count), row->rstd);
    round_x_hat(value, vectors, format);
    EACH_VECTOR (v, vectors) value[v] = vec_mul(value[v], columns[v].scale);
    store_vectors(row->out, i, vectors, count, value, mode);
}

INLINE void write_gradients(const written_row *row, int64_t i, int vectors, int64_t count,
                            store_mode mode, column_values *columns) {
    vec x_hat[2] = {0}, dy[2] = {0}, dx[2] = {0};
    EACH_VECTOR (v, vectors) {
        x_hat[v] = vec_mul(load_beside(mode, row->x, i + v * LANES, count), row->rstd);
        dy[v] = load_beside(mode, row->dy, i + v * LANES, count);
        columns[v].partial = add_dweight_term(columns[v].partial, dy[v], x_hat[v]);
    }
    if (!LIKELY(row->has_dx)) return;
    EACH_VECTOR (v, vectors) {
        const vec projected =
            projected_g(x_hat[v], dy[v], columns[v].scale, row->minus_mean_g_xhat);
        dx[v] = dx_of(projected, row->rstd, row->dsum, row->has_dsum, i + v * LANES, count);
    }
    store_vectors(row->out, i, vectors, count, dx, mode);
}

INLINE void write_vectors(const written_row *row, stage_format format, int64_t i, int vectors,
                          int64_t count, bool streams, column_values *columns) {
    const store_mode mode = store_mode_of(format, streams);
    if (is_backward(format)) {
        write_gradients(row, i, vectors, count, mode, columns);
    } else {
        write_y(row, format, i, vectors, count, mode, columns);
    }
}

INLINE column_values load_columns(const written_row *row, stage_format format, int64_t i,
                                  int64_t count) {
    const bool has_partial = LIKELY(row->has_dweight && !row->starts_block);
    return (column_values){.scale = load_scale(row->scale, format, row->weight_offset, i, count),
                           .partial = has_partial ? load(row->partial, i, LANES) : vec_splat(0)};
}

INLINE void prefetch_inputs(const written_row *row, int64_t i, int64_t count) {
    prefetch(row->x, i, count, row->x_ahead);
    prefetch(row->dy, i, count, row->dy_ahead);
    if (row->has_dsum) prefetch(row->dsum, i, count, PREFETCH_BYTES);
}

/* --- Rows of any width, whose column values are in memory --- */

INLINE void write_wide_vectors(const written_row *row, stage_format format, int64_t i, int vectors,
                               int64_t count, bool streams) {
    column_values columns[2] = {0};
    EACH_VECTOR (v, vectors) columns[v] = load_columns(row, format, i + v * LANES, count);
    write_vectors(row, format, i, vectors, count, streams, columns);
    if (LIKELY(row->has_dweight)) {
        EACH_VECTOR (v, vectors)
            store(row->partial, i + v * LANES, LANES, columns[v].partial, TO_CACHE);
    }
}

/* Where a copy of a loop expects the rows to be, and so whether it prefetches and streams. */
typedef enum traffic { IN_CACHE, PREFETCHED, STREAMED } traffic;

INLINE traffic traffic_of(const norm_tile *tile) {
    if (tile->streams) return STREAMED;
    return tile->x_ahead ? PREFETCHED : IN_CACHE;
}

INLINE void write_step(const written_row *row, stage_format format, int64_t i, traffic kind) {
    if (kind != IN_CACHE) prefetch_inputs(row, i, STEP);
    write_wide_vectors(row, format, i, 2, LANES, kind == STREAMED);
}

INLINE void write_steps(const written_row *row, stage_format format, range steps, traffic kind) {
    const int64_t at_once = format.unrolls ? 2 * STEP : STEP;
    int64_t i = steps.start;
    for (; i + at_once <= steps.end; i += at_once) {
        write_step(row, format, i, kind);
        if (format.unrolls) write_step(row, format, i + STEP, kind);
    }
    if (format.unrolls && i < steps.end) write_step(row, format, i, kind);
}

/* The columns start at a whole step. Each kind of traffic gets a loop of its own. */
INLINE void write_columns_of_row(const written_row *row, stage_format format, range columns,
                                 traffic kind) {
    const range steps = {columns.start, round_down(columns.end, STEP)};
    switch (kind) {
    case IN_CACHE: write_steps(row, format, steps, IN_CACHE); break;
    case PREFETCHED: write_steps(row, format, steps, PREFETCHED); break;
    case STREAMED: write_steps(row, format, steps, STREAMED); break;
    }
    const int64_t i = steps.end;
    if (LIKELY(i == columns.end)) return;
    if (i + LANES <= columns.end) write_wide_vectors(row, format, i, 1, LANES, kind == STREAMED);
    const int64_t rest = remainder_of(columns.end, LANES);
    if (rest > 0) write_wide_vectors(row, format, columns.end - rest, 1, rest, false);
}

/* Moves the stack past a row that has been added to these columns of dweight. */
INLINE void end_row(const norm_tile *tile, stage_format format, partial_stack *stack,
                    range columns) {
    if (is_backward(format) && stack->top && count_rows(stack, 1))
        end_block_of_columns(stack, tile->groups, columns);
}

INLINE void write_rows(const norm_tile *tile, stage_format format, gradients known, range columns,
                       traffic kind, partial_stack *stack) {
    for (int64_t j = 0, norm_row = 0; j < tile->rows; j++) {
        for (int64_t group = 0; group < tile->groups; group++, norm_row++) {
            const written_row row = row_to_write(tile, format, known, stack, j, group, norm_row);
            write_columns_of_row(&row, format, columns, kind);
        }
        end_row(tile, format, stack, columns);
    }
}

/* --- Narrow rows, whose column values stay in registers ---
 *
 * `vectors` is the number of whole ones, which is a constant, and `rest` counts the elements after
 * them. These take all columns, since only wider rows are ever written in parts. */

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is the name of a new variable */
/* clang-format off */
#define EACH_VECTOR_OF_ROW(v, vectors, rest)                                                       \
    _Pragma("GCC unroll 9")                                                                        \
    for (int v = 0; (v) <= (vectors); (v)++)                                                       \
        if ((v) < (vectors) || (rest) > 0)
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses) */

INLINE void write_narrow_row(const written_row *row, stage_format format, int vectors, int64_t rest,
                             traffic kind, column_values *columns) {
    const bool prefetches = kind != IN_CACHE, streams = kind == STREAMED;
#pragma GCC unroll 4
    for (int v = 0; v < vectors; v += 2) {
        const int in_step = v + 1 < vectors ? 2 : 1;
        if (prefetches) prefetch_inputs(row, v * LANES, in_step * LANES);
        write_vectors(row, format, v * LANES, in_step, LANES, streams, columns + v);
    }
    if (prefetches && rest > 0) prefetch_inputs(row, vectors * LANES, 1);
    if (vectors == 0 || rest > 0)
        write_vectors(row, format, vectors * LANES, 1, rest, false, columns + vectors);
}

/* Stores the partial row after so many more rows, and moves the stack past them. At the end of a
 * block, that is the row's sum with its siblings, and the next block starts from zeros. */
INLINE void end_narrow_rows(partial_stack *stack, int64_t rows, int vectors, int64_t rest,
                            column_values *columns) {
    line entry = floats((const float *)stack->top);
    for (int siblings = count_rows(stack, rows) ? end_block(stack) : 0; siblings > 0; siblings--) {
        entry.address -= (uintptr_t)stack->entry_bytes;
        EACH_VECTOR_OF_ROW (v, vectors, rest)
            columns[v].partial = vec_add(load(entry, v * LANES, LANES), columns[v].partial);
    }
    EACH_VECTOR_OF_ROW (v, vectors, rest) {
        store(entry, v * LANES, LANES, columns[v].partial, TO_CACHE);
        columns[v].partial = vec_splat(0);
    }
}

/* Writes one group of all rows, and moves `stack`, whose `top` is at that group, past them. */
INLINE void write_narrow_group(const norm_tile *tile, stage_format format, int vectors,
                               int64_t group, traffic kind, partial_stack *stack) {
    written_row row = row_to_write(tile, format, USUAL_GRADIENTS, stack, 0, group, group);
    row.partial = floats((const float *)stack->top);
    const int64_t rest = remainder_of(tile->width, LANES);
    column_values columns[WIDEST_WRITE_CLASS + 1] = {0};
    EACH_VECTOR_OF_ROW (v, vectors, rest)
        columns[v] = load_columns(&row, format, v * LANES, v < vectors ? LANES : rest);

    for (int64_t rows_left = tile->rows, norm_row = group; rows_left > 0;) {
        const int64_t rows =
            is_backward(format) ? min(rows_until_block_ends(stack), rows_left) : rows_left;
        for (int64_t j = 0; j < rows; j++, norm_row += tile->groups) {
            load_row_values(&row, tile, format, norm_row);
            write_narrow_row(&row, format, vectors, rest, kind, columns);
            row.x.address += tile->x.stride;
            row.dy.address += tile->dy.stride;
            row.out.address += tile->out.stride;
        }
        if (is_backward(format)) end_narrow_rows(stack, rows, vectors, rest, columns);
        rows_left -= rows;
    }
}

INLINE void write_narrow_rows(const norm_tile *tile, stage_format format, int vectors, traffic kind,
                              partial_stack *stack) {
    const partial_stack before_tile = *stack;
    for (int64_t group = 0; group < tile->groups; group++) {
        partial_stack of_group = before_tile; /* a copy, which can stay in registers */
        of_group.top += (uintptr_t)(group * before_tile.group_bytes);
        write_narrow_group(tile, format, vectors, group, kind, &of_group);
        if (is_backward(format) && group == 0) *stack = of_group;
    }
}

/* --- A tile --- */

/* The stage of a rare format, whose one loop tests what it has to do as it goes. */
INLINE void write_rare_tile(const norm_tile *tile, stage_format format, range columns,
                            partial_stack *stack) {
    write_rows(tile, format, ANY_GRADIENTS, columns, traffic_of(tile), stack);
}

/* Forward does so little for each vector that a test of the traffic would slow it down. */
INLINE void write_width_class(const norm_tile *tile, stage_format format, int vectors,
                              partial_stack *stack) {
    if (!is_backward(format) && traffic_of(tile) == IN_CACHE) {
        write_narrow_rows(tile, format, vectors, IN_CACHE, stack);
    } else {
        write_narrow_rows(tile, format, vectors, traffic_of(tile), stack);
    }
}

/* A width class takes one group after another, and memory is slow in that order. But with 16 bits
 * and only a few groups, the straight-line code gains more than that loses. */
INLINE bool suits_width_class(const norm_tile *tile, stage_format format) {
    const int64_t most_groups_from_memory = format.x == RMS_F32 ? 1 : 4;
    return tile->groups <= most_groups_from_memory || traffic_of(tile) == IN_CACHE;
}

/* The stage of a common format, which is worth several copies of the loop. */
INLINE void write_common_tile(const norm_tile *tile, stage_format format, range columns,
                              partial_stack *stack) {
    if (!has_usual_gradients(tile, format, stack)) {
        write_rare_tile(tile, format, columns, stack);
        return;
    }
    if (suits_width_class(tile, format)) {
        switch (tile->width / LANES) {
#define CASE(vectors)                                                                              \
    case vectors: write_width_class(tile, format, vectors, stack); return;
            EACH_WRITE_CLASS(CASE)
#undef CASE
        }
    }
    format.unrolls = true;
    /* The commonest call gets a copy in which the compiler knows both of these. */
    if (tile->groups == 1 && traffic_of(tile) == IN_CACHE) {
        write_rows(tile, format, USUAL_GRADIENTS, columns, IN_CACHE, stack);
    } else {
        write_rows(tile, format, USUAL_GRADIENTS, columns, traffic_of(tile), stack);
    }
}

#endif
