#include "by_columns.h"

#include "ends.h"
#include "norm.h"

static int64_t span_count(const cpu_plan *plan) {
    return divide_rounding_up(plan->width, plan->span_columns);
}

static range columns_of_spans(const cpu_plan *plan, range spans) {
    return (range){spans.start * plan->span_columns,
                   min(spans.end * plan->span_columns, plan->width)};
}

static range spans_of_share(const cpu_plan *plan, int share_index) {
    return nth_part(span_count(plan), share_index, plan->shares);
}

/* The sums of one row's spans. */
static row_lanes *span_sums(const share *self, int64_t row) {
    return (row_lanes *)in_scratch(self, self->plan->scratch.span_sums) + row * MAX_SPANS;
}

void begin_by_columns(const cpu_plan *plan, shared_tile *state) {
    begin_share(plan, 0, &state->storage, &state->share);
    begin_groups(&state->share, 0, (range){0, plan->call->rows}, (range){0, 1});
    state->after_tile = state->share.stack;
}

void go_to_shared_tile(shared_tile *state, int64_t first_row) {
    share *self = &state->share;
    self->stack = state->after_tile;
    describe_tile(self, first_row, self->plan->call->rows, &state->tile);
    /* Such wide rows have left the nearer caches by the time that they are written. */
    state->tile.norm.x_ahead = state->tile.norm.dy_ahead = PREFETCH_BYTES;
}

void sum_own_columns(shared_tile *state, int share_index) {
    const share *self = &state->share;
    const cpu_plan *plan = self->plan;
    const norm_tile *whole = &state->tile.norm;
    const range spans = spans_of_share(plan, share_index);
    if (state->tile.first_row == 0) prepare_scale_of_groups(self, columns_of_spans(plan, spans));
    for (int64_t span = spans.start; span < spans.end; span++) {
        const range columns = columns_of_spans(plan, (range){span, span + 1});
        run_prologue(self, &state->tile, columns);

        /* A span is summed as if it were a whole row. */
        norm_tile part = *whole;
        part.width = columns.end - columns.start;
        part.x = lines_from(whole->x, 0, columns.start);
        part.dy = lines_from(whole->dy, 0, columns.start);
        part.scale = lines_from(whole->scale, 0, columns.start);
        tile_lanes lanes;
        plan->stages.sum(&part, &lanes);
        for (int64_t row = 0; row < part.rows; row++) span_sums(self, row)[span] = lanes.rows[row];
    }
}

/* Leaves the sum in pairs in the first entry. */
static void add_in_pairs(row_lanes *sums, int64_t count, bool has_products) {
    for (int64_t distance = 1; distance < count; distance *= 2) {
        for (int64_t i = 0; i + distance < count; i += 2 * distance) {
            for (int lane = 0; lane < LANES; lane++) {
                sums[i].squares[lane] += sums[i + distance].squares[lane];
                if (has_products) sums[i].products[lane] += sums[i + distance].products[lane];
            }
        }
    }
}

/* This is out of line so that its lanes and a rescue's buffers are not on the stack at once. */
OUT_OF_LINE void fold_spans(const share *self, const norm_tile *norm) {
    tile_lanes lanes;
    for (int64_t row = 0; row < norm->rows; row++) {
        add_in_pairs(span_sums(self, row), span_count(self->plan),
                     norm->dy.dtype != RMS_DTYPE_NONE);
        lanes.rows[row] = *span_sums(self, row);
    }
    self->plan->kernels->fold(norm, norm->rows, &lanes);
}

bool join_sums_of_spans(shared_tile *state) {
    share *self = &state->share;
    fold_spans(self, &state->tile.norm);
    finish_sums(self, &state->tile.norm);
    if (!self->has_rescued_rows) return true;
    write_with_rescues(self, &state->tile);
    state->after_tile = self->stack;
    return false;
}

void write_own_columns(shared_tile *state, int share_index) {
    const share *self = &state->share;
    const cpu_plan *plan = self->plan;
    partial_stack stack = self->stack;
    write_columns(self, &state->tile, columns_of_spans(plan, spans_of_share(plan, share_index)),
                  &stack);
    if (share_index == 0) state->after_tile = stack;
    if (plan->exceeds_cache) plan->kernels->end_streaming();
}
