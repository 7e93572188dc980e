/* Chooses the size of a call's tiles, and of the slabs in which it transposes operands. */
#ifndef CPU_PLAN_TILES_H
#define CPU_PLAN_TILES_H

#include "plan.h"

/* A tile's inputs take half of the first cache, so that they are still there when the tile is
 * written. Where the next tile is prefetched, the two share that half. */
#define TILES_IN_FIRST_CACHE 2
#define PREFETCHED_TILES_IN_FIRST_CACHE 4

/* A channels-first tile is read twice, so its inputs should take only this much of the second
 * cache. But memory is slow to deliver short runs, so each of its channels has a length within
 * these limits. */
#define CHANNELS_FIRST_TILE_BYTES 131072
#define MIN_CHANNEL_BYTES 512
#define MAX_CHANNEL_BYTES 2048

/* Tile buffers are not to be much larger than the second cache. One that only rescued rows use may
 * be larger. */
#define MAX_BUFFER_ELEMENTS 131072
#define MAX_RARELY_USED_BUFFER_ELEMENTS 262144

/* A slab takes about this much of the second cache. Its rows are a multiple of the step, so that
 * each channel has whole cache lines in it. */
#define SLAB_BYTES 131072
#define SLAB_ROWS_STEP 32
#define MAX_SLAB_ROWS 256

static inline int64_t rows_of_channels_first_tile(const cpu_plan *plan) {
    const rms_call *call = plan->call;
    const int64_t size = rms_dtype_size(call->x->dtype);
    int64_t rows = min(MAX_CHANNEL_BYTES / size, MAX_CHANNELS_FIRST_ROWS);
    /* An activation hides the wait for memory, and takes long to set up for each channel. */
    if (!call->gate && !(call->activation && call->y)) {
        const int64_t fitting =
            round_down(CHANNELS_FIRST_TILE_BYTES / input_bytes_of_row(plan), LINK);
        rows = min(rows, max(fitting, MIN_CHANNEL_BYTES / size));
    }
    if (call->gate || call->exact_sum || replaces_dy(call)) {
        rows = min(rows, divide_rounding_up(MAX_BUFFER_ELEMENTS, plan->width));
    } else if (plan->has_affine_stage && call->y) {
        rows = min(rows, divide_rounding_up(MAX_RARELY_USED_BUFFER_ELEMENTS, plan->width));
    }
    /* The stages take two vectors at a time. */
    return round_up(min(rows, call->outer[RMS_OUTER_RANK - 1]), 2 * LANES);
}

static inline int64_t norm_rows_of_tile(const cpu_plan *plan) {
    const rms_call *call = plan->call;
    /* Some stages take longer to set up for each tile, so their tiles stay large. */
    const bool is_slow_to_set_up =
        call->gate || plan->has_affine_stage || (plan->overlaps && call->dy);
    const bool is_small = plan->prefetches && !is_slow_to_set_up;
    const int64_t tile_bytes = is_small ? plan->first_cache_bytes / PREFETCHED_TILES_IN_FIRST_CACHE
                                        : plan->first_cache_bytes / TILES_IN_FIRST_CACHE;
    const int64_t row_bytes = input_bytes_of_row(plan);
    if (2 * row_bytes > tile_bytes || call->rows * call->groups == 1) return 1;
    const int64_t rows =
        min(tile_bytes / row_bytes, plan->width > SEGMENT ? MAX_WIDE_NORM_ROWS : MAX_NORM_ROWS);
    /* The fold and rstd take 8 or 16 rows at a time, which is worth a slightly larger tile. */
    if (rows >= 16) return round_down(rows, 16);
    return rows >= 6 ? 8 : rows;
}

/* A narrow group's scale and partial row are loaded once for each tile, so a tile should have
 * several rows. But from memory, it is better to read whole rows. */
static inline int64_t most_groups_in_tile(const cpu_plan *plan) {
    return plan->width <= SEGMENT / 2 && !plan->prefetches ? MAX_NORM_ROWS / 8 : MAX_NORM_ROWS;
}

static inline void plan_tiles(cpu_plan *plan) {
    const rms_call *call = plan->call;
    plan->tile_groups = 1;
    if (plan->channels_first) {
        plan->tile_rows = rows_of_channels_first_tile(plan);
    } else if (plan->division == BY_COLUMNS) {
        plan->tile_rows = MAX_WIDE_NORM_ROWS;
    } else {
        const int64_t norm_rows = norm_rows_of_tile(plan);
        plan->tile_groups = min(call->groups, min(norm_rows, most_groups_in_tile(plan)));
        plan->tile_rows =
            min(plan->tile_groups > 1 ? norm_rows / plan->tile_groups : norm_rows, call->rows);
    }
}

static inline void plan_slabs(cpu_plan *plan) {
    if (plan->transposed_count == 0) return;
    const int64_t row_bytes = copy_row_bytes(plan, plan->transposed[0].operand);
    const int64_t rows = min(SLAB_BYTES / row_bytes, MAX_SLAB_ROWS);
    plan->slab_rows = max(round_down(rows, SLAB_ROWS_STEP), SLAB_ROWS_STEP);
}

#endif
