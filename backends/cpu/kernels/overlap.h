/* The write of one tile and the sum of the next, overlapped: a segment of each in turn. With wide
 * rows from memory, that keeps both loads and stores going, as a copy does. */
#ifndef CPU_KERNELS_OVERLAP_H
#define CPU_KERNELS_OVERLAP_H

#include "residual.h"
#include "sum.h"
#include "write.h"

/* A processor may drop some of a quick burst of prefetches, as backward makes for its inputs.
 * So each is repeated when its line is this near. */
enum { SECOND_PREFETCH_BYTES = PREFETCH_BYTES * 3 / 4 };

/* With a residual, both tiles may use the same copy of the output `sum`. So each segment must be
 * written before the next tile's residual is added over it. */
INLINE void overlap_rows(const written_row *written, bool adds, const added_line *added,
                         const summed_row *summed, stage_format format, const norm_tile *tile,
                         row_lanes *row_sums) {
    segment_stack waiting = {row_sums, row_sums};
    for (int64_t start = 0; start < tile->width; start += SEGMENT) {
        const range segment = {start, min(start + SEGMENT, tile->width)};
        write_columns_of_row(written, format, segment, tile->streams ? STREAMED : PREFETCHED);
        if (is_backward(format)) {
            prefetch(summed->x, start, SEGMENT, SECOND_PREFETCH_BYTES);
            prefetch(summed->dy, start, SEGMENT, SECOND_PREFETCH_BYTES);
            if (written->has_dsum) prefetch(written->dsum, start, SEGMENT, SECOND_PREFETCH_BYTES);
        }
        if (adds) add_elements(added, segment);
        const sums total = add_segment(summed, format_of_sum(format), start, tile->width, &waiting);
        if (segment.end == tile->width) store_sums(row_sums, format, total);
    }
}

INLINE void overlap_tiles(const norm_tile *tile, const norm_tile *next,
                          const residual_operands *residual, stage_format format, gradients known,
                          partial_stack *stack, tile_lanes *lanes) {
    const bool adds = !is_backward(format) && residual;
    for (int64_t j = 0, norm_row = 0; j < tile->rows; j++) {
        for (int64_t group = 0; group < tile->groups; group++, norm_row++) {
            const written_row written =
                row_to_write(tile, format, known, stack, j, group, norm_row);
            const summed_row summed = row_to_sum(next, format_of_sum(format), j, group);
            /* The caller's x has y's dtype, and the residual has that of the norm's x. */
            added_line added = {0};
            if (adds)
                added = line_to_add(
                    residual, j, group * tile->width,
                    (added_dtypes){.x = format.out, .residual = format.x, .sum = format.x});
            overlap_rows(&written, adds, &added, &summed, format, tile, &lanes->rows[norm_row]);
        }
        end_row(tile, format, stack, (range){0, tile->width});
    }
}

INLINE void overlap_rare_tiles(const norm_tile *tile, const norm_tile *next,
                               const residual_operands *residual, stage_format format,
                               partial_stack *stack, tile_lanes *lanes) {
    overlap_tiles(tile, next, residual, format, ANY_GRADIENTS, stack, lanes);
}

INLINE void overlap_common_tiles(const norm_tile *tile, const norm_tile *next,
                                 const residual_operands *residual, stage_format format,
                                 partial_stack *stack, tile_lanes *lanes) {
    format.unrolls = true;
    if (has_usual_gradients(tile, format, stack)) {
        overlap_tiles(tile, next, residual, format, USUAL_GRADIENTS, stack, lanes);
    } else {
        overlap_tiles(tile, next, residual, format, ANY_GRADIENTS, stack, lanes);
    }
}

#endif
