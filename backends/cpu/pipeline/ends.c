#include "ends.h"

#include <string.h>

/* Some columns of a tile, as the elementwise stages see them. */
typedef struct tile_part {
    const share *share;
    const tile *tile;
    int64_t first_column;
    elementwise shape;
    bool lines_adjoin; /* in every operand that is in use so far */
} tile_part;

static tile_part part_of(const share *self, const tile *in, range columns) {
    const norm_tile *norm = &in->norm;
    tile_part made = {
        .share = self, .tile = in, .first_column = columns.start, .lines_adjoin = true};
    made.shape.in_f64 = self->plan->in_f64;
    if (self->plan->channels_first) {
        made.shape.lines = norm->width;
        made.shape.length = norm->rows;
    } else {
        made.shape.lines = norm->rows;
        made.shape.length = (norm->groups - 1) * norm->width + columns.end - columns.start;
    }
    return made;
}

/* Notes that a stage will use an operand, and returns its lines from the part's first column on. */
static lines use_lines(tile_part *in, lines whole) {
    in->lines_adjoin &= lines_adjoin(whole, in->shape.length);
    return lines_from(whole, 0, in->first_column);
}

static lines use_tensor(tile_part *in, const rms_operand *operand) {
    return use_lines(in, lines_of(in->share, in->tile, operand));
}

static lines use_buffer(tile_part *in, tile_buffer buffer) {
    return use_lines(in, lines_of_buffer(in->share, buffer, working_dtype(in->share->plan)));
}

/* This also decides whether to stream the output. */
static lines use_output(tile_part *in, const rms_operand *output) {
    const lines part = use_tensor(in, output);
    in->shape.streams = should_stream(in->share, output, part);
    return part;
}

/* Lines that follow one another in every operand are one long line, which narrow rows gain by. */
static elementwise shape_of(const tile_part *in) {
    elementwise shape = in->shape;
    if (in->lines_adjoin) {
        shape.length *= shape.lines;
        shape.lines = 1;
    }
    return shape;
}

/* The sum is stored before the gate is read. So if it lies over the gate, the gate is first saved
 * in a buffer that forward has no other use for. */
static bool sum_overwrites_gate(const rms_call *call) {
    return call->sum && call->gate &&
           rms_address(call->sum->buffer) == rms_address(call->gate->buffer);
}

static lines use_gate(tile_part *in) {
    const rms_call *call = in->share->plan->call;
    if (!sum_overwrites_gate(call)) return use_tensor(in, call->gate);
    return use_lines(in, lines_of_buffer(in->share, SAVED_GATE_BUFFER, call->gate->dtype));
}

static void save_gate(tile_part in) {
    const lines gate = use_tensor(&in, in.share->plan->call->gate), saved = use_gate(&in);
    const size_t bytes = (size_t)(in.shape.length * rms_dtype_size(gate.dtype));
    for (int64_t n = 0; n < in.shape.lines; n++)
        memcpy((void *)nth_line(saved, n).address, (const void *)nth_line(gate, n).address, bytes);
}

residual_operands residual_of_tile(const share *self, const tile *in) {
    const cpu_plan *plan = self->plan;
    const rms_call *call = plan->call;
    residual_operands operands = {.x = lines_of(self, in, call->x),
                                  .residual = lines_of(self, in, call->residual),
                                  .sum = lines_of(self, in, call->sum),
                                  .ahead = plan->prefetches ? PREFETCH_BYTES : 0};
    operands.streams = plan->copies_sum && should_stream(self, call->sum, operands.sum);
    if (operands.streams || call->exact_sum) operands.sum_copy = lines_of_sum_copy(self);
    return operands;
}

