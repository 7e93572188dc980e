/* The write stage for a channels-first tile, which goes through the channels in turn. The processor
 * does not foresee so many short lines. So this prefetches the same channel of the next tile's x
 * and dy, and whatever comes next of the operands that the sum has not read. */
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
        keep_factors(&channel->factors[(uint64_t)at / LANES], channel->index_in_factors, x_hat, dy);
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

/* The output is prefetched so many bytes ahead. */
INLINE void write_channel_step(const norm_tile *tile, const written_channel *channel,
                               stage_format format, int64_t i, uintptr_t out_ahead, bool streams) {
    prefetch(line_from(channel->x, tile->rows), i, STEP, 0);
    prefetch(line_from(channel->dy, tile->rows), i, STEP, 0);
    if (channel->has_dsum) prefetch(channel->dsum, i, STEP, tile->dsum.stride);
    if (!streams) prefetch(channel->out, i, STEP, out_ahead);
    write_channel_vectors(channel, format, i, 2, LANES, streams);
}

INLINE void write_channel_by_vectors(const norm_tile *tile, const written_channel *channel,
                                     stage_format format, range rows) {
    for (int64_t i = rows.start; i < rows.end; i += LANES)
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

/* --- Forward, which takes all rows of one channel after another --- */

INLINE void write_y_steps(const norm_tile *tile, const written_channel *channel,
                          stage_format format, bool streams) {
    for (int64_t i = 0; i + STEP <= tile->rows; i += STEP)
        write_channel_step(tile, channel, format, i, tile->out.stride, streams);
}

INLINE void write_y_channels(const norm_tile *tile, stage_format format, float *work) {
    written_channel channel = {.rstd =
                                   padded_copy(tile->values.rstd, tile->rows, format.paired, work)};
    for (int64_t c = 0; c < tile->width; c++) {
        channel.x = line_as(tile->x, c, format.x, format.paired);
        channel.out = line_as(tile->out, c, format.out, format.paired);
        channel.scale = scale_of_channel(tile, c);
        if (format.paired) channel.scale = vec_pair(channel.scale); /* which makes a NaN short */
        if (tile->streams) {
            write_y_steps(tile, &channel, format, true);
        } else {
            write_y_steps(tile, &channel, format, false);
        }
        write_channel_by_vectors(tile, &channel, format,
                                 (range){round_down(tile->rows, STEP), tile->rows});
    }
}

/* --- Backward, which takes a patch of 16 channels and FACTOR_ROWS rows at a time ---
 *
 * The vectors are never paired here, since dweight needs the rows in their order. */

INLINE void go_to_next_channel(const norm_tile *tile, written_channel *channel) {
    channel->x.address += tile->x.stride;
    channel->dy.address += tile->dy.stride;
    channel->dsum.address += tile->dsum.stride;
    channel->out.address += tile->out.stride;
    channel->index_in_factors++;
}

/* `channel` is the patch's first, and its lines start at the patch's first row. */
INLINE void write_whole_patch(const norm_tile *tile, written_channel channel, stage_format format,
                              range channels, bool streams) {
    const uintptr_t to_next_patch = (uintptr_t)(FACTOR_ROWS * rms_dtype_size(format.out));
    for (int64_t c = channels.start; c < channels.end; c++, go_to_next_channel(tile, &channel)) {
        channel.scale = scale_of_channel(tile, c);
        EACH_VECTOR (step, FACTOR_ROWS / STEP)
            write_channel_step(tile, &channel, format, step * STEP, to_next_patch, streams);
    }
}

INLINE void write_patch(const norm_tile *tile, written_channel channel, stage_format format,
                        range channels, int64_t rows) {
    if (rows == FACTOR_ROWS && channel.has_dx && !channel.has_dsum && !tile->streams) {
        /* The usual call gets a copy of the loop in which these are constants. */
        channel.has_dx = true;
        channel.has_dsum = false;
        write_whole_patch(tile, channel, format, channels, false);
    } else if (rows == FACTOR_ROWS) {
        write_whole_patch(tile, channel, format, channels, tile->streams);
    } else {
        for (int64_t c = channels.start; c < channels.end;
             c++, go_to_next_channel(tile, &channel)) {
            channel.scale = scale_of_channel(tile, c);
            write_channel_by_vectors(tile, &channel, format, (range){0, rows});
        }
    }
}

INLINE void write_dx_channels(const norm_tile *tile, stage_format format, float *work,
                              partial_stack *stack) {
    const int64_t padded_rows = round_up(tile->rows, LANES);
    const line rstd = padded_copy(tile->values.rstd, tile->rows, false, work);
    const line minus_mean_g_xhat =
        padded_copy(tile->values.minus_mean_g_xhat, tile->rows, false, work + padded_rows);
    dweight_factors *factors = (dweight_factors *)(work + 2 * padded_rows);
    const partial_stack before_tile = *stack;
    for (int64_t first = 0; first < tile->width; first += LANES) {
        const range channels = {first, min(first + LANES, tile->width)};
        *stack = before_tile;
        for (int64_t row = 0; row < tile->rows; row += FACTOR_ROWS) {
            const int64_t rows = min(FACTOR_ROWS, tile->rows - row);
            const written_channel channel = {
                .x = line_from(line_as(tile->x, first, format.x, false), row),
                .dy = line_from(line_as(tile->dy, first, format.dy, false), row),
                .dsum = line_from(line_as(tile->dsum, first, format.dsum, false), row),
                .out = line_from(line_as(tile->out, first, format.out, false), row),
                .rstd = line_from(rstd, row),
                .minus_mean_g_xhat = line_from(minus_mean_g_xhat, row),
                .factors = factors,
                .has_dx = tile->out.dtype != RMS_DTYPE_NONE,
                .has_dsum = tile->dsum.dtype != RMS_DTYPE_NONE};
            write_patch(tile, channel, format, channels, rows);
            if (before_tile.top)
                add_channels_to_dweight(factors, rows, first, channels.end - first, stack);
        }
    }
}

/* --- The stage --- */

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
