/* A row's outputs in f64, a segment at a time. */
#ifndef CPU_KERNELS_F64_WRITE_H
#define CPU_KERNELS_F64_WRITE_H

#include <math.h>

#include "segment.h"
#include "steps.h"

INLINE void write_output(line output, bool streams, row_segment segment, const double *values) {
    if (streams) {
        stream_segment(output, segment, values);
    } else {
        write_segment(output, segment, values);
    }
}

/* Stores one segment of x * rstd * scale. `buffer` may be the one that holds x. */
INLINE void write_scaled_x_hat(bool rescued, line output, bool streams, row_segment segment,
                               const double *x, double rstd, const double *weight, double offset,
                               f64_buffer buffer) {
    double *result = streams ? buffer : place_to_compute(output, segment, buffer);
#pragma omp simd
    for (int64_t i = 0; i < padded_count(segment); i++)
        result[i] = to_f32_if(rescued, x[i] * rstd) * scale_of(rescued, weight[i], offset);
    write_output(output, streams, segment, result);
}

INLINE void write_y_segment(bool rescued, const f64_row *row, row_segment segment, double rstd,
                            f64_buffer buffers[2]) {
    const rms_dtype early_rounding = row->early_rounding;
    const double *x = read_segment(row->x, segment, 0, buffers[0]);
    const double *weight = read_segment(row->weight, segment, 1, buffers[1]);
    if (early_rounding) {
        /* Rounding does not vectorize, so it has a loop of its own, which leaves x normalized. */
        for (int64_t i = 0; i < padded_count(segment); i++)
            buffers[0][i] = rms_round(to_f32_if(rescued, x[i] * rstd), early_rounding);
        x = buffers[0];
        rstd = 1;
    }
    write_scaled_x_hat(rescued, row->out, row->streams, segment, x, rstd, weight,
                       offset_to_add(row->weight_offset), buffers[0]);
}

/* A rescued row adds to the same f32 partial row as the ordinary rows around it. */
INLINE void add_to_f32_dweight(const f64_row *row, row_segment segment, const double *x,
                               const double *dy, double rstd) {
    float *partial = (float *)row->dweight_partial + segment.start;
    for (int64_t i = 0; i < segment.count; i += LANES) {
        double wide_x_hat[LANES];
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++) wide_x_hat[lane] = x[i + lane] * rstd;
        vec x_hat = vec_from_f64(wide_x_hat), gradient = vec_from_f64(dy + i);
        if (row->partial_is_paired) {
            x_hat = vec_pair(x_hat);
            gradient = vec_pair(gradient);
        }
        const vec so_far = vec_load(partial + i, RMS_F32);
        vec_store(partial + i, RMS_F32, vec_fma(gradient, x_hat, so_far), false);
    }
}

/* One padded segment of backward. Where the call has no dsum or no f64 dweight, those are NULL. */
typedef struct gradients_segment {
    const double *x, *dy, *weight, *dsum;
    double *dx, *partial;
    double offset, rstd, mean_g_xhat;
} gradients_segment;

/* The loop vectorizes only if it has no branch. So it always loads a dsum, which is x if there is
 * none. */
INLINE void compute_gradients(bool rescued, bool has_dweight, gradients_segment in, int64_t count) {
    const bool has_dsum = in.dsum;
    const double *dsum = has_dsum ? in.dsum : in.x;
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        const double x_hat = in.x[i] * in.rstd, dy = in.dy[i], addend = dsum[i];
        const double projected_g =
            fma(-x_hat, in.mean_g_xhat, g_of(rescued, dy, in.weight[i], in.offset));
        if (has_dweight) in.partial[i] = fma(dy, x_hat, in.partial[i]);
        in.dx[i] = fma(projected_g, in.rstd, has_dsum ? addend : -0.0);
    }
}

/* dx comes last, since it may overwrite x or dy. */
INLINE void write_gradients_segment(bool rescued, const f64_row *row, row_segment segment,
                                    double rstd, double mean_g_xhat, f64_buffer buffers[4]) {
    gradients_segment in = {.x = read_segment(row->x, segment, 0, buffers[0]),
                            .dy = read_segment(row->dy, segment, 0, buffers[1]),
                            .weight = read_segment(row->weight, segment, 1, buffers[2]),
                            .offset = offset_to_add(row->weight_offset),
                            .rstd = rstd,
                            .mean_g_xhat = mean_g_xhat};
    if (row->dweight_partial && rescued) add_to_f32_dweight(row, segment, in.x, in.dy, rstd);
    if (is_present(row->weighted))
        write_scaled_x_hat(rescued, row->weighted, false, segment, in.x, rstd, in.weight, in.offset,
                           buffers[3]);

    if (is_present(row->dsum)) in.dsum = read_segment(row->dsum, segment, 0, buffers[3]);
    in.dx = row->streams ? buffers[0] : place_to_compute(row->out, segment, buffers[0]);
    if (row->dweight_partial && !rescued) {
        in.partial = (double *)row->dweight_partial + segment.start;
        compute_gradients(false, true, in, padded_count(segment));
    } else {
        compute_gradients(rescued, false, in, padded_count(segment));
    }
    write_output(row->out, row->streams, segment, in.dx);
}

/* Prefetches the next row while this one is written, on the guess that they are adjacent. */
INLINE void prefetch_next_row(const f64_row *row, line operand, row_segment segment) {
    prefetch(operand, row->width + segment.start, segment.count, 0);
}

INLINE void write_outputs(bool rescued, const f64_row *row, double rstd, double mean_g_xhat) {
    f64_buffer buffers[4];
    for (int64_t start = 0; start < row->width; start += SEGMENT) {
        const row_segment segment = segment_at(start, row->width);
        if (!rescued && row->prefetches) {
            prefetch_next_row(row, row->x, segment);
            prefetch_next_row(row, row->dy, segment);
        }
        if (is_present(row->dy)) {
            write_gradients_segment(rescued, row, segment, rstd, mean_g_xhat, buffers);
        } else {
            write_y_segment(rescued, row, segment, rstd, buffers);
        }
    }
}

/* These are out of line so that their buffers and the sums' are not on the stack at once. */
OUT_OF_LINE void write_rescued_row(const f64_row *row, double rstd, double mean_g_xhat) {
    write_outputs(true, row, rstd, mean_g_xhat);
}

OUT_OF_LINE void write_f64_row(const f64_row *row, double rstd, double mean_g_xhat) {
    write_outputs(false, row, rstd, mean_g_xhat);
}

#endif
