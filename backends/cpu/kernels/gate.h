/* A gate, as a prologue before a tile's norm and an epilogue after it. They hand values to the norm
 * and to each other through the tile's buffers, which stay in the cache. So the passes know nothing
 * of the gate. With a = the activation of the gate's value, and a' = its slope:
 *
 *                      the prologue fills     the norm                  the epilogue writes
 *
 *   forward, before    NORM = x a             reads NORM as x           nothing
 *
 *   forward, after     ACTIVATION = a         writes y to NORM          y = NORM ACTIVATION
 *
 *   backward, before   NORM = x a             reads NORM as x, and      dx = NORM ACTIVATION + dsum
 *                      ACTIVATION = a         writes its dx over it     dgate = NORM SLOPE
 *                      SLOPE = x a'
 *
 *   backward, after    NORM = dy a            reads NORM as dy, and     dgate = WEIGHTED SLOPE
 *                      SLOPE = dy a'          fills WEIGHTED
 *
 * Each element of the gate is read once, before any output is written at that position. So an
 * output may be the gate itself. */
#ifndef CPU_KERNELS_GATE_H
#define CPU_KERNELS_GATE_H

#include "activation.h"
#include "elements.h"
#include "f64_segment.h"
#include "tile.h"

/* --- The prologue --- */

/* All but the gate may be absent. */
typedef struct prologue_operands {
    strided_rows gate;
    strided_rows value;         /* what the activation multiplies here: x or dy */
    strided_rows residual, sum; /* with these, value + residual is stored, and replaces value */
    strided_rows activation, value_times_activation, value_times_slope; /* in tile buffers */
} prologue_operands;

/* A buffer's rows are padded, so this can store a whole vector even at a row's end. */
INLINE void store_in_buffer(strided_rows buffer, int64_t j, int64_t i, vec v) {
    vec_store((float *)nth_row(buffer, j).address + i, RMS_F32, v, false);
}

/* Fills one vector of row j of the buffers. `i` and `count` are as in elements.h. */
INLINE void fill_buffers(const prologue_operands *operands, int64_t j, int64_t i, int64_t count,
                         vec activation, vec slope) {
    if (operands->activation.dtype) store_in_buffer(operands->activation, j, i, activation);
    if (!operands->value.dtype) return;

    vec value = load(nth_row(operands->value, j), i, count);
    if (operands->sum.dtype) {
        const row_view sum = nth_row(operands->sum, j);
        store(sum, i, count, vec_add(value, load(nth_row(operands->residual, j), i, count)), false);
        value = load(sum, i, count); /* as it was rounded */
    }
    store_in_buffer(operands->value_times_activation, j, i, vec_mul(value, activation));
    if (operands->value_times_slope.dtype)
        store_in_buffer(operands->value_times_slope, j, i, vec_mul(value, slope));
}

/* Takes so many `vectors` of row j from element i on, each of which has `count` elements. */
ALWAYS_INLINE void prologue_step(const prologue_operands *operands, bool is_silu, int64_t j,
                                 int64_t i, int vectors, int64_t count) {
    vec z[INTERLEAVED_VECTORS];
    /* The zeros are never used, but without them GCC warns when it compiles for NEON. */
    vec activation[INTERLEAVED_VECTORS] = {0}, slope[INTERLEAVED_VECTORS] = {0};
    EACH_VECTOR (v, vectors) z[v] = load(nth_row(operands->gate, j), i + v * LANES, count);
    activate(z, vectors, is_silu, activation, slope);
    EACH_VECTOR (v, vectors)
        fill_buffers(operands, j, i + v * LANES, count, activation[v], slope[v]);
}

/* A constant `dtype` specializes the main loop for the usual case, where the gate and the value
 * both have that dtype and there is no residual. RMS_DTYPE_NONE leaves only the general loop. */
