/* The affine stage: everything from x to y but the activation, for a call that has a factor, a
 * bias, an activation or modulation. kernels.h has its formula, and ../pipeline/affine.h its uses.
 *
 * The two layouts mirror each other. Along a row, rstd stays the same, and the weight and the bias
 * are loaded. Along a channel, those two stay the same, and rstd is loaded. */
#ifndef CPU_KERNELS_AFFINE_H
#define CPU_KERNELS_AFFINE_H

#include "elements.h"
#include "f64/elementwise.h"
#include "kernels.h"

/* Where these are constants, the compiler drops the code for all other dtypes. */
typedef struct affine_format {
    rms_dtype x, weight, bias, rounding, out;
    bool paired, channels_first;
    bool flushes; /* see "Flushing stages" in kernels.h */
} affine_format;

/* One group of a row, or one channel. */
typedef struct affine_line {
    vec factor, weight_offset;
    vec rstd, scale, bias;       /* those that stay the same */
    line rstds, weights, biases; /* those that are loaded */
    line x, out;
    uintptr_t ahead, weights_ahead, biases_ahead;
    bool has_rstd, has_factor, has_weight, has_bias, rounds_before_bias, streams;
} affine_line;

/* Only x_hat has a full fraction, and so few ties: see store_mode. */
INLINE void round_early(vec *values, int vectors, affine_format format, bool is_x_hat) {
    round_vectors(values, vectors, format.rounding, format.paired,
                  (store_mode){.ties_are_rare = is_x_hat, .flushes = format.flushes});
}

INLINE vec rstd_at(const affine_line *at, affine_format format, int64_t i) {
    return format.channels_first ? load(at->rstds, i, LANES) : at->rstd;
}

INLINE vec scale_at(const affine_line *at, affine_format format, int64_t i, int64_t count) {
    if (format.channels_first) return at->scale;
    return vec_add(load(at->weights, i, count), at->weight_offset);
}

INLINE vec bias_at(const affine_line *at, affine_format format, int64_t i, int64_t count) {
    return format.channels_first ? at->bias : load(at->biases, i, count);
}

/* Takes one or two vectors, each of `count` elements, through one step after another. */
INLINE void affine_vectors(const affine_line *at, affine_format format, int64_t i, int vectors,
                           int64_t count) {
    vec value[2] = {0};
    EACH_VECTOR (v, vectors) value[v] = load(at->x, i + v * LANES, count);
    if (LIKELY(at->has_rstd)) {
        EACH_VECTOR (v, vectors) value[v] = vec_mul(value[v], rstd_at(at, format, i + v * LANES));
    }
    round_early(value, vectors, format, true);
    if (at->has_factor) {
        EACH_VECTOR (v, vectors) value[v] = vec_mul(value[v], at->factor);
        round_early(value, vectors, format, false);
    }
    if (LIKELY(at->has_weight)) {
        EACH_VECTOR (v, vectors)
            value[v] = vec_mul(value[v], scale_at(at, format, i + v * LANES, count));
    }
    if (at->has_bias) {
        if (at->rounds_before_bias) round_early(value, vectors, format, false);
        EACH_VECTOR (v, vectors)
            value[v] = vec_add(value[v], bias_at(at, format, i + v * LANES, count));
    }
    const store_mode mode = {
        .streams = at->streams, .ties_are_rare = !format.rounding, .flushes = format.flushes};
    store_vectors(at->out, i, vectors, count, value, mode);
}

INLINE void affine_elements(const affine_line *at, affine_format format, int64_t length) {
    int64_t i = 0;
    for (; i + STEP <= length; i += STEP) {
        if (at->ahead) prefetch(at->x, i, STEP, at->ahead);
        if (at->weights_ahead) prefetch(at->weights, i, STEP, at->weights_ahead);
        if (at->biases_ahead) prefetch(at->biases, i, STEP, at->biases_ahead);
        affine_vectors(at, format, i, 2, LANES);
    }
    for (; i < length; i += LANES) affine_vectors(at, format, i, 1, length - i);
}

INLINE affine_line steps_of(const affine_operands *operands) {
    return (affine_line){.factor = vec_splat((float)operands->factor),
                         .weight_offset = vec_splat((float)offset_to_add(operands->weight_offset)),
                         .has_rstd = operands->rstd,
                         .has_factor = operands->factor != 0,
                         .has_weight = operands->weight.dtype,
                         .has_bias = operands->bias.dtype,
                         .rounds_before_bias = operands->bias_rounding,
                         .streams = operands->streams,
                         .ahead = operands->ahead};
}

