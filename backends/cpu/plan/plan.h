/* A plan says how one call is computed: which stages it takes, how it is divided among threads and
 * into tiles, and how the scratch is laid out. None of that affects the bits.
 *
 * A plan depends on the call's shapes, strides and dtypes, but never on where its buffers lie. So
 * the scratch that it asks for is right wherever the core then puts them.
 *
 * plan.c makes a plan, from the parts in stages.h, shares.h, tiles.h and scratch.h, in that order.
 */
#ifndef CPU_PLAN_PLAN_H
#define CPU_PLAN_PLAN_H

#include <rmsnorm/plugin.h>

#include "../caches.h"
#include "../kernels/kernels.h"

/* A share is the part of a call that one thread computes. */
typedef enum division {
    BY_ROWS,   /* consecutive rows; with a dweight, whole blocks of them */
    BY_GROUPS, /* some groups of every row, where there are too few rows */
    BY_COLUMNS /* some columns of every row, where there are only a few very wide rows */
} division;

/* BY_COLUMNS cuts a row into at most this many spans, each a power of two of segments. */
enum { MAX_SPANS = 256 };

/* With a gate or the affine stage, the norm reads or writes a buffer in place of one of the
 * caller's tensors. Each buffer holds one tile. ../pipeline/ends.h and affine.h say what goes
 * where. */
typedef enum tile_buffer {
    NORM_BUFFER,
    SLOPE_PRODUCT_BUFFER,
    ACTIVATION_BUFFER,
    WEIGHTED_BUFFER = ACTIVATION_BUFFER, /* for a gate after the norm, which keeps no activation */
    SAVED_GATE_BUFFER = SLOPE_PRODUCT_BUFFER /* for forward, which has no slope */
} tile_buffer;

/* A last activation takes about so many elements at a time, which then stay in the first cache. */
enum { ACTIVATED_ELEMENTS = 2048 };

/* To rescue a channels-first row, each of these operands gets a copy whose elements are adjacent.
 */
typedef enum gathered_row {
    GATHERED_X,
    GATHERED_DY,
    GATHERED_DSUM,
    GATHERED_OUT,
    GATHERED_WEIGHTED,
    GATHERED_ROWS
} gathered_row;

/* A call has at most this many operands of x's shape. */
enum { MAX_TRANSPOSED = 6 };

/* A channels-first operand that goes through a row-major copy: see ../pipeline/transposed.h. It is
 * known by its address, since the core gives each role an rms_operand of its own. */
typedef struct transposed_operand {
    const rms_operand *operand;
    bool is_output;
    int64_t offset; /* of its copy in a share's scratch, in bytes */
} transposed_operand;

/* How dweight and dbias are summed. Only `stacks` is set if the call has neither. */
typedef struct dweight_plan {
    int64_t block_rows;
    int64_t blocks; /* over all pieces of the call */
    /* A partial row has a part for each group. In f32, a part is padded to whole vectors. In f64,
     * it is two padded rows, the second of which holds the large terms of kernels/f64/extreme.h. */
    int64_t group_bytes;
    /* An entry of a stack has the partial row of dweight, and from this offset on that of dbias. */
    int64_t dbias_offset, entry_bytes;
    int stacks; /* one for each share BY_ROWS; otherwise one for all */
} dweight_plan;

/* The scratch holds the stacks of partial rows, and then a part for each share. BY_COLUMNS has one
 * part for all shares. Everything here is in bytes, and is a multiple of a cache line. */
typedef struct scratch_plan {
    int64_t stack_bytes, share_bytes, total_bytes;

    /* Where each thing starts within a share's part. A thing that the call does not need takes no
     * room. */
    int64_t scale;     /* the prepared scale of one tile's groups */
    int64_t sum_copy;  /* a tile of the sum, for the norm to read: see residual_operands */
    int64_t activated; /* the arguments of a last activation */
    int64_t buffers, buffer_bytes; /* the tile buffers */
    int64_t span_sums;             /* for BY_COLUMNS */
    int64_t channel_buffer;        /* through which operands are transposed */
    /* For a channels-first tile. */
    int64_t row_values, is_rescued, stage_work, gathered_rows;
} scratch_plan;

typedef struct cpu_plan {
    const rms_call *call;
    const cpu_kernels *kernels;
    int64_t first_cache_bytes;
    int64_t width;      /* of one group */
    bool in_f64;        /* some operand is f64, so all arithmetic is */
    bool exceeds_cache; /* the operands together do not fit in the cache */
    bool prefetches;    /* they are large enough for much of them to come from memory */
    /* The call is a sample, and the same thread goes on to the next. So it prefetches that, and
     * leaves the end of streaming to run.c, which sets this. */
    bool is_one_of_many;

    /* Channels-first operands are read and written where they lie, if all of x's shape are like
     * that. Otherwise the tiles are row-major, and those operands are transposed. */
    bool channels_first;
    int transposed_count;
    transposed_operand transposed[MAX_TRANSPOSED];

    norm_dtypes dtypes;
    norm_stages stages;
    bool has_affine_stage;   /* see ../pipeline/affine.h */
    sum_stage *sum_squares;  /* forward's sum, for a backward with an activation */
    bool prepares_scale;     /* the stages read the prepared scale, and not the weight */
    bool overlaps;           /* one stage writes each tile while it sums the next */
    bool adds_while_summing; /* one stage adds the residual and sums the tile */
    bool copies_sum;         /* the output `sum` may be streamed, and is then read from a copy */

    /* The row stage takes all rows, except those near one that may need a rescue. */
    bool goes_row_by_row;
    int lookahead; /* of the row stage: see ../kernels/rows.h */

    division division;
    int shares;
    int64_t span_columns; /* for BY_COLUMNS */

    int64_t tile_rows, tile_groups; /* the most in one tile */
    int64_t slab_rows;              /* so many rows are transposed at a time */

    dweight_plan dweight;
    scratch_plan scratch;
} cpu_plan;