INLINE void prologue_in_f32(const cpu_plan *plan, const prologue_operands *general,
                            int64_t row_count, rms_dtype dtype) {
    const int64_t width = plan->width, step = INTERLEAVED_VECTORS * LANES;
    const bool is_silu = is_silu_activation(plan->call->gate_activation);
    prologue_operands specialized = *general;
    specialized.gate.dtype = dtype;
    specialized.value.dtype = general->value.dtype ? dtype : RMS_DTYPE_NONE;
    specialized.sum.dtype = RMS_DTYPE_NONE;
    for (int64_t j = 0; j < row_count; j++) {
        int64_t i = 0;
        for (; dtype && i + step <= width; i += step) {
            prefetch(nth_row(specialized.gate, j), i, step, PREFETCH_BYTES);
            prefetch(nth_row(specialized.value, j), i, step, PREFETCH_BYTES);
            prologue_step(&specialized, is_silu, j, i, INTERLEAVED_VECTORS, LANES);
        }
        for (; i < width; i += LANES) prologue_step(general, is_silu, j, i, 1, width - i);
    }
}

OUT_OF_LINE void prologue_row_in_f64(const cpu_plan *plan, const prologue_operands *operands,
                                     int64_t j) {
    const bool is_silu = is_silu_activation(plan->call->gate_activation);
    for (int64_t start = 0; start < plan->width; start += SEGMENT) {
        const row_segment segment = segment_at(start, plan->width);
        f64_buffer buffers[2], activation, slope;
        const double *z = read_segment(nth_row(operands->gate, j), segment, 0, buffers[0]);
        for (int64_t i = 0; i < segment.count; i++) {
            /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): read_segment has set z[i] */
            activate_in_f64(z[i], is_silu, &activation[i], &slope[i]);
        }
        write_segment(nth_row(operands->activation, j), segment, activation);

        row_view value_row = nth_row(operands->value, j);
        if (operands->sum.dtype) {
            const row_view sum = nth_row(operands->sum, j);
            add_segments(value_row, nth_row(operands->residual, j), sum, segment, buffers);
            value_row = sum;
        }
        const double *value = read_segment(value_row, segment, 0, buffers[0]);
        for (int64_t i = 0; i < segment.count; i++) {
            activation[i] *= value[i];
            slope[i] *= value[i];
        }
        write_segment(nth_row(operands->value_times_activation, j), segment, activation);
        write_segment(nth_row(operands->value_times_slope, j), segment, slope);
    }
}

INLINE prologue_operands find_prologue_operands(const cpu_plan *plan, const row_tile *tile) {
    const rms_call *call = plan->call;
    const bool is_before = call->gate_order == RMS_GATE_BEFORE;
    const rms_operand *value = is_before ? call->x : call->dy;
    const bool epilogue_needs_activation = is_before ? call->dx : call->y;
    const strided_rows absent = {0};
    return (prologue_operands){
        .gate = rows_in_tensor(plan, tile, call->gate),
        .value = rows_in_tensor(plan, tile, value),
        .residual = rows_in_tensor(plan, tile, is_before ? call->residual : NULL),
        .sum = rows_in_tensor(plan, tile, is_before ? call->sum : NULL),
        .activation =
            epilogue_needs_activation ? rows_in_buffer(plan, tile, ACTIVATION_BUFFER) : absent,
        .value_times_activation = value ? rows_in_buffer(plan, tile, NORM_BUFFER) : absent,
        .value_times_slope = call->dgate ? rows_in_buffer(plan, tile, SLOPE_BUFFER) : absent};
}

OUT_OF_LINE void gate_prologue(const cpu_plan *plan, const row_tile *tile) {
    const prologue_operands operands = find_prologue_operands(plan, tile);
    if (plan->in_f64) {
        for (int64_t j = 0; j < tile->count; j++) prologue_row_in_f64(plan, &operands, j);
        return;
    }
    const rms_dtype gate = operands.gate.dtype, value = operands.value.dtype;
    const bool is_usual = !operands.sum.dtype && (!value || value == gate);
    const rms_dtype shared_dtype = is_usual ? gate : RMS_DTYPE_NONE;
    switch (shared_dtype) {
    case RMS_F32: prologue_in_f32(plan, &operands, tile->count, RMS_F32); break;
    case RMS_F16: prologue_in_f32(plan, &operands, tile->count, RMS_F16); break;
    case RMS_BF16: prologue_in_f32(plan, &operands, tile->count, RMS_BF16); break;
    case RMS_DTYPE_NONE: prologue_in_f32(plan, &operands, tile->count, RMS_DTYPE_NONE); break;
    case RMS_F64: __builtin_unreachable();
    }
}

/* --- The epilogue --- */

