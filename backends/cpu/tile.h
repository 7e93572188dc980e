/* A tile is a few rows of a call, which should stay in the cache while the stages work on them.
 * This file has the plain data that the pipeline hands to the stages.
 *
 * Addresses are integers, because the stages do arithmetic on those of absent operands, and
 * prefetch past the end of a tensor. Neither is allowed with a pointer. */
#ifndef CPU_TILE_H
#define CPU_TILE_H

#include <rmsnorm/types.h>

#include "integers.h"
#include "order.h"

#define CACHE_LINE_BYTES 64

/* A prefetch from memory must come about this far ahead of its load. */
#define PREFETCH_BYTES 4096

/* A line is a run of adjacent elements. It is one row of a tile or, if the call is channels-first,
 * one channel of all the tile's rows. An absent operand has the dtype RMS_DTYPE_NONE. */
typedef struct line {
    uintptr_t address;
    rms_dtype dtype;
    bool paired; /* it is loaded into paired vectors, and stored from them: see vec/vec.h */
} line;

/* One operand's part of a tile: evenly spaced lines. */
typedef struct lines {
    uintptr_t address, stride; /* in bytes; a negative stride wraps around */
    rms_dtype dtype;
} lines;

INLINE bool is_present(line of) { return of.dtype != RMS_DTYPE_NONE; }

INLINE void *element_address(line of, int64_t i) {
    return (void *)(of.address + (uintptr_t)(i * rms_dtype_size(of.dtype)));
}

INLINE line nth_line(lines of, int64_t n) {
    return (line){.address = of.address + (uintptr_t)n * of.stride, .dtype = of.dtype};
}

/* Whether each line of this length starts where the one before it ends. That holds if they are
 * absent. */
INLINE bool lines_adjoin(lines of, int64_t length) {
    return of.stride == (uintptr_t)(length * rms_dtype_size(of.dtype));
}

/* The same lines from line `n` and element `i` on. */
INLINE lines lines_from(lines of, int64_t n, int64_t i) {
    of.address = (uintptr_t)element_address(nth_line(of, n), i);
    return of;
}

/* Each group of a row has its own sums and rstd, and is called a norm row. A tile's norm rows are
 * numbered row by row, and these limit how many it has. */
enum {
    MAX_NORM_ROWS = 64,
    MAX_WIDE_NORM_ROWS = 16, /* if they are wider than one segment: see tile_lanes */
    MAX_CHANNELS_FIRST_ROWS = 1024
};

/* For each norm row of a tile, what the stages pass from one to the next. */
typedef struct row_values {
    float *squares, *products; /* dot(x, x), and in backward dot(g, x) */
    float *rstd;
    float *minus_mean_g_xhat; /* in backward: -mean(g * x_hat) */
} row_values;

enum { ROW_VALUE_ARRAYS = sizeof(row_values) / sizeof(float *) };

/* The norm itself on one tile: what lies between the prologue and the epilogue. */
typedef struct norm_tile {
    int64_t rows;
    int64_t groups, width; /* each row has this many adjacent groups, of this many elements */
    lines x;
    lines dy, dsum; /* dy is present in backward, and only there */
    lines out;      /* y or dx; absent if only dweight is wanted */

    /* It has a line for each group, and is either the caller's weight or the prepared scale: the
     * weight as f32, with its offset added, and padded to whole vectors. */
    lines scale;
    float weight_offset; /* still to be added to `scale`, unless it is 0 */
    rms_dtype early_rounding;
    row_values values;

    bool streams; /* `out` is written past the cache */
    /* Whenever the write stage reads x or dy, it prefetches what lies so many bytes further on.
     * If x_ahead is 0, it prefetches nothing. */
    uintptr_t x_ahead, dy_ahead;
} norm_tile;

/* One norm row's 16 lanes of each sum, before they are folded. */
typedef struct row_lanes {
    _Alignas(64) float squares[LANES];
    float products[LANES];
} row_lanes;

/* While norm row j is being summed, the entries from j on hold its segments that still wait for
 * their sibling. The core's limit on a tensor's size keeps a row under 2^48 segments, so there is
 * room for that after 16 rows. */
typedef struct tile_lanes {
    row_lanes rows[MAX_NORM_ROWS];
} tile_lanes;

#endif
