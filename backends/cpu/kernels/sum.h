/* The sum stage: dot(x, x), and in backward dot(g, x), for each norm row of a tile. It leaves 16
 * lanes of each, which the fold then adds up for many rows at once.
 *
 * A segment is summed by straight-line code, with its number of vectors as a constant. That keeps
 * the chains in registers, and spares a narrow row the chains that it does not reach. So narrow
 * rows get one loop for each width class, which is the width in vectors, rounded up. */
#ifndef CPU_KERNELS_SUM_H
#define CPU_KERNELS_SUM_H

#include "kernels.h"
#include "steps.h"

enum { VECTORS_PER_SEGMENT = SEGMENT / LANES };

/* The other classes are rare, and are summed as wide rows are. */
#define EACH_SUM_CLASS(CASE)                                                                       \
    CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(10) CASE(12) CASE(16)

/* One norm row. */
typedef struct summed_row {
    line x, dy, scale;
    float weight_offset;
    /* If these two are present, x is first set to their sum, which must be f32. */
    line callers_x, residual;
} summed_row;

INLINE summed_row row_to_sum(const norm_tile *tile, stage_format format, int64_t row,
                             int64_t group) {
    const int64_t start = group * tile->width;
    return (summed_row){.x = line_from(line_as(tile->x, row, format.x, format.paired), start),
                        .dy = line_from(line_as(tile->dy, row, format.dy, format.paired), start),
                        .scale = line_as(tile->scale, group, format.scale, format.paired),
                        .weight_offset = tile->weight_offset};
}

typedef struct factors {
    vec x, g;
} factors;

INLINE factors load_factors(const summed_row *row, stage_format format, int64_t i, int64_t count) {
    if (is_present(row->callers_x)) {
        const vec sum = vec_add(load(row->callers_x, i, count), load(row->residual, i, count));
        store(row->x, i, count, sum, TO_CACHE);
        return (factors){sum, sum};
    }
    const vec x = load(row->x, i, count);
    vec_keep_order(x);
    if (!is_backward(format)) return (factors){x, x};
    const vec scale = load_scale(row->scale, format, row->weight_offset, i, count);
    return (factors){x, vec_mul(load(row->dy, i, count), scale)};
}

/* Sums the segment that starts at element `start`. Its last vector has `last_count` elements. The
 * loads go in the order of their addresses, which is the order that the processor prefetches in. */
INLINE sums sum_segment(const summed_row *row, stage_format format, int64_t start, int vectors,
                        int64_t last_count) {
    sums chains[VECTORS_PER_LINK] = {0};
#pragma GCC unroll 16
    for (int v = 0; v < vectors; v++) {
        const factors next =
            load_factors(row, format, start + v * LANES, v + 1 < vectors ? LANES : last_count);
        sums *chain = &chains[v % VECTORS_PER_LINK];
        *chain = v < VECTORS_PER_LINK ? start_chains(next.x, next.g)
                                      : extend_chains(*chain, next.x, next.g);
    }
    const sums low = vectors > 1 ? add_sums(chains[0], chains[1]) : chains[0];
    if (vectors <= 2) return low;
    return add_sums(low, vectors > 3 ? add_sums(chains[2], chains[3]) : chains[2]);
}

INLINE sums load_sums(const row_lanes *from, stage_format format) {
    const vec squares = vec_load(from->squares, RMS_F32);
    return (sums){squares, is_backward(format) ? vec_load(from->products, RMS_F32) : squares};
}

INLINE void store_sums(row_lanes *to, stage_format format, sums total) {
    vec_store(to->squares, RMS_F32, total.squares, false);
    if (is_backward(format)) vec_store(to->products, RMS_F32, total.products, false);
}

/* The fold needs the lanes in their order. */
INLINE sums unpaired(stage_format format, sums total) {
    return format.paired ? (sums){vec_unpair(total.squares), vec_unpair(total.products)} : total;
}

INLINE void sum_narrow_rows(const norm_tile *tile, stage_format format, int vectors,
                            row_lanes *lanes) {
    const int64_t last_count = tile->width - (vectors - 1) * LANES;
    for (int64_t group = 0; group < tile->groups; group++) {
        summed_row row = row_to_sum(tile, format, 0, group);
        row_lanes *to = lanes + group;
        for (int64_t j = 0; j < tile->rows; j++, to += tile->groups) {
            store_sums(to, format,
                       unpaired(format, sum_segment(&row, format, 0, vectors, last_count)));
            row.x.address += tile->x.stride;
            row.dy.address += tile->dy.stride;
        }
    }
}

/* A segment of any length is summed a link at a time. Its chains start as zeros. */
typedef struct segment_chains {
    sums vectors[VECTORS_PER_LINK];
} segment_chains;

INLINE segment_chains empty_chains(void) {
    segment_chains made;
    EACH_VECTOR (c, VECTORS_PER_LINK) made.vectors[c] = (sums){vec_splat(0), vec_splat(0)};
    return made;
}

/* Adds the link that starts at element i, which has `count` elements. */
INLINE void add_link(segment_chains *chains, const summed_row *row, stage_format format, int64_t i,
                     int64_t count) {
    EACH_VECTOR (c, VECTORS_PER_LINK) {
        if (c * LANES >= count) break;
        const factors next = load_factors(row, format, i + c * LANES, count - c * LANES);
        chains->vectors[c] = extend_chains(chains->vectors[c], next.x, next.g);
    }
}

INLINE sums total_of(const segment_chains *chains) {
    const sums *v = chains->vectors;
    return add_sums(add_sums(v[0], v[1]), add_sums(v[2], v[3]));
}

