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
    bool streams;  /* `sum` is written past the cache, and `sum_copy` is written too */
    bool is_exact; /* `sum_copy` is f32, and is always written */
} added_line;

typedef struct added_dtypes {
    rms_dtype x, residual, sum;
    bool is_exact;
} added_dtypes;

/* Line n from element `start` on, with the dtypes that the caller knows the operands to have. */
INLINE added_line line_to_add(const residual_operands *operands, int64_t n, int64_t start,
                              added_dtypes of) {
    const rms_dtype of_copy = of.is_exact ? RMS_F32 : of.sum;
    const bool paired = of.x == RMS_BF16 && of.residual == RMS_BF16 && of_copy == RMS_BF16;
    return (added_line){
        .x = line_from(line_as(operands->x, n, of.x, paired), start),
        .residual = line_from(line_as(operands->residual, n, of.residual, paired), start),
        .sum = line_from(line_as(operands->sum, n, of.sum, paired), start),
        .sum_copy = line_from(line_as(operands->sum_copy, n, of_copy, paired), start),
        .ahead = operands->ahead,
        .streams = operands->streams,
        .is_exact = of.is_exact};
}

INLINE void add_vectors(const added_line *at, int64_t i, int vectors, int64_t count, bool streams) {
    vec total[2];
    EACH_VECTOR (v, vectors)
        total[v] =
            vec_add(load(at->x, i + v * LANES, count), load(at->residual, i + v * LANES, count));
    store_vectors(at->sum, i, vectors, count, total, (store_mode){.streams = streams});
    if (streams || at->is_exact) store_vectors(at->sum_copy, i, vectors, count, total, TO_CACHE);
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

INLINE void add_lines(elementwise shape, residual_operands operands, added_dtypes dtypes) {
    for (int64_t n = 0; n < shape.lines; n++) {
        const added_line at = line_to_add(&operands, n, 0, dtypes);
        add_elements(&at, (range){0, shape.length});
    }
}

static void add_residual(elementwise shape, const residual_operands *operands) {
    const added_dtypes of = {.x = operands->x.dtype,
                             .residual = operands->residual.dtype,
                             .sum = operands->sum.dtype,
                             .is_exact = operands->sum_copy.dtype &&
                                         operands->sum_copy.dtype != operands->sum.dtype};
#define TRY_DTYPES(of_x, of_residual, of_sum, exact)                                               \
    if (of.x == (of_x) && of.residual == (of_residual) && of.sum == (of_sum) &&                    \
        of.is_exact == (exact)) {                                                                  \
        add_lines(shape, *operands, (added_dtypes){of_x, of_residual, of_sum, exact});             \
        return;                                                                                    \
    }
    TRY_DTYPES(RMS_BF16, RMS_BF16, RMS_BF16, false)
    TRY_DTYPES(RMS_F32, RMS_F32, RMS_F32, false)
    TRY_DTYPES(RMS_BF16, RMS_F32, RMS_F32, false)
    TRY_DTYPES(RMS_F16, RMS_F16, RMS_F16, false)
    TRY_DTYPES(RMS_F16, RMS_F32, RMS_F32, false)
    TRY_DTYPES(RMS_BF16, RMS_BF16, RMS_BF16, true)
    TRY_DTYPES(RMS_F16, RMS_F16, RMS_F16, true)
#undef TRY_DTYPES
    if (of.x == RMS_F64 || of.residual == RMS_F64 || of.sum == RMS_F64) {
        add_residual_in_f64(shape, operands);
    } else {
        add_lines(shape, *operands, of);
    }
}

#endif
