/* A tile is a few consecutive rows of the norm that go through each stage together. Its rows are
 * evenly spaced in every operand. Wide rows make tiles of one row. */
#ifndef CPU_KERNELS_TILE_H
#define CPU_KERNELS_TILE_H

#include "addresses.h"
#include "row.h"

typedef struct row_tile {
    /* The tile's own parts of the scratch, which it keeps when it takes new rows. */
    uintptr_t sum_copy, buffers;

    int64_t start, count;         /* its rows among the norm's */
    norm_row first;               /* where its first row lies; for the weight, where group 0 does */
    int64_t group[MAX_TILE_ROWS]; /* of each row */

    /* From the sum stage: each row's dot(x, x), and its dot(g, x) in backward or else 0. */
    float squares[MAX_TILE_ROWS], products[MAX_TILE_ROWS];

    /* From the rstd stage. mean_g_xhat is negated, since dx needs it so. */
    float rstd[MAX_TILE_ROWS], negated_mean_g_xhat[MAX_TILE_ROWS];
    uint64_t rescued_rows; /* bit j is set if row j is rescued */
} row_tile;

/* Makes an empty tile. `tile_index` tells the tiles in flight apart. */
INLINE void init_tile(const cpu_plan *plan, int share_index, int tile_index, row_tile *tile) {
    tile->sum_copy = sum_copy_address(plan, share_index, tile_index);
    tile->buffers = buffers_address(plan, share_index, tile_index);
    tile->count = 0;
    for (int64_t j = 0; j < plan->tile_rows; j++) tile->group[j] = 0;
}

/* `strides` has each operand's bytes from row to row, and the weight's from group to group. */
INLINE norm_row row_of_tile(const row_tile *tile, const uintptr_t strides[NORM_OPERANDS],
                            int64_t j) {
    norm_row row;
#pragma GCC unroll NORM_OPERANDS
    for (int operand = 0; operand < NORM_OPERANDS; operand++) {
        const int64_t index = operand == WEIGHT ? tile->group[j] : j;
        row.address[operand] = tile->first.address[operand] + (uintptr_t)index * strides[operand];
    }
    return row;
}

/* A tile's rows in one of the caller's tensors, which may be NULL. */
INLINE strided_rows rows_in_tensor(const cpu_plan *plan, const row_tile *tile,
                                   const rms_operand *tensor) {
    return (strided_rows){.first = row_address(plan, tensor, tile->start),
                          .stride = row_stride(plan, tensor),
                          .dtype = dtype_of(tensor)};
}

/* A tile's rows in one of its buffers. */
INLINE strided_rows rows_in_buffer(const cpu_plan *plan, const row_tile *tile, tile_buffer buffer) {
    const int64_t buffer_bytes = plan->tile_rows * plan->buffer_stride;
    return (strided_rows){.first = tile->buffers + (uintptr_t)(buffer * buffer_bytes),
                          .stride = (uintptr_t)plan->buffer_stride,
                          .dtype = working_dtype(plan)};
}

INLINE bool is_rescued(const row_tile *tile, int64_t j) { return tile->rescued_rows >> j & 1; }

/* The first rescued row from row j on, or the tile's count if there is none. */
INLINE int64_t next_rescued_row(const row_tile *tile, int64_t j) {
    const uint64_t from_j_on = tile->rescued_rows >> j;
    return from_j_on ? j + __builtin_ctzll(from_j_on) : tile->count;
}

#endif
