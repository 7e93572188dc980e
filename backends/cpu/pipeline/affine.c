#include "affine.h"

#include "../float_mode.h"
#include "norm.h"

/* The affine stage on a whole tile, with no step yet. */
static affine_operands copy_of(const share *self, const norm_tile *norm, lines from, lines to) {
    const bool channels_first = self->plan->channels_first;
    return (affine_operands){.lines = channels_first ? norm->width : norm->rows,
                             .groups = norm->groups,
                             .length = channels_first ? norm->rows : norm->width,
                             .channels_first = channels_first,
                             .in_f64 = self->plan->in_f64,
                             .x = from,
                             .out = to};
}

static lines lines_of_parameter(const share *self, const tile *in, const rms_operand *parameter) {
    if (!parameter) return (lines){0};
    lines rows = lines_in_tensor(self, in->first_row, parameter, false);
    if (self->plan->channels_first) rows.stride = (uintptr_t)rms_dtype_size(rows.dtype);
    return rows;
}

/* Has the stage multiply x by the tile's rstd. All of its other operands must be set. */
static void use_rstd(const share *self, const norm_tile *norm, affine_operands *operands) {
    const cpu_plan *plan = self->plan;
    operands->rstd = norm->values.rstd;
    operands->ahead = norm->x_ahead;
    if (!plan->channels_first) return;
    /* A channel is prefetched during the one before, as the processor does not foresee it. */
    operands->ahead = norm->x.stride;
    /* The stage loads whole vectors of rstd, in the order of its lanes, as others do a scale. */
    float *prepared = in_scratch(self, plan->scratch.stage_work);
    plan->kernels->prepare_scale((line){.address = (uintptr_t)norm->values.rstd, .dtype = RMS_F32},
                                 0, (range){0, norm->rows}, affine_is_paired(operands), 0,
                                 prepared);
    operands->rstd = prepared;
}

static lines store_x_hat(const share *self, const norm_tile *norm) {
    const lines x_hat = lines_of_buffer(self, NORM_BUFFER, working_dtype(self->plan));
    if (!self->plan->in_f64) {
        affine_operands ordinary_rows = copy_of(self, norm, norm->x, x_hat);
        use_rstd(self, norm, &ordinary_rows);
        self->plan->kernels->affine(&ordinary_rows);
    }
    write_x_hat_in_f64(self, *norm, x_hat);
    return x_hat;
}

/* All steps from x up to the activation. `norm` is the tile as forward sees it. */
static affine_operands steps_from_x(const share *self, const tile *in, const norm_tile *norm,
                                    lines out) {
    const rms_call *call = self->plan->call;
    affine_operands operands = copy_of(self, norm, norm->x, out);
    operands.weight = lines_of_parameter(self, in, call->weight);
    operands.bias = lines_of_parameter(self, in, call->bias);
    operands.factor = call->factor;
    operands.weight_offset = call->weight_offset;
    operands.early_rounding = call->early_rounding;
    operands.bias_rounding = call->bias_rounding;
    if (self->plan->in_f64 || self->has_rescued_rows) {
        operands.x = store_x_hat(self, norm);
    } else {
        use_rstd(self, norm, &operands);
    }
    return operands;
}

static void run_steps(const cpu_kernels *kernels, const affine_operands *steps) {
    const uintptr_t out = steps->out.address;
    const bool can_run_again =
        out != steps->x.address && out != steps->weight.address && out != steps->bias.address;
    const bool can_flush =
        kernels->flushing_affine && can_run_again && steps->rstd && affine_is_paired(steps);
    if (can_flush && FLUSHES_NOTHING(kernels->flushing_affine(steps))) return;
    kernels->affine(steps);
}

static void skip_lines(affine_operands *operands, int64_t count) {
    operands->x = lines_from(operands->x, count, 0);
    operands->weight = lines_from(operands->weight, count, 0);
    operands->bias = lines_from(operands->bias, count, 0);
    if (operands->rstd && !operands->channels_first) operands->rstd += count * operands->groups;
}

/* Computes z and activates it, a few lines at a time. `uses` has the whole tile's operands, but for
 * the gate, which is z. */
