/* The mixes of dtypes that the norm's stages are compiled for, and the choice among them. Any other
 * mix takes the general stages, which test the dtypes as they go. */
#ifndef CPU_KERNELS_FORMATS_H
#define CPU_KERNELS_FORMATS_H

#include "kernels.h"
#include "overlap.h"
#include "rows.h"
#include "sum.h"
#include "write.h"

/* H stands for a 16-bit dtype. A scale of H is the caller's weight, which a call with few rows
 * reads where it lies. With a residual, x is the sum, and beneath a gate some operands are f32
 * buffers. dsum has x's dtype.
 *
 * `use` chooses between sum_common_tile and sum_rare_tile, and likewise for the other
 * stages. A common format has more copies of each loop, such as those for narrow rows. `overlap`
 * says whether a format gets the overlapped stage at all. Both cost time to compile. */
/* clang-format off */
#define FORWARD_FORMATS_OF(ROW, H)                                                                 \
    /*  x    scale dy    rounding y    use     overlap                                          */ \
    ROW(H,   F32,  NONE, NONE,    H,   common, true)  /* plain, and Gemma */                       \
    ROW(H,   H,    NONE, NONE,    H,   rare,   false)                                              \
    ROW(H,   F32,  NONE, H,       H,   common, true)  /* Llama and T5 */                           \
    ROW(H,   H,    NONE, H,       H,   rare,   false)                                              \
    ROW(F32, F32,  NONE, NONE,    H,   rare,   true)  /* those four with an f32 x */               \
    ROW(F32, H,    NONE, NONE,    H,   rare,   false)                                              \
    ROW(F32, F32,  NONE, H,       H,   rare,   true)                                               \
    ROW(F32, H,    NONE, H,       H,   rare,   false)                                              \
    ROW(H,   F32,  NONE, NONE,    F32, rare,   true)  /* autocast */                               \
    ROW(H,   F32,  NONE, H,       F32, rare,   true)  /* Llama with an f32 weight */               \
    ROW(F32, F32,  NONE, H,       F32, rare,   false) /* Mamba2 with an f32 weight */

#define BACKWARD_FORMATS_OF(ROW, H, MIXED)                                                         \
    /*  x    scale dy    rounding dx   use     overlap                                          */ \
    ROW(H,   F32,  H,    NONE,    H,   common, true)                                               \
    ROW(H,   H,    H,    NONE,    H,   rare,   false)                                              \
    ROW(H,   F32,  F32,  NONE,    H,   MIXED,  true)  /* autocast, or a gate after the norm */     \
    ROW(F32, F32,  H,    NONE,    F32, MIXED,  true)  /* an f32 residual, or a gate before it */   \
    ROW(F32, F32,  H,    NONE,    H,   rare,   false)

#define FORMATS(ROW)                                                                               \
    ROW(F32, F32,  NONE, NONE,    F32, common, true)                                               \
    ROW(F32, F32,  F32,  NONE,    F32, common, true)                                               \
    FORWARD_FORMATS_OF(ROW, BF16) BACKWARD_FORMATS_OF(ROW, BF16, common)                           \
    FORWARD_FORMATS_OF(ROW, F16)  BACKWARD_FORMATS_OF(ROW, F16, rare)
/* clang-format on */

/* The tables leave the RMS_ off each dtype. */
#define RMS_NONE RMS_DTYPE_NONE

/* Where all of a norm's rows are bf16, they stay in paired vectors from load to store. */
INLINE bool is_paired(rms_dtype x, rms_dtype dy, rms_dtype out) {
    return x == RMS_BF16 && out == RMS_BF16 && (dy == RMS_BF16 || dy == RMS_DTYPE_NONE);
}

INLINE stage_format format_with(rms_dtype x, rms_dtype scale, rms_dtype dy, rms_dtype rounding,
                                rms_dtype out) {
    return (stage_format){.x = x,
                          .scale = scale,
                          .dy = dy,
                          .dsum = x,
                          .early_rounding = rounding,
                          .out = out,
                          .paired = is_paired(x, dy, out),
                          .flushes = VEC_FLUSHES_BF16};
}

/* --- The stages --- */

/* The compiler drops those that choose_stages never returns. */
#define STAGE static __attribute__((unused))

