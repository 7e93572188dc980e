/* The passes, compiled once for each format that models use. Any other takes the general ones,
 * which test the dtypes as they go. */
#ifndef CPU_FORMATS_H
#define CPU_FORMATS_H

#include "passes.h"

#define RMS_NO RMS_DTYPE_NONE

/* ROW(addend, residual, x, weight, early rounding, dy, y or dx, weighted), for a 16-bit dtype H.
 * With a residual, x is the sum. An f32 weight may be one that was prepared, and dsum has x's
 * dtype. */
#define OUTPUTS_OF(ROW, H, addend, residual, x)                                                    \
    ROW(addend, residual, x, F32, NO, NO, H, NO) /* plain, and Gemma */                            \
    ROW(addend, residual, x, F32, H, NO, H, NO)  /* Llama and T5 */                                \
    ROW(addend, residual, x, H, NO, NO, H, NO)   /* those again, for a few rows */                 \
    ROW(addend, residual, x, H, H, NO, H, NO)
#define FORMATS_OF(ROW, H)                                                                         \
    OUTPUTS_OF(ROW, H, NO, NO, H)                                                                  \
    OUTPUTS_OF(ROW, H, H, H, H)                                                                    \
    OUTPUTS_OF(ROW, H, NO, NO, F32) /* an f32 residual stream */                                   \
    OUTPUTS_OF(ROW, H, H, F32, F32)                                                                \
    ROW(NO, NO, H, F32, NO, NO, F32, NO) /* autocast */                                            \
    ROW(H, H, H, F32, NO, NO, F32, NO)                                                             \
    ROW(H, F32, F32, F32, NO, NO, F32, NO)                                                         \
    ROW(NO, NO, H, F32, H, NO, F32, NO) /* Llama with an f32 weight */                             \
    ROW(H, H, H, F32, H, NO, F32, NO)                                                              \
    ROW(NO, NO, F32, F32, H, NO, F32, NO) /* Mamba2 with an f32 weight */                          \
    ROW(NO, NO, H, F32, NO, F32, H, F32)  /* the gradients beneath a gate */                       \
    ROW(NO, NO, H, H, NO, H, H, NO)       /* those of all the others */                            \
    ROW(NO, NO, H, F32, NO, H, H, NO)                                                              \
    ROW(NO, NO, H, F32, NO, F32, H, NO)                                                            \
    ROW(NO, NO, F32, F32, NO, H, F32, NO)                                                          \
    ROW(NO, NO, F32, F32, NO, H, H, NO)
#define FORMATS(ROW)                                                                               \
    ROW(NO, NO, F32, F32, NO, NO, F32, NO)                                                         \
    ROW(F32, F32, F32, F32, NO, NO, F32, NO)                                                       \
    ROW(NO, NO, F32, F32, NO, F32, F32, NO)                                                        \
    ROW(NO, NO, F32, F32, NO, F32, F32, F32)                                                       \
    FORMATS_OF(ROW, BF16)                                                                          \
    FORMATS_OF(ROW, F16)

typedef void (*pass_function)(const pass *p, batch *summed, const batch *written, int64_t from,
                              int64_t to);

/* Rows that are all bf16 stay paired, where the vector layer has that. */
#define HELD(dtype, x, dy, out)                                                                    \
    (RMS_##dtype == RMS_BF16 && RMS_##x == RMS_BF16 && RMS_##out == RMS_BF16 &&                    \
             RMS_##dy != RMS_F32                                                                   \
         ? BF16_PAIRED                                                                             \
         : RMS_##dtype)

/* The format is a static constant, so that Clang drops the other dtypes' code as it inlines. */
#define DEFINE_PASS(addend, residual, x, weight, rounding, dy, out, weighted)                      \
    static void pass_##addend##residual##x##weight##rounding##dy##out##weighted(                   \
        const pass *p, batch *summed, const batch *written, int64_t from, int64_t to) {            \
        static const format f = {{[X] = HELD(x, x, dy, out),                                       \
                                  [ADDEND] = HELD(addend, x, dy, out),                             \
                                  [RESIDUAL] = HELD(residual, x, dy, out),                         \
                                  [SUM] = RMS_##residual ? HELD(x, x, dy, out) : RMS_NO,           \
                                  [DY] = HELD(dy, x, dy, out),                                     \
                                  [DSUM] = RMS_##dy ? HELD(x, x, dy, out) : RMS_NO,                \
                                  [OUT] = HELD(out, x, dy, out),                                   \
                                  [WEIGHTED] = RMS_##weighted,                                     \
                                  [WEIGHT] = HELD(weight, x, dy, out)},                            \
                                 RMS_##rounding,                                                   \
                                 false};                                                           \
        run_pass(p, &f, true, summed, written, from, to);                                          \
    }
FORMATS(DEFINE_PASS) /* NOLINT(bugprone-branch-clone): BF16_PAIRED may be RMS_BF16 */

static void pass_general(const pass *p, batch *summed, const batch *written, int64_t from,
                         int64_t to) {
    const format f = p->format;
    run_pass(p, &f, false, summed, written, from, to);
}

#define TRY_PASS(addend, residual, x, weight, rounding, dy, out, weighted)                         \
    if (of[X] == RMS_##x && of[DY] == RMS_##dy && of[OUT] == RMS_##out &&                          \
        of[WEIGHTED] == RMS_##weighted && of[ADDEND] == RMS_##addend &&                            \
        of[RESIDUAL] == RMS_##residual && of[WEIGHT] == RMS_##weight &&                            \
        f->early_rounding == RMS_##rounding)                                                       \
        return pass_##addend##residual##x##weight##rounding##dy##out##weighted;

/* Paired rows cannot take an f32 weight that is not `prepared`. */
static pass_function pass_for(const format *f, bool prepared, bool *paired) {
    const rms_dtype *of = f->of;
    *paired = of[X] == RMS_BF16 && of[OUT] == RMS_BF16 && (!of[DY] || of[DY] == RMS_BF16);
    if (!f->offset && (!of[DSUM] || of[DSUM] == of[X]) &&
        (prepared || !*paired || of[WEIGHT] != RMS_F32)) {
        FORMATS(TRY_PASS)
    }
    *paired = false;
    return pass_general;
}

#endif