INLINE sums sum_links_of_segment(const summed_row *row, stage_format format, int64_t i,
                                 int64_t end) {
    segment_chains chains = empty_chains();
    for (; i + LINK <= end; i += LINK) add_link(&chains, row, format, i, LINK);
    add_link(&chains, row, format, i, end - i);
    return total_of(&chains);
}

/* Segments are added in pairs, in the way that a binary counter carries. So there is one waiting
 * sum for each bit that is set in the number of segments so far. They lie from `bottom` up to
 * `top`.
 */
typedef struct segment_stack {
    row_lanes *bottom, *top;
} segment_stack;

/* Takes the total of one more segment. If that is the row's last, it returns the row's sums. Before
 * that, what it returns is of no use. */
INLINE sums carry(segment_stack *waiting, stage_format format, sums total, int64_t start,
                  int64_t width) {
    if (start + SEGMENT >= width) {
        while (waiting->top > waiting->bottom)
            total = add_sums(load_sums(--waiting->top, format), total);
        return unpaired(format, total);
    }
    for (int64_t size = SEGMENT; start & size; size *= 2)
        total = add_sums(load_sums(--waiting->top, format), total);
    store_sums(waiting->top++, format, total);
    return total;
}

/* Sums one more segment, and returns what carry does. */
INLINE sums add_segment(const summed_row *row, stage_format format, int64_t start, int64_t width,
                        segment_stack *waiting) {
    const sums total = format.unrolls && start + SEGMENT <= width
                           ? sum_segment(row, format, start, VECTORS_PER_SEGMENT, LANES)
                           : sum_links_of_segment(row, format, start, min(start + SEGMENT, width));
    return carry(waiting, format, total, start, width);
}

/* The entries from `room` on are for the sums that wait. */
INLINE sums sum_row(const summed_row *row, stage_format format, int64_t width, row_lanes *room) {
    segment_stack waiting = {room, room};
    for (int64_t start = 0;; start += SEGMENT) {
        const sums total = add_segment(row, format, start, width, &waiting);
        if (start + SEGMENT >= width) return total;
    }
}

/* The stage of a rare format. It takes rows of any width in the same way. */
INLINE void sum_rare_tile(const norm_tile *tile, stage_format format, tile_lanes *lanes) {
    for (int64_t j = 0, norm_row = 0; j < tile->rows; j++) {
        for (int64_t group = 0; group < tile->groups; group++, norm_row++) {
            const summed_row row = row_to_sum(tile, format, j, group);
            row_lanes *own = &lanes->rows[norm_row];
            store_sums(own, format, sum_row(&row, format, tile->width, own));
        }
    }
}

/* The stage of a common format, which is worth a loop for each width class. */
INLINE void sum_common_tile(const norm_tile *tile, stage_format format, tile_lanes *lanes) {
    switch ((tile->width + LANES - 1) / LANES) {
#define CASE(vectors)                                                                              \
    case vectors: sum_narrow_rows(tile, format, vectors, lanes->rows); return;
        EACH_SUM_CLASS(CASE)
#undef CASE
    }
    format.unrolls = true;
    sum_rare_tile(tile, format, lanes);
}

/* --- With an f32 residual --- */

INLINE void add_residual_and_sum_as(const norm_tile *tile, const residual_operands *operands,
                                    rms_dtype of_callers_x, tile_lanes *lanes) {
    const stage_format format = {.x = RMS_F32};
    for (int64_t j = 0; j < tile->rows; j++) {
        summed_row row = row_to_sum(tile, format, j, 0);
        row.callers_x = line_as(operands->x, j, of_callers_x, false);
        row.residual = line_as(operands->residual, j, RMS_F32, false);
        store_sums(&lanes->rows[j], format, sum_row(&row, format, tile->width, &lanes->rows[j]));
    }
}

static void add_residual_and_sum(const norm_tile *restrict tile,
                                 const residual_operands *restrict operands, tile_lanes *lanes) {
    switch (operands->x.dtype) {
    case RMS_F32: add_residual_and_sum_as(tile, operands, RMS_F32, lanes); break;
    case RMS_F16: add_residual_and_sum_as(tile, operands, RMS_F16, lanes); break;
    case RMS_BF16: add_residual_and_sum_as(tile, operands, RMS_BF16, lanes); break;
    case RMS_F64:
    case RMS_DTYPE_NONE: __builtin_unreachable();
    }
}

/* --- The fold --- */

static void fold(const norm_tile *tile, int64_t count, tile_lanes *lanes) {
    const row_values values = tile->values;
    const bool has_products = tile->dy.dtype != RMS_DTYPE_NONE;
    const int64_t stride = sizeof(row_lanes) / sizeof(float);
    int64_t j = 0;
    /* Even half as many rows are quicker together. Zeros then stand in for the others. */
    for (; j + VEC_FOLDED_ROWS / 2 <= count; j += VEC_FOLDED_ROWS) {
        for (int64_t k = count; k < j + VEC_FOLDED_ROWS; k++) {
            store(floats(lanes->rows[k].squares), 0, LANES, vec_splat(0), TO_CACHE);
            store(floats(lanes->rows[k].products), 0, LANES, vec_splat(0), TO_CACHE);
        }
        vec_fold_rows(lanes->rows[j].squares, stride, values.squares + j);
        if (has_products) vec_fold_rows(lanes->rows[j].products, stride, values.products + j);
    }
    for (; j < count; j++) {
        values.squares[j] = vec_fold(vec_load(lanes->rows[j].squares, RMS_F32));
        if (has_products) values.products[j] = vec_fold(vec_load(lanes->rows[j].products, RMS_F32));
    }
}

#endif