/* Forward's sum depends on x alone. */
#define DEFINE_FORWARD_SUM(of_x)                                                                   \
    STAGE void sum_##of_x(const norm_tile *given, tile_lanes *lanes) {                             \
        const norm_tile tile = *given;                                                             \
        sum_common_tile(&tile, format_of_sum((stage_format){.x = RMS_##of_x}), lanes);             \
    }
DEFINE_FORWARD_SUM(F32)
DEFINE_FORWARD_SUM(BF16)
DEFINE_FORWARD_SUM(F16)

/* A stage is named after its row, as in write_BF16_F32_NONE_NONE_BF16. */
#define NAME(stage, x, scale, dy, rounding, out) stage##_##x##_##scale##_##dy##_##rounding##_##out
#define FORMAT(x, scale, dy, rounding, out)                                                        \
    format_with(RMS_##x, RMS_##scale, RMS_##dy, RMS_##rounding, RMS_##out)

/* A stage copies its tile. No store can change the copy, so its fields stay in registers. */
#define DEFINE_STAGES(x, scale, dy, rounding, out, use, overlaps)                                  \
    STAGE void NAME(sum, x, scale, dy, rounding, out)(const norm_tile *given, tile_lanes *lanes) { \
        const norm_tile tile = *given;                                                             \
        sum_##use##_tile(&tile, FORMAT(x, scale, dy, rounding, out), lanes);                       \
    }                                                                                              \
    STAGE void NAME(write, x, scale, dy, rounding, out)(const norm_tile *given, range columns,     \
                                                        partial_stack *restrict stack) {           \
        const norm_tile tile = *given;                                                             \
        write_##use##_tile(&tile, FORMAT(x, scale, dy, rounding, out), columns, stack);            \
    }                                                                                              \
    STAGE void NAME(overlap, x, scale, dy, rounding, out)(                                         \
        const norm_tile *restrict tile, const norm_tile *restrict next,                            \
        const residual_operands *residual, partial_stack *restrict stack, tile_lanes *lanes) {     \
        overlap_##use##_tiles(tile, next, residual, FORMAT(x, scale, dy, rounding, out), stack,    \
                              lanes);                                                              \
    }                                                                                              \
    STAGE int64_t NAME(rows, x, scale, dy, rounding,                                               \
                       out)(const norm_tile *given, const statistic_terms *terms,                  \
                            int64_t lookahead, partial_stack *restrict stack, tile_lanes *lanes) { \
        const norm_tile tile = *given;                                                             \
        return normalize_##use##_format((row_loop){&tile, FORMAT(x, scale, dy, rounding, out),     \
                                                   *terms, lookahead, stack, lanes->rows});        \
    }
FORMATS(DEFINE_STAGES)

STAGE void sum_general(const norm_tile *restrict tile, tile_lanes *lanes) {
    sum_rare_tile(tile, format_of(tile), lanes);
}

STAGE void write_general(const norm_tile *restrict tile, range columns,
                         partial_stack *restrict stack) {
    write_rare_tile(tile, format_of(tile), columns, stack);
}

/* --- The choice --- */

/* Five dtypes as one number, for a switch. A dtype's low byte is its kind and its high byte is its
 * number of bits, and no two dtypes have the same sum of those. */
#define KEY_BYTE(dtype) ((uint64_t)((dtype) % 256 + (dtype) / 256))
#define KEY(a, b, c, d, e)                                                                         \
    (KEY_BYTE(a) << 32 | KEY_BYTE(b) << 24 | KEY_BYTE(c) << 16 | KEY_BYTE(d) << 8 | KEY_BYTE(e))

/* A build that differs from another only in how it stores bf16 names that one's table in
 * BASE_KERNELS, and takes from there all the stages that it does not compile itself. */
#ifdef BASE_KERNELS
#define HAS_BASE true
#define SUM_STAGE(x, scale, dy, rounding, out) others.sum
#define OTHER_STAGES(dtypes) BASE_KERNELS.choose_stages(dtypes)
#else
#define HAS_BASE false
#define SUM_STAGE(x, scale, dy, rounding, out)                                                     \
    (RMS_##dy ? NAME(sum, x, scale, dy, rounding, out) : sum_##x)
#define OTHER_STAGES(dtypes) ((norm_stages){.sum = sum_general, .write = write_general})
#endif

/* Whether this build compiles a format's stages. Only forward can flush, since a backward that ran
 * twice would add its rows to dweight twice. */
INLINE bool is_built(rms_dtype dy, rms_dtype out) {
    if (VEC_FLUSHES_BF16) return out == RMS_BF16 && dy == RMS_DTYPE_NONE;
    return out == RMS_BF16 || !HAS_BASE;
}

/* Flushing stages come beside the others, which write a tile again if it has a subnormal. */
INLINE norm_stages with_own_stages(norm_stages others, norm_stages own) {
    if (!VEC_FLUSHES_BF16) return own;
    others.paired = own.paired;
    others.flushing_write = own.write;
    others.flushing_overlap = own.overlap;
    others.flushing_rows = own.rows;
    return others;
}

static norm_stages choose_stages(const norm_dtypes *dtypes) {
    const norm_stages others = OTHER_STAGES(dtypes);
    const bool paired = is_paired(dtypes->x, dtypes->dy, dtypes->out);
    if (dtypes->adds_weight_offset || (dtypes->dsum && dtypes->dsum != dtypes->x)) return others;
    /* Paired rows need an f32 scale in the paired order. */
    if (paired && dtypes->scale == RMS_F32 && !dtypes->scale_is_prepared) return others;

    norm_stages own = {.paired = paired};
    switch (KEY(dtypes->x, dtypes->scale, dtypes->dy, dtypes->early_rounding, dtypes->out)) {
#define CASE(x, scale, dy, rounding, out, use, overlaps)                                           \
    case KEY(RMS_##x, RMS_##scale, RMS_##dy, RMS_##rounding, RMS_##out):                           \
        if (!is_built(RMS_##dy, RMS_##out)) return others;                                         \
        own.sum = SUM_STAGE(x, scale, dy, rounding, out);                                          \
        own.write = NAME(write, x, scale, dy, rounding, out);                                      \
        own.rows = NAME(rows, x, scale, dy, rounding, out);                                        \
        own.rows_look_ahead = gains_by_lookahead(FORMAT(x, scale, dy, rounding, out));             \
        if (overlaps) own.overlap = NAME(overlap, x, scale, dy, rounding, out);                    \
        return with_own_stages(others, own);
        FORMATS(CASE)
#undef CASE
    }
    return others;
}

#endif
