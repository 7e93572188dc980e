#include "by_tiles.h"

#include "../float_mode.h"
#include "affine.h"
#include "ends.h"
#include "norm.h"
#include "transposed.h"

/* The distance from one tile's input to that of the next, and so many bytes further. Between rows
 * with gaps, whatever lies a fixed distance further on may never be read, so this then adds a whole
 * tile. */
static uintptr_t bytes_ahead(const norm_tile *written, lines input, lines next_input, int further) {
    const uintptr_t to_next_tile = next_input.address - input.address;
    const int64_t tile_bytes =
        written->rows * written->groups * written->width * rms_dtype_size(input.dtype);
    const bool has_gaps = to_next_tile != (uintptr_t)tile_bytes;
    return to_next_tile + (has_gaps && further > 0 ? to_next_tile : (uintptr_t)further);
}

/* Backward has two inputs, and two tiles of those already fill a small first cache. */
static void prefetch_inputs_of(const cpu_plan *plan, const norm_tile *next, norm_tile *written) {
    int further = plan->kernels->forward_prefetch_bytes;
    if (plan->call->dy)
        further = plan->overlaps || has_large_first_cache(plan) ? PREFETCH_BYTES : 0;
    written->x_ahead = bytes_ahead(written, written->x, next->x, further);
    written->dy_ahead = bytes_ahead(written, written->dy, next->dy, further);
}

/* These two are out of line so that their lanes are not on the stack beside a rescue's buffers. */

OUT_OF_LINE void add_residual_and_sum(const share *self, const tile *summed) {
    const cpu_kernels *kernels = self->plan->kernels;
    const residual_operands residual = residual_of_tile(self, summed);
    tile_lanes lanes;
    kernels->add_residual_and_sum(&summed->norm, &residual, &lanes);
    kernels->fold(&summed->norm, summed->norm.rows, &lanes);
}

OUT_OF_LINE void run_overlap_stage(share *self, const tile *written, const tile *summed) {
    const cpu_plan *plan = self->plan;
    const norm_tile *norm = &summed->norm;
    residual_operands residual;
    if (plan->call->residual) residual = residual_of_tile(self, summed);
    tile_lanes lanes;
    /* A residual cannot be added again, since the sum may lie over it. */
    const bool can_redo = !plan->call->residual && can_write_again(&written->norm);
    overlap_stage *flushing = can_redo ? plan->stages.flushing_overlap : NULL;
    if (!flushing || !FLUSHES_NOTHING(flushing(&written->norm, norm, NULL, &self->stack, &lanes)))
        plan->stages.overlap(&written->norm, norm, plan->call->residual ? &residual : NULL,
                             &self->stack, &lanes);
    plan->kernels->fold(norm, norm->rows * norm->groups, &lanes);
}

static void sum_tile(share *self, const tile *summed) {
    const cpu_plan *plan = self->plan;
    if (plan->adds_while_summing) {
        add_residual_and_sum(self, summed);
        return;
    }
    if (plan->call->gate || plan->call->sum) run_prologue(self, summed, all_columns(self));
    if (plan->has_affine_stage && plan->call->dy) undo_affine(self, summed);
    sum_rows(self, plan->stages.sum, &summed->norm);
}

static void write_tile(share *self, const tile *written) {
    if (self->plan->has_affine_stage && self->plan->call->y) {
        write_affine(self, written);
    } else if (self->has_rescued_rows) {
        write_with_rescues(self, written);
    } else {
        write_columns(self, written, all_columns(self), &self->stack);
    }
    if (self->plan->call->gate) finish_gate(self, written);
}

static void compute_tiles(share *self, range rows) {
    const cpu_plan *plan = self->plan;
    tile tiles[2];
    tile *current = &tiles[0], *next = &tiles[1];
    describe_tile(self, rows.start, rows.end, current);
    sum_tile(self, current);
    finish_sums(self, &current->norm);
    while (current->first_row + current->norm.rows < rows.end) {
        describe_next_tile(self, current, rows.end, next);
        if (plan->prefetches) prefetch_inputs_of(plan, &next->norm, &current->norm);
        if (plan->overlaps && !self->has_rescued_rows && next->norm.rows == current->norm.rows) {
            run_overlap_stage(self, current, next);
        } else {
            write_tile(self, current);
            sum_tile(self, next);
        }
        finish_sums(self, &next->norm);
        tile *written = current;
        current = next;
        next = written;
    }
    if (plan->is_one_of_many) {
        norm_tile *last = &current->norm;
        last->x_ahead = bytes_to_next_sample(plan, last->rows, last->x.dtype);
        last->dy_ahead = bytes_to_next_sample(plan, last->rows, last->dy.dtype);
    }
    write_tile(self, current);
}

