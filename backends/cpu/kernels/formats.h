/* Which formats get a pass of their own, and the choice of a pass for a call.
 *
 * The one pass of passes.h is compiled once for each format that models use, with that format as a
 * constant. It is compiled once more as the general pass, which serves every other format by
 * testing the dtypes as it goes. So this list affects speed and build time, but never the bits. */
#ifndef CPU_KERNELS_FORMATS_H
#define CPU_KERNELS_FORMATS_H

#include "passes.h"

/* clang-format off */

/* Each entry is FORMAT(a name, the fields of its norm_format). An f32 weight may be the prepared
 * scale. SUM is left out, since it has the dtype of X. An entry with DSUM also serves calls without
 * one. An entry is `paired` if all of its rows are bf16. */
#define SPECIALIZED_FORMATS(FORMAT)                                                                \
    FORMAT(f32_forward,                                                                            \
           .dtype = {[X] = RMS_F32, [WEIGHT] = RMS_F32, [OUT] = RMS_F32})                          \
    FORMAT(f32_residual,                                                                           \
           .dtype = {[ADDEND] = RMS_F32, [RESIDUAL] = RMS_F32, [X] = RMS_F32, [WEIGHT] = RMS_F32,  \
                     [OUT] = RMS_F32})                                                             \
    FORMAT(f32_backward,                                                                           \
           .dtype = {[X] = RMS_F32, [WEIGHT] = RMS_F32, [DY] = RMS_F32, [DSUM] = RMS_F32,          \
                     [OUT] = RMS_F32})                                                             \
    FORMAT(f32_backward_with_gate,                                                                 \
           .dtype = {[X] = RMS_F32, [WEIGHT] = RMS_F32, [DY] = RMS_F32, [DSUM] = RMS_F32,          \
                     [OUT] = RMS_F32, [WEIGHTED] = RMS_F32})                                       \
    FORWARD_TO_16_BITS(FORMAT, bf16, RMS_BF16)                                                     \
    FORWARD_TO_F32(FORMAT, bf16, RMS_BF16)                                                         \
    BACKWARD_WITH_16_BITS(FORMAT, bf16, RMS_BF16)                                                  \
    FORWARD_TO_16_BITS(FORMAT, f16, RMS_F16)                                                       \
    FORWARD_TO_F32(FORMAT, f16, RMS_F16)                                                           \
    BACKWARD_WITH_16_BITS(FORMAT, f16, RMS_F16)

/* In the lists below, HALF is RMS_BF16 or RMS_F16, and `half` is its name. */

/* The residual stream has that dtype too, or it is f32. */
#define FORWARD_TO_16_BITS(FORMAT, half, HALF)                                                     \
    EACH_WEIGHTING(FORMAT, half##_forward, HALF, .paired = (HALF) == RMS_BF16,                     \
                   .dtype[X] = (HALF))                                                             \
    EACH_WEIGHTING(FORMAT, half##_residual, HALF, .paired = (HALF) == RMS_BF16,                    \
                   .dtype[ADDEND] = (HALF), .dtype[RESIDUAL] = (HALF), .dtype[X] = (HALF))         \
    EACH_WEIGHTING(FORMAT, half##_from_f32, HALF,                                                  \
                   .dtype[X] = RMS_F32)                                                            \
    EACH_WEIGHTING(FORMAT, half##_f32_residual, HALF,                                              \
                   .dtype[ADDEND] = (HALF), .dtype[RESIDUAL] = RMS_F32, .dtype[X] = RMS_F32)

/* Llama and T5 round early, and the plain norm and Gemma do not. A call of a few rows reads its
 * 16-bit weight directly, and a longer one reads the prepared scale. */
#define EACH_WEIGHTING(FORMAT, name, HALF, ...)                                                    \
    FORMAT(name, __VA_ARGS__,                                                                      \
           .dtype[WEIGHT] = RMS_F32, .dtype[OUT] = (HALF))                                         \
    FORMAT(name##_rounded, __VA_ARGS__,                                                            \
           .dtype[WEIGHT] = RMS_F32, .dtype[OUT] = (HALF), .early_rounding = (HALF))               \
    FORMAT(name##_few_rows, __VA_ARGS__,                                                           \
           .dtype[WEIGHT] = (HALF), .dtype[OUT] = (HALF))                                          \
    FORMAT(name##_rounded_few_rows, __VA_ARGS__,                                                   \
           .dtype[WEIGHT] = (HALF), .dtype[OUT] = (HALF), .early_rounding = (HALF))

/* An f32 weight makes y f32: under autocast, and in Llama and Mamba2, which round early. */
#define FORWARD_TO_F32(FORMAT, half, HALF)                                                         \
    FORMAT(half##_to_f32,                                                                          \
           .dtype = {[X] = (HALF), [WEIGHT] = RMS_F32, [OUT] = RMS_F32})                           \
    FORMAT(half##_residual_to_f32,                                                                 \
           .dtype = {[ADDEND] = (HALF), [RESIDUAL] = (HALF), [X] = (HALF), [WEIGHT] = RMS_F32,     \
                     [OUT] = RMS_F32})                                                             \
    FORMAT(half##_f32_residual_to_f32,                                                             \
           .dtype = {[ADDEND] = (HALF), [RESIDUAL] = RMS_F32, [X] = RMS_F32, [WEIGHT] = RMS_F32,   \
                     [OUT] = RMS_F32})                                                             \
    FORMAT(half##_rounded_to_f32, .early_rounding = (HALF),                                        \
           .dtype = {[X] = (HALF), [WEIGHT] = RMS_F32, [OUT] = RMS_F32})                           \
    FORMAT(half##_residual_rounded_to_f32, .early_rounding = (HALF),                               \
           .dtype = {[ADDEND] = (HALF), [RESIDUAL] = (HALF), [X] = (HALF), [WEIGHT] = RMS_F32,     \
                     [OUT] = RMS_F32})                                                             \
    FORMAT(half##_rounded_from_and_to_f32, .early_rounding = (HALF),                               \
           .dtype = {[X] = RMS_F32, [WEIGHT] = RMS_F32, [OUT] = RMS_F32})