/* Returns where the sum can be read from the cache. */
static lines run_add_residual(tile_part in) {
    const residual_operands whole = residual_of_tile(in.share, in.tile);
    residual_operands part = {.x = use_lines(&in, whole.x),
                              .residual = use_lines(&in, whole.residual),
                              .sum = use_lines(&in, whole.sum),
                              .sum_copy = use_lines(&in, whole.sum_copy),
                              .streams = whole.streams,
                              .ahead = whole.ahead};
    /* Addition commutes, so only one order of a 16-bit and an f32 addend needs a loop. */
    if (part.x.dtype == RMS_F32) {
        const lines x = part.x;
        part.x = part.residual;
        part.residual = x;
    }
    in.share->plan->kernels->add_residual(shape_of(&in), &part);
    return whole.sum_copy.dtype ? whole.sum_copy : whole.sum;
}

/* The kernels know only these two. If a third is added, the compiler points this out. */
static bool is_silu(rms_activation function) {
    switch (function) {
    case RMS_GATE_SILU: return true;
    case RMS_GATE_SIGMOID: break;
    }
    return false;
}

/* Fills the buffers from the gate and from `value`, which is x or dy. */
static void activate_into_buffers(tile_part in, lines value) {
    const cpu_plan *plan = in.share->plan;
    const rms_call *call = plan->call;
    activation_operands operands = {.gate = use_gate(&in),
                                    .value = use_lines(&in, value),
                                    .value_times_activation = use_buffer(&in, NORM_BUFFER),
                                    .is_silu = is_silu(call->gate_activation)};
    if (call->dx && call->gate_order == RMS_GATE_BEFORE)
        operands.activation = use_buffer(&in, ACTIVATION_BUFFER);
    if (call->dgate) operands.value_times_slope = use_buffer(&in, SLOPE_PRODUCT_BUFFER);
    plan->kernels->activate(shape_of(&in), &operands);
}

void run_prologue(const share *self, const tile *in, range columns) {
    const rms_call *call = self->plan->call;
    if (!call->sum && !call->gate) return;
    const tile_part part = part_of(self, in, columns);
    if (sum_overwrites_gate(call)) save_gate(part);
    const lines x = call->sum ? run_add_residual(part) : lines_of(self, in, call->x);
    if (!call->gate) return;
    if (call->gate_order == RMS_GATE_BEFORE) {
        activate_into_buffers(part, x);
    } else if (call->dy) {
        activate_into_buffers(part, lines_of(self, in, call->dy));
    }
}

static void gate_the_output(tile_part in) {
    const cpu_plan *plan = in.share->plan;
    activation_operands operands = {.is_silu = is_silu(plan->call->gate_activation)};
    operands.gate = use_gate(&in);
    operands.value = use_lines(&in, in.tile->norm.out);
    operands.value_times_activation = use_output(&in, plan->call->y);
    plan->kernels->activate(shape_of(&in), &operands);
}

/* output = left * right + addend. */
static void multiply_buffers(tile_part in, tile_buffer left, tile_buffer right,
                             const rms_operand *addend, const rms_operand *output) {
    product_operands operands;
    operands.left = use_buffer(&in, left);
    operands.right = use_buffer(&in, right);
    operands.addend = use_tensor(&in, addend);
    operands.out = use_output(&in, output);
    in.share->plan->kernels->multiply(shape_of(&in), &operands);
}

void finish_gate(const share *self, const tile *in) {
    const rms_call *call = self->plan->call;
    if (!call->gate) return;
    const tile_part part = part_of(self, in, (range){0, in->norm.width});
    const bool is_before = call->gate_order == RMS_GATE_BEFORE;
    if (call->y && !is_before) gate_the_output(part);
    /* dx comes first, since dgate may lie over dsum. */
    if (call->dx && is_before)
        multiply_buffers(part, NORM_BUFFER, ACTIVATION_BUFFER, call->dsum, call->dx);
    if (call->dgate)
        multiply_buffers(part, is_before ? NORM_BUFFER : WEIGHTED_BUFFER, SLOPE_PRODUCT_BUFFER,
                         NULL, call->dgate);
}
