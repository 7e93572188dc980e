/* A plan says how one call is computed: what the kernels see as its rows and operands, how those
 * rows are divided, and how the scratch is laid out.
 *
 * The kernels compute the plain norm of operands.h, and the plan reduces a call to that:
 *
 *   groups   Each group counts as a row of its own, so the norm has `groups` times as many rows.
 *   a gate   Some of the norm's operands are tile buffers in the scratch, not the caller's tensors.
 *            kernels/gate.h fills them before the norm, and turns them into outputs after it.
 *
 * The norm's rows are divided into shares, one for each thread, and a share is computed in tiles of
 * a few rows. Neither division affects the bits.
 *
 * A plan depends on the call's shapes, strides and dtypes, but never on where its buffers lie. So
 * the scratch that it asks for is right wherever the core then puts them. */
#ifndef CPU_PLAN_H
#define CPU_PLAN_H

#include "integers.h"
#include "operands.h"

/* With 32, tiles of narrow rows would often be a multiple of 4096 bytes long. Loads from one tile
 * would then alias the stores to the tile before it, and wait for them. */
enum { MAX_TILE_ROWS = 28 };

/* Each of these holds one tile's rows of an intermediate value. kernels/gate.h has the table. */
typedef enum tile_buffer {
    NORM_BUFFER, /* what the norm reads or writes in place of the caller's tensor */
    ACTIVATION_BUFFER,
    SLOPE_BUFFER,
    WEIGHTED_BUFFER = ACTIVATION_BUFFER /* no call needs both */
} tile_buffer;

enum { TILE_BUFFERS = SLOPE_BUFFER + 1 };

/* One tile is summed while the one before it is written, so each has scratch of its own. */
enum { TILES_IN_FLIGHT = 2 };

/* How dweight is summed. All of this is zero if the call has no dweight. */
typedef struct dweight_plan {
    int64_t block_rows;    /* the norm's rows in one block */
    int64_t blocks;        /* over all pieces of the call */
    int64_t partial_bytes; /* of a partial row, which holds a sum over some blocks */
    int64_t group_bytes;   /* of one group's columns in a partial row */
} dweight_plan;

/* The parts of one share's scratch, in their order. A part that is not needed has 0 bytes. */
typedef struct scratch_plan {
    int64_t partials_bytes; /* a stack of dweight's partial rows */
    int64_t scale_bytes;    /* the prepared scale: the weight as f32, with its offset added */
    /* These two follow once for each tile in flight. */
    int64_t
        sum_copy_bytes;    /* a copy of the sum that stays in the cache while the sum is streamed */
    int64_t buffers_bytes; /* the tile buffers */
} scratch_plan;

typedef struct cpu_plan {
    const rms_call *call;

    /* The plain norm. An operand that is present but has no tensor lies in a tile buffer. */
    int64_t rows, width;
    norm_format format;
    const rms_operand *tensors[NORM_OPERANDS];
    tile_buffer buffers[NORM_OPERANDS]; /* is set only for the operands that lie in one */

    int shares;
    int64_t tile_rows;                 /* the most rows in a tile */
    int64_t rows_with_constant_stride; /* in each run of so many rows; no tile spans two runs */
    bool in_f64;                       /* some operand is f64, so all arithmetic is */
    bool exceeds_cache;                /* the operands together do not fit in the cache */

    dweight_plan dweight;
    scratch_plan scratch;
    int64_t buffer_stride; /* in bytes, from row to row of a tile buffer */
} cpu_plan;

/* Plans a call for at most `max_shares` threads. A plan for one thread never needs more scratch in
 * all than a plan for several. */
void make_plan(const rms_call *call, int max_shares, int64_t cache_bytes, cpu_plan *plan);

INLINE bool is_in_buffer(const cpu_plan *plan, norm_operand operand) {
    return has(&plan->format, operand) && !plan->tensors[operand];
}

INLINE bool prepares_scale(const cpu_plan *plan) { return plan->scratch.scale_bytes > 0; }

/* The dtype of intermediate values, as in tile buffers and in dweight's partial rows. */
INLINE rms_dtype working_dtype(const cpu_plan *plan) { return plan->in_f64 ? RMS_F64 : RMS_F32; }

INLINE int64_t scratch_bytes_per_share(const cpu_plan *plan) {
    const scratch_plan *parts = &plan->scratch;
    return parts->partials_bytes + parts->scale_bytes +
           TILES_IN_FLIGHT * (parts->sum_copy_bytes + parts->buffers_bytes);
}

INLINE range blocks_of_share(const cpu_plan *plan, int share_index) {
    return nth_part(plan->dweight.blocks, share_index, plan->shares);
}

/* With a dweight, a share consists of whole blocks. */
INLINE range rows_of_share(const cpu_plan *plan, int share_index) {
    if (!plan->call->dweight) return nth_part(plan->rows, share_index, plan->shares);
    const range blocks = blocks_of_share(plan, share_index);
    const int64_t block_rows = plan->dweight.block_rows;
    return (range){.start = blocks.start * block_rows,
                   .end = min(blocks.end * block_rows, plan->rows)};
}

#endif