/* The gradients of all of those. */
#define BACKWARD_WITH_16_BITS(FORMAT, half, HALF)                                                  \
    FORMAT(half##_backward_with_gate,                                                              \
           .dtype = {[X] = (HALF), [WEIGHT] = RMS_F32, [DY] = RMS_F32, [DSUM] = (HALF),            \
                     [OUT] = (HALF), [WEIGHTED] = RMS_F32})                                        \
    FORMAT(half##_backward_few_rows, .paired = (HALF) == RMS_BF16,                                 \
           .dtype = {[X] = (HALF), [WEIGHT] = (HALF), [DY] = (HALF), [DSUM] = (HALF),              \
                     [OUT] = (HALF)})                                                              \
    FORMAT(half##_backward, .paired = (HALF) == RMS_BF16,                                          \
           .dtype = {[X] = (HALF), [WEIGHT] = RMS_F32, [DY] = (HALF), [DSUM] = (HALF),             \
                     [OUT] = (HALF)})                                                              \
    FORMAT(half##_backward_f32_dy,                                                                 \
           .dtype = {[X] = (HALF), [WEIGHT] = RMS_F32, [DY] = RMS_F32, [DSUM] = (HALF),            \
                     [OUT] = (HALF)})                                                              \
    FORMAT(half##_backward_f32_x_and_dx,                                                           \
           .dtype = {[X] = RMS_F32, [WEIGHT] = RMS_F32, [DY] = (HALF), [DSUM] = RMS_F32,           \
                     [OUT] = RMS_F32})                                                             \
    FORMAT(half##_backward_f32_x,                                                                  \
           .dtype = {[X] = RMS_F32, [WEIGHT] = RMS_F32, [DY] = (HALF), [DSUM] = RMS_F32,           \
                     [OUT] = (HALF)})

/* clang-format on */

/* The arguments are those of run_pass. */
typedef void (*pass_function)(const pass_setup *pass, row_tile *summed, const row_tile *written,
                              range span);

/* The format is a static constant, so that Clang drops the other dtypes' code while it inlines. */
#define DEFINE_PASS(name, ...)                                                                     \
    static const norm_format format_##name = {__VA_ARGS__};                                        \
    static void pass_##name(const pass_setup *pass, row_tile *summed, const row_tile *written,     \
                            range span) {                                                          \
        run_pass(pass, &format_##name, true, summed, written, span);                               \
    }
SPECIALIZED_FORMATS(DEFINE_PASS) /* NOLINT(misc-redundant-expression): HALF may be RMS_BF16 */
#undef DEFINE_PASS

static void general_pass(const pass_setup *pass, row_tile *summed, const row_tile *written,
                         range span) {
    norm_format format = pass->format;
    format.paired = false; /* it already is, but this lets the compiler drop the paired code */
    run_pass(pass, &format, false, summed, written, span);
}

/* Whether the pass for a listed format can compute the wanted one. */
INLINE bool can_serve(const norm_format *listed, const norm_format *wanted,
                      bool scale_is_prepared) {
    const rms_dtype *a = wanted->dtype, *b = listed->dtype;
    const bool needs_prepared_scale = listed->paired && b[WEIGHT] == RMS_F32;
    return a[X] == b[X] && a[DY] == b[DY] && a[OUT] == b[OUT] && a[WEIGHTED] == b[WEIGHTED] &&
           a[ADDEND] == b[ADDEND] && a[RESIDUAL] == b[RESIDUAL] && a[WEIGHT] == b[WEIGHT] &&
           wanted->early_rounding == listed->early_rounding &&
           (!has(wanted, DSUM) || a[DSUM] == b[DSUM]) &&
           (!needs_prepared_scale || scale_is_prepared);
}

/* Returns the quickest pass for a plan, and gives the format in which that pass sees the operands.
 * The search is a chain of tests and not a loop over a table, so that the compiler can turn it into
 * a decision tree: a call of one row would feel a loop over 60 formats. */
static pass_function choose_pass(const cpu_plan *plan, norm_format *format) {
    *format = plan->format;
    if (prepares_scale(plan)) {
        format->dtype[WEIGHT] = RMS_F32;
        format->adds_weight_offset = false;
    }
    if (format->adds_weight_offset) return general_pass;

#define TRY_PASS(name, ...)                                                                        \
    if (can_serve(&format_##name, format, prepares_scale(plan))) {                                 \
        format->paired = format_##name.paired;                                                     \
        return pass_##name;                                                                        \
    }
    SPECIALIZED_FORMATS(TRY_PASS)
#undef TRY_PASS
    return general_pass;
}

#endif
