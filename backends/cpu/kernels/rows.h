/* The row stage, which does all of the norm in one loop over the rows: the sum, rstd and the write.
 *
 * Where rows come from the second or third cache, separate stages would first only load, and then
 * only store. Here the processor has both under way at once, as in a copy. The price is that each
 * row has a fold and an rstd of its own, which only rows that take long to move can hide.
 *
 * The sums may run a row or two ahead of the writes, which is called the lookahead. With a
 * lookahead of 1:
 *
 *     summed     row 0 | row 1 | row 2 | row 3 |
 *     written          | row 0 | row 1 | row 2 | row 3
 */
#ifndef CPU_KERNELS_ROWS_H
#define CPU_KERNELS_ROWS_H

#include "rstd.h"
#include "sum.h"
#include "write.h"

/* A run may have any number of rows, so the first few row values serve as a ring buffer. */
#define RING_SIZE 4
_Static_assert(RING_SIZE > MAX_LOOKAHEAD, "a row's values would be overwritten too soon");

INLINE int64_t ring_index(int64_t row) { return (int64_t)((uint64_t)row % RING_SIZE); }

/* What stays the same for all rows of a run. */
typedef struct row_loop {
    const norm_tile *tile;
    stage_format format;
    statistic_terms terms;
    int64_t lookahead;
    partial_stack *stack;
    row_lanes *room; /* for the sums of segments that wait */
} row_loop;

/* --- One row. A function that sums a row returns whether its values are ordinary. --- */

INLINE bool finish_sum(const row_loop *loop, int64_t j, sums total) {
    const norm_tile *tile = loop->tile;
    float squares = vec_fold(total.squares), products = vec_fold(total.products);
    const row_values values = {&squares, &products, tile->values.rstd + ring_index(j),
                               tile->values.minus_mean_g_xhat + ring_index(j)};
    return LIKELY(
        compute_one_rstd(is_backward(loop->format), values, 0, (double)tile->width, loop->terms));
}

INLINE bool sum_alone(const row_loop *loop, int64_t j) {
    const stage_format format = format_of_sum(loop->format);
    const summed_row row = row_to_sum(loop->tile, format, j, 0);
    return finish_sum(loop, j, sum_row(&row, format, loop->tile->width, loop->room));
}

INLINE written_row nth_written_row(const row_loop *loop, int64_t j) {
    return row_to_write(loop->tile, loop->format, USUAL_GRADIENTS, loop->stack, j, 0,
                        ring_index(j));
}

INLINE void write_alone(const row_loop *loop, int64_t j) {
    const range columns = {0, loop->tile->width};
    const written_row row = nth_written_row(loop, j);
    write_columns_of_row(&row, loop->format, columns, IN_CACHE);
    end_row(loop->tile, loop->format, loop->stack, columns);
}

/* Unless `kept` is NULL, it has the values of all columns, in registers. */
INLINE void write_link(const written_row *row, stage_format format, int64_t start,
                       column_values *kept) {
    EACH_VECTOR (step, LINK / STEP) {
        const int64_t i = start + step * STEP;
        if (kept) {
            write_vectors(row, format, i, 2, LANES, false, kept + i / LANES);
        } else {
            write_step(row, format, i, IN_CACHE);
        }
    }
}

