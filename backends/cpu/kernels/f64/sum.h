/* A row's sums in f64, and its statistics. The order is that of ../sum.h, so these bits too are the
 * same on every instruction set. */
#ifndef CPU_KERNELS_F64_SUM_H
#define CPU_KERNELS_F64_SUM_H

#include <math.h>

#include "../statistic.h"
#include "safe_range.h"
#include "segment.h"
#include "steps.h"

/* The 16 lanes of each of a row's sums, before the fold. Forward leaves the products and marks at
 * 0. */
typedef struct f64_sums {
    double squares[LANES], products[LANES];
    uint64_t marks; /* of x and dy: see safe_range.h */
} f64_sums;

/* One padded segment. `dy` is NULL in forward. */
typedef struct summed_segment {
    const double *x, *dy, *weight;
    double offset;
} summed_segment;

/* Each turn of the outer loop takes one lane, which is four chains. Without `safelen`, the
 * compiler would reserve room on the stack for the chains of 64 lanes. */
INLINE void sum_links(bool backward, bool rescued, summed_segment in, int links, f64_sums *lanes) {
    uint64_t marks = 0;
#pragma omp simd reduction(| : marks) safelen(LANES)
    for (int lane = 0; lane < LANES; lane++) {
        double squares[VECTORS_PER_LINK] = {0}, products[VECTORS_PER_LINK] = {0};
#pragma GCC unroll 16
        for (int v = 0; v < links * VECTORS_PER_LINK; v++) {
            const int64_t i = v * LANES + lane;
            const int c = v % VECTORS_PER_LINK;
            squares[c] = fma(in.x[i], in.x[i], squares[c]);
            if (!backward) continue;
            products[c] =
                fma(g_of(rescued, in.dy[i], in.weight[i], in.offset), in.x[i], products[c]);
            if (!rescued) marks |= exponent_mark(in.x[i]) | exponent_mark(in.dy[i]);
        }
        lanes->squares[lane] = (squares[0] + squares[1]) + (squares[2] + squares[3]);
        lanes->products[lane] = (products[0] + products[1]) + (products[2] + products[3]);
    }
    lanes->marks = marks;
}

INLINE void sum_padded_segment(bool backward, bool rescued, summed_segment in, int64_t count,
                               f64_sums *lanes) {
    switch (count / LINK) {
    case 1: sum_links(backward, rescued, in, 1, lanes); break;
    case 2: sum_links(backward, rescued, in, 2, lanes); break;
    case 3: sum_links(backward, rescued, in, 3, lanes); break;
    default: sum_links(backward, rescued, in, LINKS_PER_SEGMENT, lanes);
    }
}

OUT_OF_LINE void sum_segment_in_f64(const f64_row *row, row_segment segment, f64_sums *lanes) {
    f64_buffer buffers[3];
    summed_segment in = {.x = read_segment(row->x, segment, 0, buffers[0])};
    if (!is_present(row->dy)) {
        sum_padded_segment(false, false, in, padded_count(segment), lanes);
        return;
    }
    in.dy = read_segment(row->dy, segment, 0, buffers[1]);
    in.weight = read_segment(row->weight, segment, 1, buffers[2]);
    in.offset = offset_to_add(row->weight_offset);
    if (row->is_rescued) {
        sum_padded_segment(true, true, in, padded_count(segment), lanes);
    } else {
        sum_padded_segment(true, false, in, padded_count(segment), lanes);
    }
}

/* Sums `count` elements, by adding their segments in pairs. That is the same as splitting them at
 * the largest power of two that leaves a remainder, and adding the sums of the two sides. */
OUT_OF_LINE void sum_in_f64(const f64_row *row, int64_t start, int64_t count, f64_sums *lanes) {
    if (count <= SEGMENT) {
        sum_segment_in_f64(row, (row_segment){.start = start, .count = count}, lanes);
        return;
    }
    const int64_t left_count = INT64_C(1) << (bit_length(count - 1) - 1);
    f64_sums right;
    sum_in_f64(row, start, left_count, lanes);
    sum_in_f64(row, start + left_count, count - left_count, &right);
#pragma omp simd
    for (int i = 0; i < LANES; i++) {
        lanes->squares[i] += right.squares[i];
        lanes->products[i] += right.products[i];
    }
    lanes->marks |= right.marks;
}

/* Adding 0 at the end turns a sum of -0 into 0. */
INLINE double fold_in_f64(const double lanes[LANES]) {
    double four[4];
#pragma omp simd
    for (int i = 0; i < 4; i++)
        four[i] = (lanes[i] + lanes[i + 8]) + (lanes[i + 4] + lanes[i + 12]);
    return (four[0] + four[2]) + (four[1] + four[3]) + 0.0;
}

/* Also gives the marks of x and dy: see safe_range.h. */
INLINE row_statistics statistics_in_f64(const f64_row *row, uint64_t *marks) {
    f64_sums lanes;
    sum_in_f64(row, 0, row->width, &lanes);
    *marks = lanes.marks;
    const double products = is_present(row->dy) ? fold_in_f64(lanes.products) : 0;
    return statistics_of(fold_in_f64(lanes.squares), products,
                         terms_of(row->statistic, row->eps, row->width));
}

#endif
