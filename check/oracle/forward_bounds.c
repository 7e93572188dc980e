#include "check/oracle/forward_bounds.h"

#include "check/compare/precision.h"

/* The sum may be rounded to its dtype directly, or through f32. */
void bound_sum(const bounded_call *call) {
    expected_output *sum = &call->expected->of[RMS_SUM];
    const rms_dtype computed_in = has_only_f64(&call->spec) ? RMS_F64 : RMS_F32;
    /* Each of x, the residual and the sum may be flushed to zero. */
    const double flushed = 3 * flush_error(&call->model);
    const int64_t elements = shape_of(&call->spec, RMS_SUM).elements;
    for (int64_t index = 0; index < elements; index++) {
        const double exact = input_at(call, RMS_X, index) + input_at(call, RMS_RESIDUAL, index);
        const double rounded = rms_round(exact, computed_in);
        sum->exact[index] = exact;
        sum->low[index] = fmin(exact, rounded) - flushed;
        sum->high[index] = fmax(exact, rounded) + flushed;
    }
}

/* --- y, where the weight is the only step after x_hat --- */

static void bound_y_relative_to_itself(const bounded_call *call, const row_group *group) {
    const error_model *model = &call->model;
    expected_output *y = &call->expected->of[RMS_Y];
    for (int64_t index = group->start; index < group->end; index++) {
        const double worst = product_error(model) * fabs(y->exact[index]);
        const double typical = model->max_y_ulp * ulp_at(y->exact[index], RMS_F32);
        const double underflow = model->underflow * (1 + fabs(scale_at(call, group, index)));
        allow_error(y, index, (typical < worst ? typical : worst) + underflow);
    }
}

/* --- Ranges of values --- */

typedef struct interval {
    double low, high;
} interval;

static interval widened(interval range, double error) {
    return (interval){range.low - error, range.high + error};
}

/* Rounding is monotonic, so the ends of a range give the ends of the rounded one. */
static interval rounded_to(interval range, rms_dtype dtype) {
    return (interval){rms_round(range.low, dtype), rms_round(range.high, dtype)};
}

static interval multiplied(interval range, double factor) {
    const double one = range.low * factor, other = range.high * factor;
    return factor < 0 ? (interval){other, one} : (interval){one, other};
}

static double largest_magnitude(interval range) {
    return -range.low > range.high ? -range.low : range.high;
}

/* --- y, step by step. Each function takes the range before a step, and gives that after it. --- */

static interval after_factor(const error_model *model, interval range, double factor) {
    range = multiplied(range, factor);
    return widened(range, model->roundoff * largest_magnitude(range) + model->underflow);
}

/* Adding the offset and multiplying are two roundings. The weight and the scale may be flushed. */
static interval after_scale(const error_model *model, interval range, double scale) {
    const double flushed = 2 * flush_error(model) * largest_magnitude(range);
    range = multiplied(range, scale);
    return widened(range, 2 * model->roundoff * largest_magnitude(range) +
                              model->underflow * (1 + fabs(scale)) + flushed);
}

/* The bias and the sum may be flushed. */
static interval after_bias(const error_model *model, interval range, double bias) {
    range = (interval){range.low + bias, range.high + bias};
    return widened(range, model->roundoff * largest_magnitude(range) + 2 * flush_error(model));
}

static interval after_gate(const error_model *model, interval range, activation_point gate) {
    const double size = size_of_product(model, largest_magnitude(range), gate.size);
    return widened(multiplied(range, gate.value), ACTIVATION_ROUNDINGS * model->roundoff * size);
}

static interval after_silu(const error_model *model, interval z) {
    const double at_low = activate(model, RMS_GATE_SILU, z.low).value;
    const double at_high = activate(model, RMS_GATE_SILU, z.high).value;
    interval range = {fmin(at_low, at_high), fmax(at_low, at_high)};
    if (z.low < LOWEST_POINT_OF_SILU && z.high > LOWEST_POINT_OF_SILU)
        range.low = activate(model, RMS_GATE_SILU, LOWEST_POINT_OF_SILU).value;
    const double size = largest_magnitude(range) + least_activation(model);
    return widened(range, ACTIVATION_ROUNDINGS * model->roundoff * size);
}

/* In PyTorch, an operation on two bf16 values gives a bf16. So after an early rounding each step
 * rounds in the same way, until one has an operand of another dtype. */
static rms_dtype rounding_after(const case_spec *spec, rms_role operand, rms_dtype so_far) {
    return !has_operand(spec, operand) || dtype_of(spec, operand) == so_far ? so_far
                                                                            : RMS_DTYPE_NONE;
}

/* Follows the range of x_hat through each later step. Close to a tie, an early rounding may go
 * either way, and a bias may cancel the rest. No bound relative to y could express those. */
static void bound_y_step_by_step(const bounded_call *call, const row_group *group) {
    const error_model *model = &group->model;
    const case_spec *spec = &call->spec;
    const rms_dtype early_rounding = spec->options.early_rounding;
    const rms_dtype after_weight = rounding_after(spec, RMS_WEIGHT, early_rounding);
    const rms_dtype activation_rounding = rounding_after(spec, RMS_BIAS, after_weight);
    expected_output *y = &call->expected->of[RMS_Y];
    for (int64_t index = group->start; index < group->end; index++) {
        const double x_hat = call->x_hat[index];
        const double x_hat_bound =
            x_hat_error(model) * size_of_x_hat(call, group, index) + model->underflow;
        interval range = rounded_to(widened((interval){x_hat, x_hat}, x_hat_bound), early_rounding);
        if (spec->options.factor != 0)
            range = rounded_to(after_factor(model, range, call->factor), early_rounding);
        range = after_scale(model, range, scale_at(call, group, index));
        if (has_operand(spec, RMS_BIAS))
            range = after_bias(model, rounded_to(range, after_weight), bias_at(call, group, index));
        if (spec->options.activation)
            range = after_silu(model, rounded_to(range, activation_rounding));
        if (call->gate_is_after)
            range = after_gate(model, rounded_to(range, after_weight), gate_at(call, index));
        y->low[index] = range.low;
        y->high[index] = range.high;
        if (group->is_unbounded) allow_anything(y, index);
    }
}

void bound_y(const bounded_call *call) {
    const int64_t elements = shape_of(&call->spec, RMS_X).elements;
    for (int64_t start = 0; start < elements; start += call->group_width) {
        const row_group group = row_group_at(call, start);
        if (call->x_hat) {
            bound_y_step_by_step(call, &group);
        } else {
            bound_y_relative_to_itself(call, &group);
        }
    }
}