/* Plans a call for at most `threads` threads. */
void make_plan(const rms_call *call, const cpu_kernels *kernels, cache_sizes caches, int threads,
               cpu_plan *plan);

/* Recognizes the commonest short calls, such as those of decoding, which need no scratch on one
 * thread. Planning them only to learn that would take a sixth of their time. */
bool plainly_needs_no_scratch(const rms_call *call);

/* Whether taking a call's channels-first operands is quicker than having the core pack them. */
bool suits_channels_first(const rms_call *call);

/* The dtype of intermediate values, as in tile buffers and in dweight's partial rows. */
INLINE rms_dtype working_dtype(const cpu_plan *plan) { return plan->in_f64 ? RMS_F64 : RMS_F32; }

INLINE bool has_large_first_cache(const cpu_plan *plan) {
    return plan->first_cache_bytes >= LARGE_FIRST_CACHE_BYTES;
}

/* What the norm reads of one norm row. */
INLINE int64_t input_bytes_of_row(const cpu_plan *plan) {
    return plan->width * (rms_dtype_size(plan->dtypes.x) + rms_dtype_size(plan->dtypes.dy));
}

INLINE rms_dtype dtype_of(const rms_operand *operand) {
    return operand ? operand->dtype : RMS_DTYPE_NONE;
}

INLINE bool has_f64_operand(const rms_call *call) {
#define TEST_DTYPE(role, field, ...)                                                               \
    if (dtype_of(call->field) == RMS_F64) return true;
    RMS_OPERAND_LIST(TEST_DTYPE)
#undef TEST_DTYPE
    return false;
}

INLINE bool has_reduced_output(const rms_call *call) { return call->dweight || call->dbias; }

/* Whether backward's affine stage gives the norm a buffer in place of dy. */
INLINE bool replaces_dy(const rms_call *call) {
    return call->dy && (call->activation || call->factor != 0);
}

/* The dtype of an exact sum, which is the one that it is added in. */
INLINE rms_dtype exact_sum_dtype(const rms_call *call) {
    return call->x->dtype == RMS_F64 || call->residual->dtype == RMS_F64 ? RMS_F64 : RMS_F32;
}

/* How far ahead to prefetch an operand that has so many rows in a sample, or else 0. It guesses
 * that the samples follow one another. */
INLINE uintptr_t bytes_to_next_sample(const cpu_plan *plan, int64_t rows, rms_dtype dtype) {
    if (!plan->is_one_of_many || !plan->prefetches) return 0;
    return (uintptr_t)(rows * plan->call->width * rms_dtype_size(dtype));
}

INLINE uintptr_t start_of_stack(const cpu_plan *plan, int stack_index) {
    const rms_buffer scratch = plan->call->scratch;
    return (uintptr_t)scratch.handle +
           (uintptr_t)(scratch.offset + stack_index * plan->scratch.stack_bytes);
}

INLINE uintptr_t scratch_of_share(const cpu_plan *plan, int share_index) {
    return start_of_stack(plan, plan->dweight.stacks) +
           (uintptr_t)(share_index * plan->scratch.share_bytes);
}

/* Rounds up to an odd number of cache lines. Lines that are an even number apart would compete for
 * only some sets of the cache. */
INLINE int64_t odd_cache_lines(int64_t bytes) {
    return round_up(bytes, CACHE_LINE_BYTES) | CACHE_LINE_BYTES;
}

/* The bytes from row to row in the copy of a transposed operand. */
INLINE int64_t copy_row_bytes(const cpu_plan *plan, const rms_operand *operand) {
    return odd_cache_lines(plan->tile_groups * plan->width * rms_dtype_size(operand->dtype));
}

/* The bytes from channel to channel in the buffer through which 16 channels are transposed. */
INLINE int64_t channel_buffer_bytes(const cpu_plan *plan) {
    return odd_cache_lines(plan->slab_rows * rms_dtype_size(working_dtype(plan)));
}

/* Whether so many equal parts would keep the threads busy for under 80% of the time. */
INLINE bool leaves_threads_idle(int64_t parts, int threads) {
    return 5 * parts < 4 * divide_rounding_up(parts, threads) * threads;
}

/* The blocks whose partial rows end up in one of the stacks. */
INLINE range blocks_of_stack(const cpu_plan *plan, int stack_index) {
    return nth_part(plan->dweight.blocks, stack_index, plan->dweight.stacks);
}

/* With a dweight or dbias, a share of a call that is divided BY_ROWS consists of whole blocks. A
 * call that the core has cut into pieces has only one share. */
INLINE range rows_of_share(const cpu_plan *plan, int share_index) {
    const int64_t rows = plan->call->rows, block_rows = plan->dweight.block_rows;
    if (plan->division != BY_ROWS || plan->shares == 1) return (range){0, rows};
    if (!has_reduced_output(plan->call)) return nth_part(rows, share_index, plan->shares);
    const range blocks = blocks_of_stack(plan, share_index);
    return (range){blocks.start * block_rows, min(blocks.end * block_rows, rows)};
}

#endif
