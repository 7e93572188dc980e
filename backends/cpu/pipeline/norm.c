#include "norm.h"

#include <string.h>

#include "../float_mode.h"
#include "ends.h"

static lines weighted_of(const share *self) {
    const cpu_plan *plan = self->plan;
    if (!needs_weighted(plan->call)) return (lines){0};
    return lines_of_buffer(self, WEIGHTED_BUFFER, working_dtype(plan));
}

/* --- Ordinary rows --- */

void sum_rows(const share *self, sum_stage *stage, const norm_tile *norm) {
    const cpu_plan *plan = self->plan;
    if (plan->channels_first) {
        plan->kernels->sum_channels_first(norm, in_scratch(self, plan->scratch.stage_work));
        return;
    }
    tile_lanes lanes;
    stage(norm, &lanes);
    plan->kernels->fold(norm, norm->rows * norm->groups, &lanes);
}

static void run_write_stage(const share *self, write_stage *stage, const norm_tile *norm,
                            range columns, partial_stack *stack) {
    if (self->plan->channels_first) {
        self->plan->kernels->write_channels_first(
            norm, in_scratch(self, self->plan->scratch.stage_work), stack);
    } else {
        stage(norm, columns, stack);
    }
}

/* x_hat * scale is forward's y. It must be written first, since dx may lie over x. */
static void write_weighted(const share *self, norm_tile norm, lines weighted, range columns) {
    const cpu_plan *plan = self->plan;
    norm_dtypes dtypes = plan->dtypes;
    dtypes.dy = dtypes.dsum = RMS_DTYPE_NONE;
    dtypes.out = weighted.dtype;
    norm.dy = norm.dsum = (lines){0};
    norm.out = weighted;
    norm.streams = false;
    partial_stack no_dweight = {0};
    run_write_stage(self, plan->kernels->choose_stages(&dtypes).write, &norm, columns, &no_dweight);
}

void write_columns(const share *self, const tile *written, range columns, partial_stack *stack) {
    write_stage *flushing =
        can_write_again(&written->norm) ? self->plan->stages.flushing_write : NULL;
    if (flushing && FLUSHES_NOTHING(flushing(&written->norm, columns, stack))) return;
    if (needs_weighted(self->plan->call))
        write_weighted(self, written->norm, weighted_of(self), columns);
    run_write_stage(self, self->plan->stages.write, &written->norm, columns, stack);
}

/* The same operand, from one row and one group of the tile on. */
static lines from_row(const share *self, lines whole, int64_t row, int64_t group) {
    if (self->plan->channels_first) return lines_from(whole, 0, row);
    return lines_from(whole, row, group * self->plan->width);
}

/* Writes a rectangle of ordinary norm rows. It is either whole rows, or a part of one row. */
static void write_part(const share *self, const norm_tile *whole, range rows, range groups,
                       partial_stack *stack) {
    norm_tile part = *whole;
    part.rows = rows.end - rows.start;
    part.groups = groups.end - groups.start;
    part.x = from_row(self, whole->x, rows.start, groups.start);
    part.dy = from_row(self, whole->dy, rows.start, groups.start);
    part.dsum = from_row(self, whole->dsum, rows.start, groups.start);
    part.out = from_row(self, whole->out, rows.start, groups.start);
    part.scale = lines_from(whole->scale, groups.start, 0);
    part.values.rstd += rows.start * whole->groups + groups.start;
    part.values.minus_mean_g_xhat += rows.start * whole->groups + groups.start;
    part.streams = false;
    if (needs_weighted(self->plan->call))
        write_weighted(self, part, from_row(self, weighted_of(self), rows.start, groups.start),
                       all_columns(self));
    run_write_stage(self, self->plan->stages.write, &part, all_columns(self), stack);
}

/* --- One norm row at a time, in f64 --- */

/* Copies between a line and one element of each of as many lines. The elements have 2 or 4 bytes,
 * since an f64 call never has channels-first tiles. */
static void copy_strided(uintptr_t to, uintptr_t to_stride, uintptr_t from, uintptr_t from_stride,
                         int64_t count, int64_t size) {
    for (int64_t i = 0; i < count; i++, to += to_stride, from += from_stride) {
        if (size == 2) memcpy((void *)to, (const void *)from, 2);
        if (size == 4) memcpy((void *)to, (const void *)from, 4);
    }
}

/* One norm row of an operand, as adjacent elements. For a channels-first tile, that is a place in
 * the scratch, into which an input is gathered. */
static line norm_row_of(const share *self, lines operand, int64_t row, int64_t group,
                        gathered_row place) {
    const lines start = from_row(self, operand, row, group);
    if (!self->plan->channels_first || !operand.dtype) return nth_line(start, 0);
    const int64_t width = self->plan->width, size = rms_dtype_size(operand.dtype);
    float *gathered_rows = in_scratch(self, self->plan->scratch.gathered_rows);
    const uintptr_t gathered = (uintptr_t)(gathered_rows + place * round_up(width, LANES));
    const bool is_input = place != GATHERED_OUT && place != GATHERED_WEIGHTED;
    if (is_input) copy_strided(gathered, (uintptr_t)size, start.address, start.stride, width, size);
    return (line){.address = gathered, .dtype = operand.dtype};
}

static void scatter_output(const share *self, line gathered, lines operand, int64_t row) {
    if (!self->plan->channels_first || !operand.dtype) return;
    const int64_t size = rms_dtype_size(operand.dtype);
    copy_strided(from_row(self, operand, row, 0).address, operand.stride, gathered.address,
                 (uintptr_t)size, self->plan->width, size);
}

