#include "transposed.h"

#include <string.h>

/* Copies so many lines, and prefetches the same bytes of as many later lines of `tensor`. */
static void copy_channels(lines to, lines from, int64_t count, int64_t bytes, lines tensor) {
    for (int64_t n = 0; n < count; n++) {
        memcpy((void *)nth_line(to, n).address, (const void *)nth_line(from, n).address,
               (size_t)bytes);
        const uintptr_t later = nth_line(tensor, n + count).address;
        for (int64_t at = 0; at < bytes; at += CACHE_LINE_BYTES)
            __builtin_prefetch((const void *)(later + (uintptr_t)at));
    }
}

/* A tensor's channels are often a multiple of 4096 bytes apart, and the cache then cannot hold 16
 * of them at once. So they pass through a buffer, where they are closer. */
static void transpose_operand(const share *self, range slab, const transposed_operand *operand) {
    const cpu_plan *plan = self->plan;
    const lines tensor = lines_in_tensor(self, slab.start, operand->operand, true);
    const lines copy = lines_in_copy(self, operand);
    const lines buffer = {.address = self->scratch + (uintptr_t)plan->scratch.channel_buffer,
                          .stride = (uintptr_t)channel_buffer_bytes(plan),
                          .dtype = tensor.dtype};
    const int64_t rows = slab.end - slab.start, bytes = rows * rms_dtype_size(tensor.dtype);
    const int64_t all_channels = (self->groups.end - self->groups.start) * plan->width;
    for (int64_t first = 0; first < all_channels; first += LANES) {
        const int64_t count = min(LANES, all_channels - first);
        const lines channels = lines_from(tensor, first, 0), columns = lines_from(copy, 0, first);
        if (operand->is_output) {
            plan->kernels->transpose(buffer, columns, rows, count);
            copy_channels(channels, buffer, count, bytes, channels);
        } else {
            copy_channels(buffer, channels, count, bytes, channels);
            plan->kernels->transpose(columns, buffer, count, rows);
        }
    }
}

static void transpose_operands(const share *self, range slab, bool outputs) {
    const cpu_plan *plan = self->plan;
    for (int i = 0; i < plan->transposed_count; i++)
        if (plan->transposed[i].is_output == outputs)
            transpose_operand(self, slab, &plan->transposed[i]);
}

range begin_slab(share *self, range rows) {
    const cpu_plan *plan = self->plan;
    const int64_t end = rows.start + rows_until_multiple(plan, rows.start, plan->slab_rows);
    const range slab = {rows.start, min(end, min(end_of_last_axis(plan, rows.start), rows.end))};
    self->first_row_of_slab = slab.start;
    transpose_operands(self, slab, false);
    return slab;
}

void end_slab(const share *self, range slab) { transpose_operands(self, slab, true); }
