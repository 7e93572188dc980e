/* The write stage for a channels-first tile, which goes through the channels in turn. The processor
 * does not foresee so many short lines. So this prefetches the same channel of the next tile's x
 * and dy, and the next channel of the operands that the sum has not read. */
#ifndef CPU_KERNELS_CHANNELS_FIRST_WRITE_H
#define CPU_KERNELS_CHANNELS_FIRST_WRITE_H

#include "../kernels.h"
#include "../steps.h"
#include "dweight.h"

/* One channel of all rows. */
typedef struct written_channel {
    vec scale;
    line x, out, rstd;

    /* Only backward sets these. */
    line dy, dsum, minus_mean_g_xhat;
    dweight_factors *factors;
    int64_t index_in_factors;
    bool has_dx, has_dsum;
} written_channel;

/* Takes one or two vectors, each of `count` rows. The row values are padded to whole vectors. */
INLINE void write_channel_vectors(const written_channel *channel, stage_format format, int64_t i,
                                  int vectors, int64_t count, bool streams) {
    vec result[2];
    EACH_VECTOR (v, vectors) {
        const int64_t at = i + v * LANES;
        const vec rstd = load(channel->rstd, at, LANES);
        const vec x_hat = vec_mul(load(channel->x, at, count), rstd);
        if (!is_backward(format)) {
            result[v] = x_hat;
            continue;
        }
        const vec dy = load(channel->dy, at, count);
        keep_factors(&channel->factors[(uint64_t)at % FACTOR_ROWS / LANES],
                     channel->index_in_factors, x_hat, dy);
        const vec projected =
            projected_g(x_hat, dy, channel->scale, load(channel->minus_mean_g_xhat, at, LANES));
        result[v] = dx_of(projected, rstd, channel->dsum, channel->has_dsum, at, count);
    }
    if (!is_backward(format)) {
        round_x_hat(result, vectors, format);
        EACH_VECTOR (v, vectors) result[v] = vec_mul(result[v], channel->scale);
    }
    if (!is_backward(format) || channel->has_dx)
        store_vectors(channel->out, i, vectors, count, result, store_mode_of(format, streams));
}

INLINE void write_channel_steps(const norm_tile *tile, const written_channel *channel,
                                stage_format format, range rows, bool streams) {
    for (int64_t i = rows.start; i + STEP <= rows.end; i += STEP) {
        prefetch(line_from(channel->x, tile->rows), i, STEP, 0);
        prefetch(line_from(channel->dy, tile->rows), i, STEP, 0);
        if (channel->has_dsum) prefetch(channel->dsum, i, STEP, tile->dsum.stride);
        if (!streams) prefetch(channel->out, i, STEP, tile->out.stride);
        write_channel_vectors(channel, format, i, 2, LANES, streams);
    }
}

/* The rows start at a whole step. */
INLINE void write_channel(const norm_tile *tile, const written_channel *channel,
                          stage_format format, range rows) {
    if (tile->streams) {
        write_channel_steps(tile, channel, format, rows, true);
    } else {
        write_channel_steps(tile, channel, format, rows, false);
    }
    for (int64_t i = round_down(rows.end, STEP); i < rows.end; i += LANES)
        write_channel_vectors(channel, format, i, 1, rows.end - i, tile->streams);
}

/* Copies one of the row values, in whole vectors and in the order of the lanes. */
INLINE line padded_copy(const float *values, int64_t rows, bool paired, float *to) {
    for (int64_t i = 0; i < rows; i += LANES) {
        const vec in_order = load(floats(values), i, rows - i);
        store(floats(to), i, LANES, paired ? vec_pair(in_order) : in_order, TO_CACHE);
    }
    return floats(to);
}

INLINE void write_y_channels(const norm_tile *tile, stage_format format, float *work) {
    written_channel channel = {.rstd =
                                   padded_copy(tile->values.rstd, tile->rows, format.paired, work)};
    for (int64_t c = 0; c < tile->width; c++) {
        channel.x = line_as(tile->x, c, format.x, format.paired);
        channel.out = line_as(tile->out, c, format.out, format.paired);
        channel.scale = scale_of_channel(tile, c);
        if (format.paired) channel.scale = vec_pair(channel.scale); /* which makes a NaN short */
        write_channel(tile, &channel, format, (range){0, tile->rows});
    }
}

