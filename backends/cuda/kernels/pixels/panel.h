/* How the kernels for channels-first operands lay out their shared memory. The planner sizes it
 * from this. Such an operand holds one channel of all pixels, and then the next channel. A *pixel*
 * is what the other kernels call a row, and a *channel* is a column.
 *
 * A *panel* is every channel of some adjacent pixels, as f32. A block has these, in this order:
 *
 *     stats                     [pixels]              set only for rescued pixels
 *     rstd, mean_g_xhat         [pixels] each         the stats of the others, as f32
 *     the panel of x            [channels][pitch]
 *     the panel of dz           [channels][pitch]     only in backward
 *     scale, bias               [channels] each
 *     partial rows              [levels][channels]    only in backward; dweight's beside dbias's */
#ifndef CUDA_KERNELS_PIXELS_PANEL_H
#define CUDA_KERNELS_PIXELS_PANEL_H

#include "kernels/params.h"
#include "kernels/tables.h"

enum {
    /* The adjacent pixels that a thread moves in one access, where they are aligned for that. */
    PIXEL_VECTOR = 4,
    /* A warp sums so many pixels at a time: two vectors, with 16 threads for each. */
    WARP_PIXELS = WARP_SIZE / SUBTOTALS * PIXEL_VECTOR,
    /* A panel's pixels are a power of two. */
    MIN_PANEL_PIXELS = WARP_PIXELS,
    MAX_PANEL_PIXELS = 128,
    /* This bounds the stack of segments in a pixel's sum: see pixel_stats.cuh. */
    MAX_PANEL_CHANNELS = 4096
};

/* The floats from one channel of a panel to the next. Shared memory serves 8 threads of a sum at a
 * time, which read 8 pixels of 4 adjacent channels. An odd multiple of 8 puts all of those in
 * different banks. */
HOST_AND_DEVICE int panel_pitch(int pixels) { return pixels | WARP_PIXELS; }

HOST_AND_DEVICE int panel_count(rms_direction direction) {
    return direction == RMS_FORWARD ? 1 : 2;
}

/* The row blocks in a tile of backward. They are a power of two, so that their sum is a subtree of
 * the whole. Four keep every tile's start on a whole vector of pixels. A tile takes more only if
 * they fit in one panel. */
static inline int tile_row_blocks(int pixels, int64_t row_block_rows) {
    int count = PIXEL_VECTOR;
    while (row_block_rows * count * 2 <= pixels) count *= 2;
    return count;
}

/* Backward keeps the partial rows of the current row block, and a stack of finished ones. */
static inline int partial_levels(int pixels) {
    int levels = 1;
    for (int count = tile_row_blocks(pixels, MIN_ROW_BLOCK_ROWS); count > 1; count /= 2) levels++;
    return levels;
}

static inline int panels_size(rms_direction direction, int channels, int pixels) {
    const int single_rows = 2 + (direction == RMS_FORWARD ? 0 : 2 * partial_levels(pixels));
    const int floats =
        2 * pixels + channels * (panel_count(direction) * panel_pitch(pixels) + single_rows);
    return pixels * (int)sizeof(row_stats) + floats * (int)sizeof(float);
}

#endif
