/* The sum stage for a channels-first tile, in which a line is one channel of all rows.
 *
 * A vector then holds the same channel of 16 rows, so each of its lanes works on a row of its own.
 * Where ../sum.h adds across lanes, this adds whole vectors, in the same order. In this file, a
 * "strand" is what would be one lane of one segment there: every 16th channel of the segment.
 * Lane 3 of the first segment has channels 3, 19, 35 and so on, up to 243. */
#ifndef CPU_KERNELS_CHANNELS_FIRST_SUM_H
#define CPU_KERNELS_CHANNELS_FIRST_SUM_H

#include "../kernels.h"
#include "../steps.h"

typedef struct strand {
    int64_t first_channel, end;
    int64_t channels_to_next; /* from this strand to the one after it, which is prefetched */
} strand;

/* So many vectors of rows are summed side by side, which share the work of finding each channel. */
enum { SIDE_BY_SIDE = VEC_IS_ONE_REGISTER ? 4 : 2 };

/* Sums one chain of a strand, for so many vectors of `count` rows each, from row `i` on. */
INLINE void sum_chain(const norm_tile *tile, stage_format format, strand of, int chain, int64_t i,
                      int vectors, int64_t count, sums *totals) {
    EACH_VECTOR (v, vectors) totals[v] = (sums){vec_splat(0), vec_splat(0)};
    for (int64_t channel = of.first_channel + chain * LANES; channel < of.end; channel += LINK) {
        const line x_line = line_from(line_as(tile->x, channel, format.x, format.paired), i);
        const line dy_line = line_from(line_as(tile->dy, channel, format.dy, format.paired), i);
        prefetch(x_line, 0, vectors * LANES, (uintptr_t)of.channels_to_next * tile->x.stride);
        prefetch(dy_line, 0, vectors * LANES, (uintptr_t)of.channels_to_next * tile->dy.stride);
        EACH_VECTOR (v, vectors) {
            const vec x = load(x_line, v * LANES, count);
            const vec g = is_backward(format) ? vec_mul(load(dy_line, v * LANES, count),
                                                        scale_of_channel(tile, channel))
                                              : x;
            totals[v] = extend_chains(totals[v], x, g);
        }
    }
}

/* The same for a whole strand, whose four chains are added in pairs. */
INLINE void sum_strand(const norm_tile *tile, stage_format format, strand of, int64_t i,
                       int vectors, int64_t count, sums *totals) {
    for (int pair = 0; pair < 2; pair++) {
        sums first[SIDE_BY_SIDE], second[SIDE_BY_SIDE];
        sum_chain(tile, format, of, 2 * pair, i, vectors, count, first);
        sum_chain(tile, format, of, 2 * pair + 1, i, vectors, count, second);
        EACH_VECTOR (v, vectors) {
            const sums both = add_sums(first[v], second[v]);
            totals[v] = pair == 0 ? both : add_sums(totals[v], both);
        }
    }
}

/* Sums that wait for their sibling. An entry has all rows' squares, and then their products. */
typedef struct waiting_sums {
    float *top;
    int64_t padded_rows;
} waiting_sums;

/* Sums one strand of some rows, adds that to the entries from the top down to `lowest`, and leaves
 * the result there. */
INLINE void push_rows(const norm_tile *tile, stage_format format, strand of, int64_t i, int vectors,
                      int64_t count, const waiting_sums *stack, float *lowest) {
    sums totals[SIDE_BY_SIDE] = {0};
    sum_strand(tile, format, of, i, vectors, count, totals);
    for (const float *entry = stack->top; entry > lowest;) {
        entry -= 2 * stack->padded_rows;
        const line squares = floats(entry + i), products = floats(entry + stack->padded_rows + i);
        EACH_VECTOR (v, vectors) {
            totals[v].squares = vec_add(load(squares, v * LANES, LANES), totals[v].squares);
            if (is_backward(format))
                totals[v].products = vec_add(load(products, v * LANES, LANES), totals[v].products);
        }
    }
    const line squares = floats(lowest + i), products = floats(lowest + stack->padded_rows + i);
    EACH_VECTOR (v, vectors) {
        store(squares, v * LANES, LANES, totals[v].squares, TO_CACHE);
        if (is_backward(format)) store(products, v * LANES, LANES, totals[v].products, TO_CACHE);
    }
}

