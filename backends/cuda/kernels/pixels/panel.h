/* How the kernels for channels-first operands lay out their shared memory. The planner sizes it
 * from this. Such an operand holds one channel of all pixels, and then the next channel. A *pixel*
 * is what the other kernels call a row, and a *channel* is a column.
 *
 * A *panel* is every channel of some adjacent pixels, as f32. A block has these, in this order:
 *
 *     stats                     [MAX_PANEL_PIXELS]
 *     the panel of x            [channels][pitch]
 *     the panel of dz           [channels][pitch]     only in backward
 *     scale, bias               [channels] each
 *     two partial rows          [channels] each       only in backward */
#ifndef CUDA_KERNELS_PIXELS_PANEL_H
#define CUDA_KERNELS_PIXELS_PANEL_H

#include "kernels/params.h"
#include "kernels/tables.h"

enum {
    /* The adjacent pixels that a thread moves in one access, where they are aligned for that. */
    PIXEL_VECTOR = 4,
    /* So many threads share the sum over one pixel's channels. */
    THREADS_PER_PIXEL = 4,
    /* A panel's pixels are a power of two, so that their sums take from one warp to a whole block.
     */
    MIN_PANEL_PIXELS = WARP_SIZE / THREADS_PER_PIXEL,
    MAX_PANEL_PIXELS = HELPER_BLOCK_THREADS / THREADS_PER_PIXEL,
    /* This bounds the stack of segments in a pixel's sum: see pixel_stats.cuh. */
    MAX_PANEL_CHANNELS = 4096
};

/* The floats from one channel of a panel to the next. A warp sums 8 pixels of 4 adjacent channels
 * at a time, and an odd multiple of 8 puts all of those in different banks. */
HOST_AND_DEVICE int panel_pitch(int pixels) { return pixels | MIN_PANEL_PIXELS; }

HOST_AND_DEVICE int panel_count(rms_direction direction) {
    return direction == RMS_FORWARD ? 1 : 2;
}

static inline int panels_size(rms_direction direction, int channels, int pixels) {
    const int single_rows = direction == RMS_FORWARD ? 2 : 4;
    const int floats = channels * (panel_count(direction) * panel_pitch(pixels) + single_rows);
    return MAX_PANEL_PIXELS * (int)sizeof(row_stats) + floats * (int)sizeof(float);
}

#endif
