/* The stages of ../residual.h, ../gate.h and ../affine.h, computed in f64. */
#ifndef CPU_KERNELS_F64_ELEMENTWISE_H
#define CPU_KERNELS_F64_ELEMENTWISE_H

#include "../activation.h"
#include "../kernels.h"
#include "segment.h"

#define EACH_SEGMENT(n, segment, shape)                                                            \
    for (int64_t n = 0; (n) < (shape).lines; (n)++)                                                \
        for (row_segment segment = segment_at(0, (shape).length); (segment).count > 0;             \
             (segment) = segment_at((segment).start + SEGMENT, (shape).length))

OUT_OF_LINE void add_residual_in_f64(elementwise shape, const residual_operands *operands) {
    f64_buffer buffers[2];
    EACH_SEGMENT(n, segment, shape) {
        const double *x = read_segment(nth_line(operands->x, n), segment, 0, buffers[0]);
        const double *residual =
            read_segment(nth_line(operands->residual, n), segment, 0, buffers[1]);
        const line sum = nth_line(operands->sum, n);
        double *result = place_to_compute(sum, segment, buffers[0]);
#pragma omp simd
        for (int64_t i = 0; i < padded_count(segment); i++) result[i] = x[i] + residual[i];
        write_segment(sum, segment, result);
        write_segment(nth_line(operands->sum_copy, n), segment, result);
    }
}

OUT_OF_LINE void activate_in_f64(elementwise shape, const activation_operands *operands) {
    const double slope_factor = operands->slope_factor != 0 ? operands->slope_factor : 1;
    f64_buffer buffer, a, b;
    EACH_SEGMENT(n, segment, shape) {
        const double *z = read_segment(nth_line(operands->gate, n), segment, 0, buffer);
        for (int64_t i = 0; i < padded_count(segment); i++)
            activation_in_f64(z[i], operands->is_silu, &a[i], &b[i]);
        const double *value = read_segment(nth_line(operands->value, n), segment, 1, buffer);
        write_segment(nth_line(operands->activation, n), segment, a);
        for (int64_t i = 0; i < padded_count(segment); i++) {
            a[i] *= value[i];
            b[i] = b[i] * value[i] * slope_factor;
        }
        write_segment(nth_line(operands->value_times_activation, n), segment, a);
        write_segment(nth_line(operands->value_times_slope, n), segment, b);
    }
}

OUT_OF_LINE void multiply_in_f64(elementwise shape, const product_operands *operands) {
    f64_buffer buffers[3];
    EACH_SEGMENT(n, segment, shape) {
        const double *left = read_segment(nth_line(operands->left, n), segment, 0, buffers[0]);
        const double *right = read_segment(nth_line(operands->right, n), segment, 0, buffers[1]);
        const double *addend =
            read_segment(nth_line(operands->addend, n), segment, -0.0, buffers[2]);
#pragma omp simd
        for (int64_t i = 0; i < padded_count(segment); i++)
            buffers[0][i] = fma(left[i], right[i], addend[i]);
        write_segment(nth_line(operands->out, n), segment, buffers[0]);
    }
}

/* A rounding of RMS_DTYPE_NONE leaves a value as it is. */
OUT_OF_LINE void affine_in_f64(const affine_operands *operands) {
    const elementwise shape = {.lines = operands->lines,
                               .length = operands->groups * operands->length};
    const double factor = operands->factor != 0 ? operands->factor : 1;
    const double offset = offset_to_add(operands->weight_offset);
    const rms_dtype early_rounding = operands->early_rounding;
    const rms_dtype bias_rounding = operands->bias_rounding;
    f64_buffer buffers[3];
    EACH_SEGMENT(n, segment, shape) {
        const double *x = read_segment(nth_line(operands->x, n), segment, 0, buffers[0]);
        const double *weight = read_segment(nth_line(operands->weight, n), segment, 1, buffers[1]);
        const double *bias = read_segment(nth_line(operands->bias, n), segment, -0.0, buffers[2]);
        for (int64_t i = 0; i < padded_count(segment); i++) {
            const double value =
                rms_round(rms_round(x[i], early_rounding) * factor, early_rounding);
            buffers[0][i] = rms_round(value * (weight[i] + offset), bias_rounding) + bias[i];
        }
        write_segment(nth_line(operands->out, n), segment, buffers[0]);
    }
}

#endif