/* Does that for all rows, with the top `siblings` entries. */
INLINE void push_strand(const norm_tile *tile, stage_format format, strand of, int siblings,
                        waiting_sums *stack) {
    const int64_t entry_floats = 2 * stack->padded_rows;
    float *lowest = stack->top - siblings * entry_floats;
    int64_t i = 0;
    for (; i + SIDE_BY_SIDE * LANES <= tile->rows; i += SIDE_BY_SIDE * LANES)
        push_rows(tile, format, of, i, SIDE_BY_SIDE, LANES, stack, lowest);
    for (; i < tile->rows; i += LANES)
        push_rows(tile, format, of, i, 1, tile->rows - i, stack, lowest);
    stack->top = lowest + entry_floats;
}

INLINE int trailing_ones(int64_t value) { return __builtin_ctzll(~(uint64_t)value); }

/* The fold adds lane j + 8 to lane j, then j + 4, and so on. That is a sum in pairs over the lanes
 * in `fold_order`. Within a lane, the segments are added in pairs too, so one stack serves both. */
INLINE void sum_channels(const norm_tile *given, stage_format format, float *work) {
    static const int fold_order[LANES] = {0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15};
    const norm_tile tile = *given; /* a copy, which no store can change */
    waiting_sums stack = {.top = work, .padded_rows = round_up(tile.rows, LANES)};
    for (int lanes_done = 0; lanes_done < LANES; lanes_done++) {
        for (int64_t segment = 0, start = 0; start < tile.width; segment++, start += SEGMENT) {
            strand next = {.first_channel = start + fold_order[lanes_done],
                           .end = start + SEGMENT,
                           .channels_to_next = SEGMENT};
            int siblings = trailing_ones(segment);
            if (next.end >= tile.width) {
                /* The last segment joins all that wait in its own lane, and then the finished
                 * lanes that are its siblings. */
                next.end = tile.width;
                next.channels_to_next = fold_order[(lanes_done + 1) % LANES] - next.first_channel;
                siblings = __builtin_popcountll((uint64_t)segment) + trailing_ones(lanes_done);
            }
            push_strand(&tile, format, next, siblings, &stack);
        }
    }
    for (int64_t i = 0; i < tile.rows; i += LANES) {
        const vec squares = load(floats(work), i, LANES);
        store(floats(tile.values.squares), i, tile.rows - i,
              format.paired ? vec_unpair(squares) : squares, TO_CACHE);
        if (is_backward(format))
            store(floats(tile.values.products), i, tile.rows - i,
                  load(floats(work + stack.padded_rows), i, LANES), TO_CACHE);
    }
}

/* In backward, dy has x's dtype or, if it is a buffer, is f32. */
INLINE void sum_channels_of(const norm_tile *tile, rms_dtype dtype, float *work) {
    if (!tile->dy.dtype) {
        sum_channels(tile, format_of_sum((stage_format){.x = dtype}), work);
    } else if (dtype == RMS_F32 || tile->dy.dtype == RMS_F32) {
        sum_channels(tile, (stage_format){.x = dtype, .dy = RMS_F32}, work);
    } else {
        sum_channels(tile, (stage_format){.x = dtype, .dy = dtype}, work);
    }
}

static void sum_channels_first(const norm_tile *tile, float *work) {
    const rms_dtype x = tile->x.dtype, dy = tile->dy.dtype;
    switch (!dy || dy == x || dy == RMS_F32 ? x : RMS_DTYPE_NONE) {
    case RMS_F32: sum_channels_of(tile, RMS_F32, work); break;
    case RMS_F16: sum_channels_of(tile, RMS_F16, work); break;
    case RMS_BF16: sum_channels_of(tile, RMS_BF16, work); break;
    case RMS_DTYPE_NONE: sum_channels(tile, format_of(tile), work); break;
    case RMS_F64: __builtin_unreachable();
    }
}

#endif