/* The vectors are never paired here, since dweight needs the rows in their order. */
INLINE void write_dx_channels(const norm_tile *tile, stage_format format, float *work,
                              partial_stack *stack) {
    const int64_t padded_rows = round_up(tile->rows, LANES);
    written_channel channel = {
        .rstd = padded_copy(tile->values.rstd, tile->rows, false, work),
        .minus_mean_g_xhat =
            padded_copy(tile->values.minus_mean_g_xhat, tile->rows, false, work + padded_rows),
        .has_dx = tile->out.dtype != RMS_DTYPE_NONE,
        .has_dsum = tile->dsum.dtype != RMS_DTYPE_NONE};
    channel.factors = (dweight_factors *)(work + 2 * padded_rows);
    const partial_stack before_tile = *stack;
    for (int64_t first = 0; first < tile->width; first += LANES) {
        const range channels = {first, min(first + LANES, tile->width)};
        *stack = before_tile;
        for (int64_t row = 0; row < tile->rows; row += FACTOR_ROWS) {
            const range rows = {row, min(row + FACTOR_ROWS, tile->rows)};
            for (int64_t c = channels.start; c < channels.end; c++) {
                channel.x = line_as(tile->x, c, format.x, false);
                channel.dy = line_as(tile->dy, c, format.dy, false);
                channel.dsum = line_as(tile->dsum, c, format.dsum, false);
                channel.out = line_as(tile->out, c, format.out, false);
                channel.scale = scale_of_channel(tile, c);
                channel.index_in_factors = c - first;
                write_channel(tile, &channel, format, rows);
            }
            if (before_tile.top)
                add_channels_to_dweight(channel.factors, rows.end - rows.start, first,
                                        channels.end - first, stack);
        }
    }
}

/* For a tile whose operands all have this dtype, except that dy may be f32. */
INLINE void write_channels_of(const norm_tile *tile, rms_dtype dtype, float *work,
                              partial_stack *stack) {
    stage_format format = {.x = dtype, .out = dtype, .paired = dtype == RMS_BF16};
    format.dsum = dtype;
    if (dtype != RMS_F32 && tile->dy.dtype == RMS_F32) {
        format.dy = RMS_F32;
        write_dx_channels(tile, format, work, stack);
    } else if (tile->dy.dtype) {
        format.dy = dtype;
        write_dx_channels(tile, format, work, stack);
    } else if (dtype != RMS_F32 && tile->early_rounding) {
        format.early_rounding = dtype;
        write_y_channels(tile, format, work);
    } else {
        write_y_channels(tile, format, work);
    }
}

/* Returns that dtype if the tile's rounding has it too, and otherwise RMS_DTYPE_NONE. */
INLINE rms_dtype common_dtype(const norm_tile *tile) {
    const rms_dtype dy = tile->dy.dtype == RMS_F32 ? RMS_DTYPE_NONE : tile->dy.dtype;
    const rms_dtype others[] = {dy, tile->dsum.dtype, tile->out.dtype, tile->early_rounding};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (others[i] && others[i] != tile->x.dtype) return RMS_DTYPE_NONE;
    return tile->x.dtype;
}

static void write_channels_first(const norm_tile *given, float *work, partial_stack *stack) {
    const norm_tile tile = *given; /* a copy, which no store can change */
    switch (common_dtype(&tile)) {
    case RMS_F32: write_channels_of(&tile, RMS_F32, work, stack); break;
    case RMS_F16: write_channels_of(&tile, RMS_F16, work, stack); break;
    case RMS_BF16: write_channels_of(&tile, RMS_BF16, work, stack); break;
    case RMS_DTYPE_NONE:
        if (tile.dy.dtype) {
            write_dx_channels(&tile, format_of(&tile), work, stack);
        } else {
            write_y_channels(&tile, format_of(&tile), work);
        }
        break;
    case RMS_F64: __builtin_unreachable();
    }
}

#endif
