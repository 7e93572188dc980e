/* The stages of a gate: its activation, and the product that applies it in backward. The first also
 * computes the SiLU that a call may end with, and then takes that SiLU's argument for the gate.
 * They treat every element alike, so they serve channels-first tiles too. ../pipeline/ends.h and
 * ../pipeline/affine.h say how they are used.
 *
 * Each has a loop for the usual dtypes, in which they are constants, and one for any others. */
#ifndef CPU_KERNELS_GATE_H
#define CPU_KERNELS_GATE_H

#include "activation.h"
#include "elements.h"
#include "f64/elementwise.h"
#include "kernels.h"

/* --- The gate's activation --- */

/* An activation is one long chain of operations, and a processor overlaps too few of those to keep
 * busy. So a segment takes one loop for its exponentials, and another for the rest. */
typedef struct activated_segment {
    line gate, value, value_times_activation, activation, value_times_slope;
    line exponentials;
    line upcoming[UPCOMING_OPERANDS];
    float slope_factor;
    bool is_silu, stores_activation, wants_slope;
} activated_segment;

INLINE void store_exponentials(const activated_segment *at, int64_t i, int64_t count) {
    store(at->exponentials, i, LANES, exp_of_negative_abs(load(at->gate, i, count)), TO_CACHE);
}

/* Takes one or two vectors, each of `count` elements. */
INLINE void activate_vectors(const activated_segment *at, int64_t i, int vectors, int64_t count,
                             bool streams) {
    vec value_times_activation[2];
    EACH_VECTOR (v, vectors) {
        const int64_t start = i + v * LANES;
        const activation_values gate = activation_of(
            load(at->gate, start, count), load(at->exponentials, start, LANES), at->is_silu);
        const vec value = is_present(at->value) ? load(at->value, start, count) : vec_splat(1);
        value_times_activation[v] = is_present(at->value) ? vec_mul(value, gate.value) : gate.value;
        if (at->stores_activation) store(at->activation, start, count, gate.value, TO_CACHE);
        if (!at->wants_slope) continue;
        vec times_slope = vec_mul(value, gate.slope);
        if (at->slope_factor != 0) times_slope = vec_mul(times_slope, vec_splat(at->slope_factor));
        store(at->value_times_slope, start, count, times_slope, TO_CACHE);
    }
    if (!is_present(at->value_times_activation)) return;
    store_vectors(at->value_times_activation, i, vectors, count, value_times_activation,
                  (store_mode){.streams = streams, .ties_are_rare = true});
}

INLINE void prefetch_step(const activated_segment *at, int64_t i) {
    if (!is_present(at->upcoming[0])) {
        prefetch(at->gate, i, STEP, PREFETCH_BYTES);
        prefetch(at->value, i, STEP, PREFETCH_BYTES);
        return;
    }
    /* Their dtypes are not constants, so this may ask for a cache line twice. */
    EACH_VECTOR (k, UPCOMING_OPERANDS) {
        EACH_VECTOR (v, 2) __builtin_prefetch(element_address(at->upcoming[k], i + v * LANES));
    }
}

/* Takes the elements after the last whole step. Few lines have any, so one copy serves all dtypes.
 */
OUT_OF_LINE void activate_rest(activated_segment at, int64_t start, int64_t length) {
    for (int64_t i = start; i < length; i += LANES) {
        store_exponentials(&at, i, length - i);
        activate_vectors(&at, i, 1, length - i, false);
    }
}

INLINE void activate_segment(const activated_segment *at, int64_t length, bool streams) {
    const int64_t end_of_steps = round_down(length, STEP);
    for (int64_t i = 0; i < end_of_steps; i += STEP) {
        prefetch_step(at, i);
        EACH_VECTOR (v, 2) store_exponentials(at, i + v * LANES, LANES);
    }
    for (int64_t i = 0; i < end_of_steps; i += STEP) activate_vectors(at, i, 2, LANES, streams);
    if (end_of_steps < length) activate_rest(*at, end_of_steps, length);
}

INLINE void activate_lines(elementwise shape, activation_operands operands, rms_dtype of_gate,
                           rms_dtype of_value, rms_dtype of_product, bool wants_slope) {
    /* Only forward's epilogue has no f32 buffer, and so can pair its vectors. */
    const bool paired =
        of_gate == RMS_BF16 && (of_value == RMS_BF16 || !of_value) && of_product == RMS_BF16;
    _Alignas(CACHE_LINE_BYTES) float exponentials[SEGMENT];
    for (int64_t n = 0; n < shape.lines; n++) {
        for (int64_t start = 0; start < shape.length; start += SEGMENT) {
            const activated_segment at = {
                .gate = line_from(line_as(operands.gate, n, of_gate, paired), start),
                .value = line_from(line_as(operands.value, n, of_value, paired), start),
                .value_times_activation = line_from(
                    line_as(operands.value_times_activation, n, of_product, paired), start),
                .activation = line_from(line_as(operands.activation, n, RMS_F32, false), start),
                .value_times_slope =
                    line_from(line_as(operands.value_times_slope, n, RMS_F32, false), start),
                .upcoming = {line_from(nth_line(operands.upcoming[0], n), start),
                             line_from(nth_line(operands.upcoming[1], n), start),
                             line_from(nth_line(operands.upcoming[2], n), start)},
                .exponentials = floats(exponentials),
                .slope_factor = of_product ? 0 : (float)operands.slope_factor,
                .is_silu = operands.is_silu,
                .stores_activation = of_product == RMS_F32 && of_value && operands.activation.dtype,
                .wants_slope = wants_slope};
            activate_segment(&at, min(SEGMENT, shape.length - start), shape.streams);
        }
    }
}