/* Returns the number of rows that it has written. */
static int64_t run_row_stage(share *self, const norm_tile *run) {
    const cpu_plan *plan = self->plan;
    const statistic_terms terms = terms_of(plan->call->statistic, plan->call->eps, plan->width);
    row_stage *flushing = can_write_again(run) ? plan->stages.flushing_rows : NULL;
    tile_lanes lanes;
    int64_t written;
    if (flushing &&
        FLUSHES_NOTHING(written = flushing(run, &terms, plan->lookahead, &self->stack, &lanes)))
        return written;
    return plan->stages.rows(run, &terms, plan->lookahead, &self->stack, &lanes);
}

/* Returns the first row that may need a rescue, or else the end. */
OUT_OF_LINE int64_t write_ordinary_rows(share *self, range rows) {
    /* This bounds the work that is lost when a flushing stage has to be redone. */
    enum { RUN_BYTES = 262144 };
    const int64_t row_bytes = input_bytes_of_row(self->plan);
    tile run;
    for (int64_t row = rows.start; row < rows.end; row += run.norm.rows) {
        describe_tile(self, row, rows.end, &run);
        run.norm.rows = run.end_of_even_rows - row;
        if (run.norm.rows * row_bytes > RUN_BYTES)
            run.norm.rows = divide_rounding_up(RUN_BYTES, row_bytes);
        const int64_t written = run_row_stage(self, &run.norm);
        if (written < run.norm.rows) return row + written;
    }
    return rows.end;
}

/* Where the row stage stops, tiles take over. They go on for some rows, because unusual rows tend
 * to come together, as the zeros of a padded batch do. */
static void compute_row_by_row(share *self, range rows) {
    enum { ROWS_AFTER_A_STOP = 64 };
    for (int64_t row = rows.start; row < rows.end;) {
        const int64_t stop = write_ordinary_rows(self, (range){row, rows.end});
        row = min(stop + ROWS_AFTER_A_STOP, rows.end);
        if (stop < row) compute_tiles(self, (range){stop, row});
    }
}

static void compute_tiles_in_f64(share *self, range rows) {
    const cpu_plan *plan = self->plan;
    tile current;
    for (int64_t row = rows.start; row < rows.end; row += current.norm.rows) {
        describe_tile(self, row, rows.end, &current);
        run_prologue(self, &current, all_columns(self));
        if (plan->has_affine_stage && plan->call->y) {
            write_affine(self, &current);
        } else {
            if (plan->has_affine_stage) undo_affine(self, &current);
            compute_in_f64(self, &current);
        }
        finish_gate(self, &current);
    }
}

static void compute_dbias_alone(share *self, range rows) {
    tile current;
    for (int64_t row = rows.start; row < rows.end; row += current.norm.rows) {
        describe_tile(self, row, rows.end, &current);
        undo_affine(self, &current);
    }
}

static void compute_rows(share *self, range rows) {
    const rms_call *call = self->plan->call;
    if (call->dbias && !call->dx && !call->dweight) {
        compute_dbias_alone(self, rows);
    } else if (self->plan->in_f64) {
        compute_tiles_in_f64(self, rows);
    } else if (self->plan->goes_row_by_row) {
        compute_row_by_row(self, rows);
    } else {
        compute_tiles(self, rows);
    }
}

void compute_share(const cpu_plan *plan, int share_index) {
    const bool by_rows = plan->division == BY_ROWS;
    const range rows = rows_of_share(plan, share_index);
    const range groups = by_rows ? (range){0, plan->call->groups}
                                 : nth_part(plan->call->groups, share_index, plan->shares);
    row_values_storage storage;
    share self;
    begin_share(plan, share_index, &storage, &self);
    for (int64_t group = groups.start; group < groups.end; group += plan->tile_groups) {
        const range groups_of_tiles = {group, min(group + plan->tile_groups, groups.end)};
        begin_groups(&self, by_rows ? share_index : 0, rows, groups_of_tiles);
        prepare_scale_of_groups(&self, all_columns(&self));
        if (plan->transposed_count == 0) {
            compute_rows(&self, rows);
            continue;
        }
        for (range slab = {rows.start, rows.start}; slab.end < rows.end;) {
            slab = begin_slab(&self, (range){slab.end, rows.end});
            compute_rows(&self, slab);
            end_slab(&self, slab);
        }
    }
    if (plan->exceeds_cache && !plan->is_one_of_many) plan->kernels->end_streaming();
}