/* output = left * right + addend, rounded once. Both factors are tile buffers, and `right` has the
 * working dtype. The addend may be absent. */
typedef struct product_operands {
    strided_rows left, right, addend, output;
} product_operands;

INLINE void multiply_step(const product_operands *operands, int64_t j, int64_t i, int64_t count,
                          bool stream) {
    const vec left = load(nth_row(operands->left, j), i, count);
    const vec right = load(nth_row(operands->right, j), i, count);
    const row_view addend = nth_row(operands->addend, j);
    const vec result =
        is_present(addend) ? vec_fma(left, right, load(addend, i, count)) : vec_mul(left, right);
    store(nth_row(operands->output, j), i, count, result, stream);
}

/* The output's `dtype` is a constant, which specializes the loop. */
INLINE void multiply_in_f32(product_operands operands, int64_t row_count, int64_t width,
                            rms_dtype dtype, bool stream) {
    operands.right.dtype = RMS_F32;
    operands.output.dtype = dtype;
    for (int64_t j = 0; j < row_count; j++) {
        int64_t i = 0;
        for (; i + LANES <= width; i += LANES) multiply_step(&operands, j, i, LANES, stream);
        if (i < width) multiply_step(&operands, j, i, width - i, false);
    }
}

OUT_OF_LINE void multiply_row_in_f64(const product_operands *operands, int64_t j, int64_t width) {
    for (int64_t start = 0; start < width; start += SEGMENT) {
        const row_segment segment = segment_at(start, width);
        f64_buffer buffers[3];
        const double *left = read_segment(nth_row(operands->left, j), segment, 0, buffers[0]);
        const double *right = read_segment(nth_row(operands->right, j), segment, 0, buffers[1]);
        const double *addend =
            read_segment(nth_row(operands->addend, j), segment, -0.0, buffers[2]);
        double *result = buffers[0];
#pragma omp simd
        for (int64_t i = 0; i < segment.count; i++) result[i] = fma(left[i], right[i], addend[i]);
        write_segment(nth_row(operands->output, j), segment, result);
    }
}

/* Writes a tile's rows of `output` as one buffer times another, plus any `addend`. */
OUT_OF_LINE void multiply_buffers(const cpu_plan *plan, const row_tile *tile, tile_buffer left,
                                  tile_buffer right, const rms_operand *addend,
                                  const rms_operand *output) {
    product_operands operands = {.left = rows_in_buffer(plan, tile, left),
                                 .right = rows_in_buffer(plan, tile, right),
                                 .addend = rows_in_tensor(plan, tile, addend),
                                 .output = rows_in_tensor(plan, tile, output)};
    /* With a gate_rounding, the norm has stored its y in that dtype. */
    if (plan->call->gate_rounding) operands.left.dtype = plan->call->gate_rounding;

    const int64_t count = tile->count, width = plan->width;
    if (plan->in_f64) {
        for (int64_t j = 0; j < count; j++) multiply_row_in_f64(&operands, j, width);
        return;
    }
    const bool stream = should_stream(plan, output);
    switch (output->dtype) {
    case RMS_F32: multiply_in_f32(operands, count, width, RMS_F32, stream); break;
    case RMS_F16: multiply_in_f32(operands, count, width, RMS_F16, stream); break;
    case RMS_BF16: multiply_in_f32(operands, count, width, RMS_BF16, stream); break;
    case RMS_F64:
    case RMS_DTYPE_NONE: __builtin_unreachable();
    }
}

static void gate_epilogue(const cpu_plan *plan, const row_tile *tile) {
    const rms_call *call = plan->call;
    if (call->gate_order == RMS_GATE_BEFORE) {
        if (call->dx)
            multiply_buffers(plan, tile, NORM_BUFFER, ACTIVATION_BUFFER, call->dsum, call->dx);
        if (call->dgate) multiply_buffers(plan, tile, NORM_BUFFER, SLOPE_BUFFER, NULL, call->dgate);
    } else {
        if (call->y) multiply_buffers(plan, tile, NORM_BUFFER, ACTIVATION_BUFFER, NULL, call->y);
        if (call->dgate)
            multiply_buffers(plan, tile, WEIGHTED_BUFFER, SLOPE_BUFFER, NULL, call->dgate);
    }
}

#endif