static f64_row f64_row_of(const share *self, const norm_tile *norm, int64_t row, int64_t group) {
    const cpu_plan *plan = self->plan;
    return (f64_row){.width = norm->width,
                     .x = norm_row_of(self, norm->x, row, group, GATHERED_X),
                     .dy = norm_row_of(self, norm->dy, row, group, GATHERED_DY),
                     .dsum = norm_row_of(self, norm->dsum, row, group, GATHERED_DSUM),
                     .out = norm_row_of(self, norm->out, row, group, GATHERED_OUT),
                     .weighted =
                         norm_row_of(self, weighted_of(self), row, group, GATHERED_WEIGHTED),
                     .weight = weight_of_group(self, group),
                     .eps = plan->call->eps,
                     .weight_offset = plan->call->weight_offset,
                     .statistic = plan->call->statistic,
                     .early_rounding = norm->early_rounding,
                     .is_rescued = !plan->in_f64,
                     .prefetches = plan->prefetches,
                     .streams = norm->streams && norm->out.dtype == RMS_F64,
                     .partial_is_paired = plan->stages.paired};
}

static void run_f64_kernel(const cpu_plan *plan, const f64_row *row, bool scale_is_extreme) {
    if (plan->in_f64) {
        plan->kernels->compute_f64_row(row, scale_is_extreme);
    } else {
        plan->kernels->compute_rescued_row(row);
    }
}

/* Computes one norm row, and moves `stack` past it. The stack's `top` is at this row's group. */
static void compute_row_in_f64(const share *self, const norm_tile *norm, int64_t row, int64_t group,
                               partial_stack *stack) {
    const cpu_plan *plan = self->plan;
    f64_row in = f64_row_of(self, norm, row, group);
    char *partial = (char *)stack->top;
    if (partial) {
        if (stack->rows_in_top == 0) memset(partial, 0, (size_t)stack->group_bytes);
        in.dweight_partial = partial;
        if (plan->in_f64) in.large_dweight_terms = (double *)(partial + stack->group_bytes / 2);
    }
    run_f64_kernel(plan, &in, self->scale_is_extreme);
    scatter_output(self, in.out, norm->out, row);
    scatter_output(self, in.weighted, weighted_of(self), row);

    if (!partial || !count_rows(stack, 1)) return;
    for (int siblings = end_block(stack); siblings > 0; siblings--, partial -= stack->entry_bytes)
        plan->kernels->add_partial(partial - stack->entry_bytes, partial, stack->group_bytes,
                                   working_dtype(plan));
}

/* Takes one row's groups in turn, each with its own copy of the stack's position. */
static void write_group_by_group(share *self, const norm_tile *norm, int64_t row) {
    const partial_stack before_row = self->stack;
    /* The first group comes last, so that its copy is the one that is kept. */
    for (int64_t group = norm->groups - 1; group >= 0; group--) {
        self->stack = before_row;
        self->stack.top += (uintptr_t)(group * before_row.group_bytes);
        if (self->plan->in_f64 || self->is_rescued[row * norm->groups + group]) {
            compute_row_in_f64(self, norm, row, group, &self->stack);
        } else {
            write_part(self, norm, (range){row, row + 1}, (range){group, group + 1}, &self->stack);
        }
    }
}

void compute_in_f64(share *self, const tile *computed) {
    for (int64_t row = 0; row < computed->norm.rows; row++)
        write_group_by_group(self, &computed->norm, row);
}

void write_x_hat_in_f64(const share *self, norm_tile norm, lines x_hat) {
    norm.out = x_hat;
    norm.early_rounding = RMS_DTYPE_NONE;
    norm.streams = false;
    for (int64_t n = 0; n < norm.rows * norm.groups; n++) {
        if (!self->plan->in_f64 && !self->is_rescued[n]) continue;
        f64_row in = f64_row_of(self, &norm, n / norm.groups, n % norm.groups);
        in.weight = (line){0};
        in.weight_offset = 0;
        run_f64_kernel(self->plan, &in, false);
        scatter_output(self, in.out, x_hat, n / norm.groups);
    }
}

/* --- Rescued rows --- */

void finish_sums(share *self, const norm_tile *norm) {
    const cpu_plan *plan = self->plan;
    self->has_rescued_rows = false;
    const int64_t count = norm->rows * norm->groups;
    bool *is_suspect = self->is_rescued;
    if (plan->kernels->compute_rstd(norm, count, plan->call->statistic, plan->call->eps,
                                    is_suspect))
        return;
    for (int64_t n = 0; n < count; n++) {
        if (!is_suspect[n]) continue;
        const f64_row in = f64_row_of(self, norm, n / norm->groups, n % norm->groups);
        const float products = norm->dy.dtype ? self->values.products[n] : 0;
        self->is_rescued[n] = plan->kernels->needs_rescue(&in, self->values.squares[n], products);
        self->has_rescued_rows |= self->is_rescued[n];
    }
}

static bool has_rescued_group(const share *self, const norm_tile *norm, int64_t row) {
    return memchr(self->is_rescued + row * norm->groups, true, (size_t)norm->groups) != NULL;
}

void write_with_rescues(share *self, const tile *written) {
    const norm_tile *norm = &written->norm;
    for (int64_t row = 0; row < norm->rows;) {
        int64_t end = row;
        while (end < norm->rows && !has_rescued_group(self, norm, end)) end++;
        if (end > row)
            write_part(self, norm, (range){row, end}, (range){0, norm->groups}, &self->stack);
        if (end < norm->rows) write_group_by_group(self, norm, end);
        row = end + 1;
    }
}
