/* Cuts a share's rows into tiles, and finds where a tile has its part of each operand. That is in
 * the caller's tensor, in the row-major copy of a transposed operand, or in a buffer that every
 * tile reuses. */
#ifndef CPU_PIPELINE_TILE_H
#define CPU_PIPELINE_TILE_H

#include "share.h"

/* How many bytes each of the norm's operands moves on from row to row. For a buffer, that is 0. */
typedef struct row_steps {
    uintptr_t x, dy, dsum, out;
} row_steps;

typedef struct tile {
    int64_t first_row;
    int64_t end_of_even_rows; /* the share's rows are evenly spaced up to, but not including, this
                                 one */
    row_steps steps;
    norm_tile norm;
} tile;

/* Rows are evenly spaced only along the last of the call's outer axes. This is a row's index there.
 */
INLINE int64_t index_on_last_axis(const cpu_plan *plan, int64_t row) {
    const int64_t size = plan->call->outer[RMS_OUTER_RANK - 1];
    return row < size ? row : row % size;
}

/* The first later row whose index there is 0. */
INLINE int64_t end_of_last_axis(const cpu_plan *plan, int64_t row) {
    return row - index_on_last_axis(plan, row) + plan->call->outer[RMS_OUTER_RANK - 1];
}

/* Channels-first rows are cut at multiples of a step, so that the cuts are aligned in memory. */
INLINE int64_t rows_until_multiple(const cpu_plan *plan, int64_t row, int64_t step) {
    return step - index_on_last_axis(plan, row) % step;
}

/* Describes the tile that starts at `first_row` and ends at `end_row` at the latest. */
void describe_tile(const share *self, int64_t first_row, int64_t end_row, tile *made);

/* Does the same for the tile after `previous`, and more quickly. */
void describe_next_tile(const share *self, const tile *previous, int64_t end_row, tile *made);

/* One of the caller's tensors, from this row and the share's first group on. */
lines lines_in_tensor(const share *self, int64_t row, const rms_operand *operand,
                      bool channels_first);

/* The current slab of a transposed operand, in its row-major copy. */
lines lines_in_copy(const share *self, const transposed_operand *transposed);

/* Where a tile finds its part of an operand, which may be NULL. */
lines lines_of(const share *self, const tile *in, const rms_operand *operand);

/* A tile's worth of the scratch, from so many bytes on. */
lines lines_in_scratch(const share *self, int64_t offset, rms_dtype dtype);

INLINE lines lines_of_buffer(const share *self, tile_buffer buffer, rms_dtype dtype) {
    const scratch_plan *at = &self->plan->scratch;
    return lines_in_scratch(self, at->buffers + buffer * at->buffer_bytes, dtype);
}

INLINE lines lines_of_sum_copy(const share *self) {
    const rms_call *call = self->plan->call;
    return lines_in_scratch(self, self->plan->scratch.sum_copy,
                            call->exact_sum ? exact_sum_dtype(call) : dtype_of(call->sum));
}

/* Whether these lines of one of the caller's outputs should be written past the cache. */
bool should_stream(const share *self, const rms_operand *output, lines part);

#endif