static void activate(elementwise shape, const activation_operands *operands) {
    const rms_dtype gate = operands->gate.dtype, value = operands->value.dtype;
    const rms_dtype product = operands->value_times_activation.dtype;
    const bool wants_slope = operands->value_times_slope.dtype != RMS_DTYPE_NONE;
    if (shape.in_f64) {
        activate_in_f64(shape, operands);
        return;
    }
#define TRY_DTYPES(of_gate, of_value, of_product, with_slope)                                      \
    if (gate == (of_gate) && value == (of_value) && product == (of_product) &&                     \
        wants_slope == (with_slope)) {                                                             \
        activate_lines(shape, *operands, of_gate, of_value, of_product, with_slope);               \
        return;                                                                                    \
    }
#define TRY_16_BITS(H)                                                                             \
    TRY_DTYPES(H, H, RMS_F32, false) /* forward, before the norm */                                \
    TRY_DTYPES(H, H, H, false)       /* forward, after it */                                       \
    TRY_DTYPES(H, RMS_F32, H, false)                                                               \
    TRY_DTYPES(H, H, RMS_F32, true)         /* backward */                                         \
    TRY_DTYPES(H, RMS_DTYPE_NONE, H, false) /* a last SiLU, forward */                             \
    TRY_DTYPES(RMS_F32, RMS_DTYPE_NONE, H, false)                                                  \
    TRY_DTYPES(RMS_F32, H, RMS_DTYPE_NONE, true) /* and backward */
    TRY_16_BITS(RMS_BF16)
    TRY_16_BITS(RMS_F16)
    TRY_DTYPES(RMS_F32, RMS_DTYPE_NONE, RMS_F32, false)
    TRY_DTYPES(RMS_F32, RMS_F32, RMS_F32, false)
    TRY_DTYPES(RMS_F32, RMS_F32, RMS_F32, true)
    TRY_DTYPES(RMS_F32, RMS_F32, RMS_DTYPE_NONE, true)
#undef TRY_16_BITS
#undef TRY_DTYPES
    activate_lines(shape, *operands, gate, value, product, wants_slope);
}

/* --- The product of two buffers --- */

typedef struct multiplied_line {
    line left, right, addend, out;
} multiplied_line;

INLINE void multiply_vectors(const multiplied_line *at, int64_t i, int vectors, int64_t count,
                             bool streams) {
    vec result[2];
    EACH_VECTOR (v, vectors) {
        const int64_t start = i + v * LANES;
        const vec left = load(at->left, start, count), right = load(at->right, start, count);
        result[v] = is_present(at->addend) ? vec_fma(left, right, load(at->addend, start, count))
                                           : vec_mul(left, right);
    }
    store_vectors(at->out, i, vectors, count, result, (store_mode){.streams = streams});
}

INLINE void multiply_lines(elementwise shape, product_operands operands, rms_dtype of_out) {
    for (int64_t n = 0; n < shape.lines; n++) {
        const multiplied_line at = {.left = line_as(operands.left, n, RMS_F32, false),
                                    .right = line_as(operands.right, n, RMS_F32, false),
                                    .addend = nth_line(operands.addend, n),
                                    .out = line_as(operands.out, n, of_out, false)};
        int64_t i = 0;
        for (; i + STEP <= shape.length; i += STEP)
            multiply_vectors(&at, i, 2, LANES, shape.streams);
        for (; i < shape.length; i += LANES)
            multiply_vectors(&at, i, 1, shape.length - i, shape.streams);
    }
}

static void multiply(elementwise shape, const product_operands *operands) {
    if (shape.in_f64) {
        multiply_in_f64(shape, operands);
        return;
    }
    switch (operands->out.dtype) {
    case RMS_F32: multiply_lines(shape, *operands, RMS_F32); break;
    case RMS_F16: multiply_lines(shape, *operands, RMS_F16); break;
    case RMS_BF16: multiply_lines(shape, *operands, RMS_BF16); break;
    case RMS_F64:
    case RMS_DTYPE_NONE: __builtin_unreachable();
    }
}

#endif