INLINE void affine_rows(const affine_operands *of, affine_format format) {
    affine_line at = steps_of(of);
    /* A weight or a bias that has a row for each of x's comes from memory, as x does. */
    if (of->ahead && of->weight.stride) at.weights_ahead = PREFETCH_BYTES;
    if (of->ahead && of->bias.stride) at.biases_ahead = PREFETCH_BYTES;
    for (int64_t row = 0, norm_row = 0; row < of->lines; row++) {
        for (int64_t group = 0; group < of->groups; group++, norm_row++) {
            const int64_t start = group * of->length;
            at.x = line_from(line_as(of->x, row, format.x, format.paired), start);
            at.out = line_from(line_as(of->out, row, format.out, format.paired), start);
            at.weights = line_from(line_as(of->weight, row, format.weight, format.paired), start);
            at.biases = line_from(line_as(of->bias, row, format.bias, format.paired), start);
            if (at.has_rstd) at.rstd = vec_splat(of->rstd[norm_row]);
            affine_elements(&at, format, of->length);
        }
    }
}

OUT_OF_LINE float value_of_channel(lines parameter, int64_t channel) {
    float lanes[LANES];
    vec_store(lanes, RMS_F32, load(nth_line(parameter, channel), 0, 1), false);
    return lanes[0];
}

/* One channel's weight or bias in all lanes. Pairing it makes a NaN short. */
INLINE vec splat_channel(lines parameter, int64_t channel, affine_format format) {
    const vec value = vec_splat(value_of_channel(parameter, channel));
    return format.paired ? vec_pair(value) : value;
}

INLINE void affine_channels(const affine_operands *of, affine_format format) {
    format.channels_first = true;
    affine_line at = steps_of(of);
    at.rstds = floats(of->rstd);
    for (int64_t channel = 0; channel < of->lines; channel++) {
        at.x = line_as(of->x, channel, format.x, format.paired);
        at.out = line_as(of->out, channel, format.out, format.paired);
        if (at.has_weight)
            at.scale = vec_add(splat_channel(of->weight, channel, format), at.weight_offset);
        if (at.has_bias) at.bias = splat_channel(of->bias, channel, format);
        affine_elements(&at, format, of->length);
    }
}

/* The mixes of dtypes that get loops of their own, with H for a 16-bit dtype. Before an activation,
 * `out` is a buffer, which is f32 unless it is rounded. */
/* clang-format off */
#define AFFINE_FORMATS_OF(ROW, H)                                                                  \
    /*  x        weight and bias  rounding        out     */                                       \
    ROW(H,       H,               RMS_DTYPE_NONE, H)                                               \
    ROW(H,       H,               H,              H)                                               \
    ROW(H,       H,               RMS_DTYPE_NONE, RMS_F32)
#define AFFINE_FORMATS(ROW)                                                                        \
    ROW(RMS_F32, RMS_F32,         RMS_DTYPE_NONE, RMS_F32)                                         \
    AFFINE_FORMATS_OF(ROW, RMS_BF16) AFFINE_FORMATS_OF(ROW, RMS_F16)
/* clang-format on */

INLINE void affine_lines(const affine_operands *operands, affine_format format) {
    if (operands->channels_first) {
        affine_channels(operands, format);
    } else {
        affine_rows(operands, format);
    }
}

static void affine(const affine_operands *given) {
    if (given->in_f64) {
        affine_in_f64(given);
        return;
    }
    const affine_operands operands = *given; /* a copy, which no store can change */
#define TRY_FORMAT(of_x, of_parameters, of_rounding, of_out)                                       \
    if (operands.x.dtype == (of_x) && operands.out.dtype == (of_out) &&                            \
        operands.early_rounding == (of_rounding) && parameters_suit(&operands, of_parameters)) {   \
        affine_lines(&operands,                                                                    \
                     (affine_format){.x = (of_x),                                                  \
                                     .weight = (of_parameters),                                    \
                                     .bias = (of_parameters),                                      \
                                     .rounding = (of_rounding),                                    \
                                     .out = (of_out),                                              \
                                     .paired = (of_x) == RMS_BF16 && (of_out) == RMS_BF16});       \
        return;                                                                                    \
    }
    AFFINE_FORMATS(TRY_FORMAT)
#undef TRY_FORMAT
    affine_lines(&operands, (affine_format){.x = operands.x.dtype,
                                            .weight = operands.weight.dtype,
                                            .bias = operands.bias.dtype,
                                            .rounding = operands.early_rounding,
                                            .out = operands.out.dtype});
}

static void flushing_affine(const affine_operands *given) {
    const affine_operands operands = *given;
    affine_format format = {.x = RMS_BF16, .weight = RMS_BF16, .bias = RMS_BF16, .out = RMS_BF16};
    format.paired = format.flushes = true;
    if (operands.early_rounding) {
        format.rounding = RMS_BF16;
        affine_lines(&operands, format);
    } else {
        affine_lines(&operands, format);
    }
}

#endif