static void activate_tile(const share *self, const tile *in, const norm_tile *norm,
                          activation_operands uses, bool streams) {
    const cpu_plan *plan = self->plan;
    const rms_dtype rounding = plan->call->activation_rounding;
    const int64_t length = plan->channels_first ? norm->rows : norm->groups * norm->width;
    lines z =
        lines_in_scratch(self, plan->scratch.activated, rounding ? rounding : working_dtype(plan));
    z.stride = (uintptr_t)(length * rms_dtype_size(z.dtype));
    /* Lines that follow one another are one long line, which narrow rows gain by. */
    const bool adjoin = !plan->channels_first && lines_adjoin(uses.value, length) &&
                        lines_adjoin(uses.value_times_activation, length) &&
                        lines_adjoin(uses.value_times_slope, length);

    affine_operands steps = steps_from_x(self, in, norm, z);
    if (plan->channels_first) steps.ahead = 0; /* the activation prefetches for it */
    const int64_t all_lines = steps.lines, lines_at_once = max(ACTIVATED_ELEMENTS / length, 1);
    for (int64_t first = 0; first < all_lines; first += lines_at_once) {
        steps.lines = min(lines_at_once, all_lines - first);
        run_steps(plan->kernels, &steps);
        skip_lines(&steps, steps.lines);

        activation_operands part = {
            .gate = z,
            .value = lines_from(uses.value, first, 0),
            .value_times_activation = lines_from(uses.value_times_activation, first, 0),
            .value_times_slope = lines_from(uses.value_times_slope, first, 0),
            .slope_factor = uses.slope_factor,
            .is_silu = true};
        if (plan->channels_first) {
            /* These channels of the next tile's x, and the next channels of x and of dy or y.
             * A y that is streamed must stay out of the cache, so x fills its place. */
            const int64_t next = first + lines_at_once;
            const lines in_tensor = uses.value.dtype ? uses.value : uses.value_times_activation;
            part.upcoming[0] = lines_from(norm->x, first, length);
            part.upcoming[1] = lines_from(norm->x, next, 0);
            part.upcoming[2] = lines_from(streams ? norm->x : in_tensor, next, 0);
        }
        const elementwise shape = {.lines = adjoin ? 1 : steps.lines,
                                   .length = adjoin ? steps.lines * length : length,
                                   .in_f64 = plan->in_f64,
                                   .streams = streams};
        plan->kernels->activate(shape, &part);
    }
}

void write_affine(const share *self, const tile *written) {
    const norm_tile *norm = &written->norm;
    switch (self->plan->call->activation) {
    case RMS_ACTIVATION_NONE: {
        affine_operands operands = steps_from_x(self, written, norm, norm->out);
        operands.streams = norm->streams;
        run_steps(self->plan->kernels, &operands);
        break;
    }
    case RMS_ACTIVATION_SILU:
        activate_tile(self, written, norm,
                      (activation_operands){.value_times_activation = norm->out}, norm->streams);
        break;
    }
}

/* Leaves dy * slope(z) in the norm's dy, times the factor unless that is 0. z needs rstd, so the
 * tile first takes forward's sum. */
static void undo_activation(share *self, const tile *in, lines dy, double factor) {
    norm_tile forward = in->norm;
    forward.dy = forward.dsum = (lines){0};
    if (!self->plan->in_f64) {
        sum_rows(self, self->plan->sum_squares, &forward);
        finish_sums(self, &forward);
    }
    activate_tile(self, in, &forward,
                  (activation_operands){
                      .value = dy, .value_times_slope = in->norm.dy, .slope_factor = factor},
                  false);
}

void undo_affine(share *self, const tile *in) {
    const cpu_plan *plan = self->plan;
    const rms_call *call = plan->call;
    lines dz = lines_of(self, in, call->dy);
    if (call->activation && !call->dbias) {
        undo_activation(self, in, dz, call->factor); /* nothing needs dz without the factor */
        return;
    }
    if (call->activation) {
        undo_activation(self, in, dz, 0);
        dz = in->norm.dy;
    }
    if (call->dbias) {
        norm_tile terms = in->norm;
        terms.dy = dz;
        float *work = plan->channels_first ? in_scratch(self, plan->scratch.stage_work) : NULL;
        plan->kernels->add_to_dbias(&terms, plan->in_f64, work, &self->dbias_stack);
    }
    if (call->factor != 0) {
        affine_operands times_factor = copy_of(self, &in->norm, dz, in->norm.dy);
        times_factor.factor = call->factor;
        if (!call->activation)
            times_factor.ahead = plan->channels_first ? dz.stride : PREFETCH_BYTES;
        plan->kernels->affine(&times_factor);
    }
}
