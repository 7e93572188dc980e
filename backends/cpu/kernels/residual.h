/* The stage that adds the residual to x, and stores their sum. It treats every element alike, so it
 * serves channels-first tiles too. */
#ifndef CPU_KERNELS_RESIDUAL_H
#define CPU_KERNELS_RESIDUAL_H

#include "elements.h"
#include "f64/elementwise.h"
#include "kernels.h"

typedef struct added_line {
    line x, residual, sum;
    line sum_copy;
    uintptr_t ahead;
    bool streams; /* `sum` is written past the cache, and `sum_copy` is written too */
} added_line;

/* Line n from element `start` on, with the dtypes that the caller knows the operands to have. */
INLINE added_line line_to_add(const residual_operands *operands, int64_t n, int64_t start,
                              rms_dtype of_x, rms_dtype of_residual, rms_dtype of_sum) {
    const bool paired = of_x == RMS_BF16 && of_residual == RMS_BF16 && of_sum == RMS_BF16;
    return (added_line){
        .x = line_from(line_as(operands->x, n, of_x, paired), start),
        .residual = line_from(line_as(operands->residual, n, of_residual, paired), start),
        .sum = line_from(line_as(operands->sum, n, of_sum, paired), start),
        .sum_copy = line_from(line_as(operands->sum_copy, n, of_sum, paired), start),
        .ahead = operands->ahead,
        .streams = operands->sum_copy.dtype != RMS_DTYPE_NONE};
}

INLINE void add_vectors(const added_line *at, int64_t i, int vectors, int64_t count, bool streams) {
    vec total[2];
    EACH_VECTOR (v, vectors)
        total[v] =
            vec_add(load(at->x, i + v * LANES, count), load(at->residual, i + v * LANES, count));
    store_vectors(at->sum, i, vectors, count, total, (store_mode){.streams = streams});
    if (streams) store_vectors(at->sum_copy, i, vectors, count, total, TO_CACHE);
}

INLINE void add_steps(const added_line *at, range elements, bool streams) {
    for (int64_t i = elements.start; i < elements.end; i += STEP) {
        if (streams || at->ahead) {
            prefetch(at->x, i, STEP, at->ahead);
            prefetch(at->residual, i, STEP, at->ahead);
        }
        add_vectors(at, i, 2, LANES, streams);
    }
}

/* The elements start at a whole step. */
INLINE void add_elements(const added_line *at, range elements) {
    const range steps = {elements.start, round_down(elements.end, STEP)};
    if (at->streams) {
        add_steps(at, steps, true);
    } else {
        add_steps(at, steps, false);
    }
    for (int64_t i = steps.end; i < elements.end; i += LANES)
        add_vectors(at, i, 1, elements.end - i, at->streams);
}

INLINE void add_lines(elementwise shape, residual_operands operands, rms_dtype of_x,
                      rms_dtype of_residual, rms_dtype of_sum) {
    for (int64_t n = 0; n < shape.lines; n++) {
        const added_line at = line_to_add(&operands, n, 0, of_x, of_residual, of_sum);
        add_elements(&at, (range){0, shape.length});
    }
}

static void add_residual(elementwise shape, const residual_operands *operands) {
    const rms_dtype x = operands->x.dtype, residual = operands->residual.dtype,
                    sum = operands->sum.dtype;
#define TRY_DTYPES(of_x, of_residual, of_sum)                                                      \
    if (x == (of_x) && residual == (of_residual) && sum == (of_sum)) {                             \
        add_lines(shape, *operands, of_x, of_residual, of_sum);                                    \
        return;                                                                                    \
    }
    TRY_DTYPES(RMS_BF16, RMS_BF16, RMS_BF16)
    TRY_DTYPES(RMS_F32, RMS_F32, RMS_F32)
    TRY_DTYPES(RMS_BF16, RMS_F32, RMS_F32)
    TRY_DTYPES(RMS_F16, RMS_F16, RMS_F16)
    TRY_DTYPES(RMS_F16, RMS_F32, RMS_F32)
#undef TRY_DTYPES
    if (x == RMS_F64 || residual == RMS_F64 || sum == RMS_F64) {
        add_residual_in_f64(shape, operands);
    } else {
        add_lines(shape, *operands, x, residual, sum);
    }
}

#endif
