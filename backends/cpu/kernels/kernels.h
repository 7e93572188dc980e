/* The kernels: every loop over elements, as stages that each do one thing to one tile.
 *
 * kernels.c is compiled once for each instruction set, and each build exports one table. All tables
 * give the same bits. The other headers in this folder are the parts of kernels.c.
 *
 * A stage is written once, with dtypes as ordinary arguments. It is compiled for each mix of its
 * own operands' dtypes that models use, and once more for any other mix. The thread that calls a
 * stage must be in IEEE mode.
 *
 * Flushing stages
 *
 * x86's conversion to bf16 is quick, but it turns a subnormal into zero, and looking for those
 * would cost what it saves. So some forward stages have a second, "flushing" form, which just
 * converts. That must run in flush mode (see ../float_mode.h), where the processor records whether
 * any subnormal arose. If one did, the ordinary stage must write the tile again. */
#ifndef CPU_KERNELS_KERNELS_H
#define CPU_KERNELS_KERNELS_H

#include "../partial_stack.h"
#include "../tile.h"
#include "f64/row.h"
#include "statistic.h"

/* --- The norm --- */

/* Leaves the sums of all norm rows in `lanes`. */
typedef void sum_stage(const norm_tile *tile, tile_lanes *lanes);

/* Writes some columns of `out`, which start at a whole segment. In backward, it also adds the rows
 * to those columns of dweight, and moves `stack` past them. */
typedef void write_stage(const norm_tile *tile, range columns, partial_stack *stack);

typedef struct residual_operands {
    lines x, residual, sum;
    /* If this is present, the norm reads it in place of `sum`. It is there to stay in the cache
     * while `sum` is streamed or, in a wider dtype, to hold an exact sum. */
    lines sum_copy;
    bool streams;    /* `sum` is written past the cache, and so `sum_copy` is present */
    uintptr_t ahead; /* x and the residual are prefetched so many bytes ahead */
} residual_operands;

/* Writes all of one tile, and sums all of another that has the same shape. If `residual` is not
 * NULL, it also adds that for the second tile: x must then have y's dtype, and the residual the
 * sum's. */
typedef void overlap_stage(const norm_tile *written, const norm_tile *summed,
                           const residual_operands *residual, partial_stack *stack,
                           tile_lanes *lanes);

/* Does all of the norm for one row after another: see rows.h. It takes a *run*, which is described
 * as a tile is, but may have any number of rows. A run has one group, and in backward it has dx and
 * dweight but no dsum. The stage stops before a row that may need a rescue, and returns the number
 * of rows that it has written. */
typedef int64_t row_stage(const norm_tile *run, const statistic_terms *terms, int64_t lookahead,
                          partial_stack *stack, tile_lanes *lanes);

enum { MAX_LOOKAHEAD = 2 };

/* The dtypes of a norm_tile, for choosing its stages. `out` is x's dtype if the tile has none. */
typedef struct norm_dtypes {
    rms_dtype x, dy, dsum, out, scale, early_rounding;
    bool scale_is_prepared, adds_weight_offset;
} norm_dtypes;

typedef struct norm_stages {
    sum_stage *sum;
    write_stage *write;
    overlap_stage *overlap; /* NULL unless formats.h asks for it */
    row_stage *rows;        /* NULL for a mix of dtypes that formats.h lacks */
    bool rows_look_ahead;   /* if this is false, `rows` ignores the lookahead */
    bool paired; /* the prepared scale and dweight's partial rows are in the paired order */
    /* The flushing forms of `write`, `overlap` and `rows`, or NULL. */
    write_stage *flushing_write;
    overlap_stage *flushing_overlap;
    row_stage *flushing_rows;
} norm_stages;

/* --- The prologue and the epilogue, which treat every element alike --- */

typedef struct elementwise {
    int64_t lines, length;
    bool in_f64;  /* the call has an f64 operand, so the arithmetic is f64 */
    bool streams; /* the stage's output for the caller is written past the cache */
} elementwise;

enum { UPCOMING_OPERANDS = 3 };

typedef struct activation_operands {
    lines gate, value; /* an absent value counts as 1 */
    /* Each output may be absent. `activation` needs the first, and a value. */
    lines value_times_activation, activation, value_times_slope;
    /* Unless this is 0, it multiplies value_times_slope, which must then be the only output. */
    double slope_factor;
    bool is_silu;
    /* An activation is slow, and leaves memory idle. So it prefetches one element of each of these
     * for each element of its own. If they are absent, it prefetches what follows its inputs. */
    lines upcoming[UPCOMING_OPERANDS];
} activation_operands;

/* out = left * right + addend, where the addend may be absent. */
typedef struct product_operands {
    lines left, right, addend, out;
} product_operands;

/* --- The affine stage ---
 *
 * out = x * rstd * factor * (weight + weight_offset) + bias, with the roundings of "The epilogue"
 * in docs/reference/numerics.md. Any step may be left out. */
typedef struct affine_operands {
    /* A line is a row, with so many groups. If the tile is channels-first, a line is one channel,
     * and `length` counts the rows. */
    int64_t lines, groups, length;
    bool channels_first;
    bool in_f64; /* the arithmetic is f64, and there is no rstd */

    lines x, out;
    lines weight, bias; /* each may be absent; for a channel, its line is one element */
    /* One value for each norm row, or NULL. For a channels-first tile, they are padded to whole
     * vectors, and are in the paired order if affine_is_paired says so. */
    const float *rstd;
    double factor, weight_offset; /* a factor of 0 means that there is none */
    rms_dtype early_rounding, bias_rounding;

    bool streams;    /* `out` is written past the cache */
    uintptr_t ahead; /* the inputs are prefetched so many bytes ahead, unless this is 0 */
} affine_operands;

