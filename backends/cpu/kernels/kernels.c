/* Computes one share of a call's rows, a tile at a time. A tile goes through these stages:
 *
 *   prologue   with a gate: fill the tile buffers from the gate's activation       gate.h
 *   sum        add the residual, and sum each row's x * x, and in backward g * x   passes.h
 *   rstd       turn those sums into each row's factors, and mark the rescued rows  rstd.h
 *   write      store y, or store dx and add to dweight                             passes.h
 *   epilogue   with a gate: turn the tile buffers into the caller's outputs        gate.h
 *
 * In f32, one pass sums a tile while it writes the tile before. A call with an f64 operand takes
 * the three middle stages a row at a time, in f64.h, and so does a rescued row. */
#include "kernels.h"

#include "dweight.h"
#include "f64.h"
#include "gate.h"
#include "rstd.h"
#include "share.h"

static f64_row row_for_f64(const share_state *share, const row_tile *tile, int64_t j) {
    const cpu_plan *plan = share->plan;
    norm_row row = row_of_tile(tile, share->pass.strides, j);
    row.address[WEIGHT] = callers_weight(plan, tile->group[j]).address;
    return (f64_row){.plan = plan,
                     .row = row,
                     .dweight_partial = initialized_partial(plan, &share->dweight, tile->group[j]),
                     .partial_is_paired = share->pass.format.paired};
}

/* --- In f32 --- */

/* The rows from `start` on that one call of the pass can write: they are not rescued, and they lie
 * in one block of dweight. A rescued row makes a span by itself. */
INLINE range next_span(const share_state *share, const row_tile *tile, int64_t start) {
    if (is_rescued(tile, start)) return (range){.start = start, .end = start + 1};
    int64_t end = next_rescued_row(tile, start);
    if (share->dweight.top)
        end = min(end, start + rows_left_in_block(share->plan, &share->dweight));
    return (range){.start = start, .end = end};
}

/* Sums the rows of one tile while it writes those of another. Either tile may be empty. */
static void sum_and_write(share_state *share, row_tile *summed, const row_tile *written) {
    const cpu_plan *plan = share->plan;
    pass_setup *pass = &share->pass;
    for (int64_t done = 0; done < written->count;) {
        const range span = next_span(share, written, done);
        if (is_rescued(written, span.start)) {
            share->run_pass(pass, summed, NULL, span);
            const f64_row rescued = row_for_f64(share, written, span.start);
            compute_rescued_row(&rescued);
        } else {
            pass->dweight_partial = (float *)share->dweight.top;
            pass->rows_that_start_partial = groups_not_in_top(plan, &share->dweight);
            share->run_pass(pass, summed, written, span);
        }
        if (share->dweight.top) count_added_rows(plan, &share->dweight, span.end - span.start);
        done = span.end;
    }
    if (summed->count > written->count)
        share->run_pass(pass, summed, NULL, (range){.start = written->count, .end = summed->count});
}

/* The first round has nothing to write, and the last has nothing to sum. */
static void compute_share_in_f32(share_state *share) {
    const cpu_plan *plan = share->plan;
    row_tile tiles[TILES_IN_FLIGHT];
    row_tile *summed = &tiles[0], *written = &tiles[1];
    init_tile(plan, share->index, 0, summed);
    init_tile(plan, share->index, 1, written);
    do {
        take_next_rows(share, summed);
        if (plan->call->gate && summed->count > 0) gate_prologue(plan, summed);
        sum_and_write(share, summed, written);
        if (summed->count > 0) compute_rstd(share, summed);
        if (plan->call->gate && written->count > 0) gate_epilogue(plan, written);

        row_tile *const finished = written;
        written = summed;
        summed = finished;
    } while (written->count > 0);
}

/* --- In f64 --- */

OUT_OF_LINE void compute_share_in_f64(share_state *share) {
    const cpu_plan *plan = share->plan;
    const bool scale_is_extreme = has_extreme_scale(plan);
    row_tile tile;
    init_tile(plan, share->index, 0, &tile);
    for (take_next_rows(share, &tile); tile.count > 0; take_next_rows(share, &tile)) {
        if (plan->call->gate) gate_prologue(plan, &tile);
        for (int64_t j = 0; j < tile.count; j++) {
            const f64_row row = row_for_f64(share, &tile, j);
            compute_f64_row(&row, scale_is_extreme);
            if (share->dweight.top) count_added_rows(plan, &share->dweight, 1);
        }
        if (plan->call->gate) gate_epilogue(plan, &tile);
    }
}

/* --- The entry points --- */

static void compute_share(const cpu_plan *plan, int share_index) {
    share_state share;
    begin_share(plan, share_index, &share);
    if (plan->in_f64) {
        compute_share_in_f64(&share);
    } else {
        compute_share_in_f32(&share);
    }
    if (plan->exceeds_cache) vec_end_stream(); /* only such a call can have streamed */
}

static void finish_dweight(const cpu_plan *plan, int share_index) {
    norm_format format; /* says in which order the passes left the partial rows' lanes */
    choose_pass(plan, &format);
    for (int64_t group = 0; group < plan->call->groups; group++)
        write_dweight(plan, share_index, group, format.paired);
}

const cpu_kernels KERNELS = {.compute_share = compute_share, .finish_dweight = finish_dweight};
