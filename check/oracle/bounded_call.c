#include "check/oracle/bounded_call.h"

#include "check/oracle/exact.h"
#include "common/private_api.h"
#include "common/status.h"

/* The bounds cover the errors of a gate's activation and slope by counting this many more roundings
 * in the depth of the row's sum. */
enum { GATE_DEPTH = 32 };

/* The bounds are linear in the divisor's error, and have room for the higher orders up to this. */
#define MAX_DIVISOR_ERROR 0.25

bounded_call call_to_bound(const case_spec *spec, const host_arrays *inputs, uint32_t promises,
                           expectation *expected) {
    bounded_call call = {.spec = plain_case(*spec),
                         .inputs = *inputs,
                         .group_width = spec->width / group_count(&spec->options),
                         .expected = expected};
    call.model = error_model_for(spec, call.group_width, promises);
    if (has_operand(spec, RMS_GATE)) {
        call.gate_is_before = spec->options.gate_order == RMS_GATE_BEFORE;
        call.gate_is_after = !call.gate_is_before;
        call.model.row_depth += GATE_DEPTH;
    }
    /* Rounding these two to f32 is part of the formula, and so is no error. */
    call_options *options = &call.spec.options;
    if (!has_f64(spec)) {
        options->weight_offset = rms_round(options->weight_offset, RMS_F32);
        options->factor = rms_round(options->factor, RMS_F32);
    }
    call.factor = options->factor != 0 ? options->factor : 1;
    return call;
}

void release_bounded_call(bounded_call *call) {
    rms_free(call->scale);
    rms_free(call->x_hat);
}

/* The case whose y is this one's x_hat. It keeps only what comes before the normalization. */
static case_spec normalization_of(const bounded_call *call) {
    const case_spec *spec = &call->spec;
    case_spec normalization = empty_case(RMS_FORWARD, row_count(spec), spec->width);
    normalization.operands[RMS_X].dtype = dtype_of(spec, RMS_X);
    normalization.operands[RMS_Y].dtype = RMS_F64;
    normalization.options.eps = spec->options.eps;
    normalization.options.groups = spec->options.groups;
    normalization.options.statistic = spec->options.statistic;
    if (!call->gate_is_before) return normalization;
    normalization = with_gate(normalization, RMS_GATE_BEFORE, spec->options.gate_activation);
    return with_dtype(normalization, RMS_GATE, dtype_of(spec, RMS_GATE));
}

/* In a forward with no step but the weight, and no flushing, y's error is relative to y. */
static bool needs_x_hat(const bounded_call *call) {
    const case_spec *spec = &call->spec;
    const call_options *options = &spec->options;
    return spec->direction == RMS_BACKWARD || has_operand(spec, RMS_GATE) ||
           has_operand(spec, RMS_BIAS) || options->early_rounding || options->factor != 0 ||
           options->activation || call->model.flush_margin > 0;
}

static rms_status compute_x_hat(rms_device *reference, bounded_call *call) {
    const size_t elements = (size_t)shape_of(&call->spec, RMS_X).elements;
    call->x_hat = rms_allocate(elements + 1, sizeof *call->x_hat);
    if (!call->x_hat) return RMS_ERROR_MEMORY;
    const case_spec normalization = normalization_of(call);
    return compute_exact(reference, &normalization, &call->inputs,
                         (host_arrays){.of[RMS_Y] = call->x_hat});
}

static rms_status compute_scale(bounded_call *call) {
    const int64_t elements = shape_of(&call->spec, RMS_WEIGHT).elements;
    call->scale = rms_allocate((size_t)elements + 1, sizeof *call->scale);
    if (!call->scale) return RMS_ERROR_MEMORY;
    const double offset =
        has_operand(&call->spec, RMS_WEIGHT) ? call->spec.options.weight_offset : 1;
    for (int64_t i = 0; i < elements; i++) call->scale[i] = input_at(call, RMS_WEIGHT, i) + offset;
    return RMS_OK;
}

rms_status prepare_bounded_call(rms_device *reference, bounded_call *call) {
    if (needs_x_hat(call)) TRY(compute_x_hat(reference, call));
    return compute_scale(call);
}

/* Recovers the group's divisor as x / x_hat, at the largest x_hat. Summing the squares here could
 * leave the range of f64, and so could rstd itself. */
static double divisor_of_group(const bounded_call *call, int64_t start, int64_t end) {
    int64_t largest = start;
    for (int64_t index = start; index < end; index++) {
        if (fabs(call->x_hat[index]) > fabs(call->x_hat[largest])) largest = index;
    }
    if (call->x_hat[largest] == 0) {
        const call_options *options = &call->spec.options;
        return options->statistic == RMS_STATISTIC_L2_CLAMPED ? options->eps : sqrt(options->eps);
    }
    const double activation = call->gate_is_before ? gate_at(call, largest).value : 1;
    return input_at(call, RMS_X, largest) * activation / call->x_hat[largest];
}

/* With a gate before the norm, a backend normalizes x * a after rounding it to f32, and no rescue
 * brings back what that loses. Where the product overflows, nothing is left. Where it underflows,
 * the divisor is off by at most the norm of those errors, which counts here as a deeper sum. */
static void allow_for_range_of_gated_x(const bounded_call *call, row_group *group) {
    const error_model *model = &call->model;
    double squared_error = 0; /* relative to the divisor */
    bool is_finite = true;
    for (int64_t index = group->start; index < group->end; index++) {
        const double x = input_at(call, RMS_X, index), a = gate_at(call, index).value;
        if (!isfinite(x) || !isfinite(a)) {
            is_finite = false;
            /* An infinity gives a NaN if a underflows to zero. */
            if (isinf(x) && fabs(a) < least_activation(model)) group->is_unbounded = true;
        } else if (x != 0) {
            if (may_overflow(model, fabs(x * a))) group->is_unbounded = true;
            const double error = model->roundoff * margin_of_x(call, index) / group->divisor;
            squared_error += error * error;
        }
    }
    if (!is_finite) return;
    const bool is_mean = call->spec.options.statistic == RMS_STATISTIC_RMS;
    const double error = sqrt(squared_error / (is_mean ? (double)call->group_width : 1));
    if (error > MAX_DIVISOR_ERROR) {
        group->is_unbounded = true;
    } else {
        /* rstd is then off by this fraction, which is half of the sum's. */
        group->model.row_depth += 2 * (error / (1 - error)) / model->roundoff;
    }
}

row_group row_group_at(const bounded_call *call, int64_t start) {
    const case_spec *spec = &call->spec;
    const int64_t end = start + call->group_width, row = start / spec->width;
    row_group group = {.start = start,
                       .end = end,
                       .row = row,
                       .to_weight = (matching_row(spec, RMS_WEIGHT, row) - row) * spec->width,
                       .to_bias = (matching_row(spec, RMS_BIAS, row) - row) * spec->width,
                       .divisor = call->x_hat ? divisor_of_group(call, start, end) : NAN,
                       .model = call->model};
    if (call->gate_is_before) allow_for_range_of_gated_x(call, &group);
    return group;
}