/* Sums row j and writes row j - lookahead, a link of each in turn. */
INLINE bool sum_and_write(const row_loop *loop, int64_t j, column_values *kept) {
    const int64_t width = loop->tile->width;
    const stage_format format = loop->format, of_sum = format_of_sum(format);
    const summed_row summed = row_to_sum(loop->tile, of_sum, j, 0);
    const written_row written = nth_written_row(loop, j - loop->lookahead);
    segment_stack waiting = {loop->room, loop->room};
    for (int64_t start = 0;; start += SEGMENT) {
        const int64_t end = min(start + SEGMENT, width);
        segment_chains chains = empty_chains();
        int64_t i = start;
        EACH_VECTOR (link, LINKS_PER_SEGMENT) {
            if (i + LINK > end) break;
            add_link(&chains, &summed, of_sum, i, LINK);
            write_link(&written, format, i, kept);
            i += LINK;
        }
        if (!LIKELY(i == end)) {
            add_link(&chains, &summed, of_sum, i, end - i);
            write_columns_of_row(&written, format, (range){i, end}, IN_CACHE);
        }
        const sums total = carry(&waiting, of_sum, total_of(&chains), start, width);
        if (end < width) continue;
        end_row(loop->tile, format, loop->stack, (range){0, width});
        return finish_sum(loop, j, total);
    }
}

/* --- Many rows. Each function returns the first row that is not ordinary, or else the end. --- */

INLINE int64_t sum_first_rows(const row_loop *loop, int64_t end) {
    int64_t j = 0;
    while (j < end && sum_alone(loop, j)) j++;
    return j;
}

INLINE int64_t sum_and_write_later_rows(const row_loop *loop, column_values *kept) {
    int64_t j = loop->lookahead;
    while (j < loop->tile->rows && sum_and_write(loop, j, kept)) j++;
    return j;
}

/* The same for a width that is a constant, up to one segment. That gives straight-line code, and
 * forward has the registers to keep the scale. */
INLINE int64_t sum_and_write_later_rows_of(int64_t width, row_loop loop) {
    norm_tile tile = *loop.tile;
    tile.width = width;
    loop.tile = &tile;
    if (is_backward(loop.format)) return sum_and_write_later_rows(&loop, NULL);
    const written_row first = nth_written_row(&loop, 0);
    column_values kept[VECTORS_PER_SEGMENT];
#pragma GCC unroll 16
    for (int v = 0; v < width / LANES; v++)
        kept[v] = load_columns(&first, loop.format, v * LANES, LANES);
    return sum_and_write_later_rows(&loop, kept);
}

INLINE int64_t normalize_with_lookahead(const row_loop *loop) {
    const norm_tile *tile = loop->tile;
    int64_t end = sum_first_rows(loop, min(loop->lookahead, tile->rows)), written = 0;
    if (end == loop->lookahead) {
        if (tile->width == SEGMENT / 2 && !is_backward(loop->format)) {
            end = sum_and_write_later_rows_of(SEGMENT / 2, *loop);
        } else if (tile->width == SEGMENT) {
            end = sum_and_write_later_rows_of(SEGMENT, *loop);
        } else {
            end = sum_and_write_later_rows(loop, NULL);
        }
        /* The step that summed row `end`, if there is one, also wrote row end - lookahead. */
        written = min(end + 1, tile->rows) - loop->lookahead;
    }
    for (; written < end; written++) write_alone(loop, written);
    return end;
}

INLINE int64_t normalize_without_lookahead(const row_loop *loop) {
    int64_t j = 0;
    for (; j < loop->tile->rows && sum_alone(loop, j); j++) write_alone(loop, j);
    return j;
}

/* --- The stage --- */

/* Only f32 gains, since other dtypes keep the processor busy with their conversions. Backward gains
 * only where a vector is one register. Elsewhere its sums fill the registers, and leave none for
 * the write. */
INLINE bool gains_by_lookahead(stage_format format) {
    if (format.x != RMS_F32 || format.out != RMS_F32 || format.early_rounding) return false;
    return !is_backward(format) || (format.dy == RMS_F32 && VEC_IS_ONE_REGISTER);
}

INLINE int64_t normalize_rare_format(row_loop loop) { return normalize_without_lookahead(&loop); }

INLINE int64_t normalize_common_format(row_loop loop) {
    if (gains_by_lookahead(loop.format) && loop.lookahead > 0)
        return normalize_with_lookahead(&loop);
    loop.format.unrolls = true;
    return normalize_without_lookahead(&loop);
}

#endif