/* Whether the weight and the bias have this dtype. Those of a channel are converted only once for
 * each line, so their dtype does not matter. */
INLINE bool parameters_suit(const affine_operands *operands, rms_dtype dtype) {
    const rms_dtype weight = operands->weight.dtype, bias = operands->bias.dtype;
    return operands->channels_first || ((!weight || weight == dtype) && (!bias || bias == dtype));
}

/* Whether the stage works on paired vectors, and so needs a channels-first rstd in that order. */
INLINE bool affine_is_paired(const affine_operands *operands) {
    return operands->x.dtype == RMS_BF16 && operands->out.dtype == RMS_BF16 &&
           operands->early_rounding != RMS_F16 && parameters_suit(operands, RMS_BF16);
}

/* --- dweight and dbias --- */

/* `dz` is the dtype of dbias's terms. */
INLINE bool dbias_is_paired(rms_dtype dz, bool channels_first) {
    return dz == RMS_BF16 && !channels_first;
}

typedef struct reduced_operands {
    const float *total; /* the sum of all partial rows */
    line output;
    bool paired; /* `total` is in the paired order */
    bool accumulate;
    bool streams;    /* the output is written past the cache */
    uintptr_t ahead; /* it is prefetched so many bytes ahead, unless this is 0 */
} reduced_operands;

/* --- The table --- */

typedef struct cpu_kernels {
    norm_stages (*choose_stages)(const norm_dtypes *dtypes);

    /* The prologue and the sum in one loop, which spares a call in the cache a pass over its f32
     * output `sum`. The residual is f32 too, and the tile has one group. */
    void (*add_residual_and_sum)(const norm_tile *tile, const residual_operands *operands,
                                 tile_lanes *lanes);

    /* Sets the tile's `squares` and `products`, for its first `count` norm rows. It may overwrite
     * those of later rows, and their lanes. */
    void (*fold)(const norm_tile *tile, int64_t count, tile_lanes *lanes);
    /* Sets the other row values from those. It returns true if no row can need a rescue. Otherwise
     * it sets `is_suspect` for each row, to say whether that one might. */
    bool (*compute_rstd)(const norm_tile *tile, int64_t count, rms_statistic statistic, double eps,
                         bool *is_suspect);

    /* For a channels-first tile, which has one group. These two take the place of the sum, the fold
     * and the write. `work` is scratch: see the end of this file. */
    void (*sum_channels_first)(const norm_tile *tile, float *work);
    void (*write_channels_first)(const norm_tile *tile, float *work, partial_stack *stack);

    void (*add_residual)(elementwise shape, const residual_operands *operands);
    void (*activate)(elementwise shape, const activation_operands *operands);
    void (*multiply)(elementwise shape, const product_operands *operands);
    void (*affine)(const affine_operands *operands);
    /* This may be NULL. It takes only operands that are paired and have an rstd. */
    void (*flushing_affine)(const affine_operands *operands);

    /* Adds the tile's dy to the partial rows of dbias, which are paired if dbias_is_paired says so,
     * and moves `stack` past its rows. `work` is the scratch of a channels-first tile, and
     * otherwise NULL. */
    void (*add_to_dbias)(const norm_tile *tile, bool in_f64, float *work, partial_stack *stack);

    /* Takes `count` lines of `length` elements, of any dtype, and stores their bits as `length`
     * lines of `count`. */
    void (*transpose)(lines to, lines from, int64_t count, int64_t length);

    /* Converts some columns of one group's weight to the prepared scale. Unless `ahead` is 0, it
     * prefetches what lies so many bytes after them. */
    void (*prepare_scale)(line weight, float offset, range columns, bool paired, uintptr_t ahead,
                          float *scale);

    /* Adds so many bytes of one partial row to another, in f32 or f64. That is whole vectors. */
    void (*add_partial)(void *to, const void *from, int64_t bytes, rms_dtype dtype);
    /* Writes some columns of one group of dweight or dbias. */
    void (*write_dweight)(const reduced_operands *operands, range columns);

    /* These take one norm row at a time: see f64/row.h. */
    bool (*needs_rescue)(const f64_row *row, float squares, float products);
    void (*compute_rescued_row)(const f64_row *row);
    void (*compute_f64_row)(const f64_row *row, bool scale_is_extreme);
    bool (*has_extreme_scale)(line weight, int64_t width, double offset);

    /* Orders this thread's streamed stores before all of its later stores. */
    void (*end_streaming)(void);

    /* How far ahead forward prefetches. With one input, quick loops need more than PREFETCH_BYTES.
     */
    int forward_prefetch_bytes;
} cpu_kernels;

extern const cpu_kernels portable_kernels, avx2_kernels, avx512_kernels, avx512_bf16_kernels,
    neon_kernels, neon_bf16_kernels;

/* The limit keeps the scratch of a channels-first call small. */
enum { LOG2_MAX_CHANNELS = 15, MAX_CHANNELS = 1 << LOG2_MAX_CHANNELS };

/* The channels-first stages keep up to this many floats for each row of the tile. Backward has two
 * row values, two factors for 16 channels, and one float of padding. */
enum { CHANNELS_FIRST_WORK_FLOATS = 2 + 2 * LANES + 1 };

/* The sum has two values for each level of its tree, whose leaves hold 16 channels each. */
_Static_assert(2 * (LOG2_MAX_CHANNELS - 4 + 1) <= CHANNELS_FIRST_WORK_FLOATS,
               "the sum needs more work");

/* A stage can stream only lines whose addresses are multiples of this. */
enum { STREAMING_ALIGNMENT = 16 };

#endif
