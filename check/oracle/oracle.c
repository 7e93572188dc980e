/* The words here follow docs/numerics.md:
 *
 *   group      the elements that are normalized together, which is a whole row by default
 *   rms        sqrt(mean square + eps), or 1 / rstd
 *   x_hat      x / rms, where x includes a residual, or a gate that comes before the norm
 *   scale      weight + weight_offset, or 1 without a weight
 *   g          dy * scale, where dy includes a gate that comes after the weight
 *   size       a value's magnitude, plus a margin that covers any underflow on the way to it. An
 *              error bound is a relative error times such sizes.
 *
 * An `index` counts the elements of x in row-major order. */
#include "check/oracle/oracle.h"

#include <math.h>
#include <rmsnorm/scalar.h>

#include "check/compare/bits.h"
#include "check/oracle/error_model.h"
#include "check/oracle/exact.h"
#include "common/private_api.h"
#include "common/status.h"

/* The call that is being bounded. If it has a residual, the stored sum stands in for x here. */
typedef struct problem {
    case_spec spec;
    host_arrays inputs; /* These are borrowed. */
    int64_t group_width;
    bool gate_is_before, gate_is_after; /* Both are false if there is no gate. */
    error_model model;

    double *scale; /* This has a value for each column. */
    double *x_hat; /* This has one for each element, but is NULL if no bound needs it. */
    expectation *expected;
} problem;

static void release_problem(problem *call) {
    rms_free(call->scale);
    rms_free(call->x_hat);
}

/* One group of one row. */
typedef struct group {
    int64_t start, end;  /* These are indices. */
    int64_t row, column; /* The group starts here. */
    double rms;
} group;

/* An operand that the call lacks counts as zeros. */
static double input_at(const problem *call, rms_role role, int64_t index) {
    const void *values = call->inputs.of[role];
    return values ? rms_load(values, dtype_of(&call->spec, role), index) : 0;
}

static double size_of_input(const problem *call, rms_role role, int64_t index) {
    return fabs(input_at(call, role, index)) + call->model.flush_margin;
}

/* --- The gate --- */

/* An activation and its slope are within 7 and 12 roundings. The bounds cover that by counting this
 * many more in the depth of the row's sum. */
enum { GATE_DEPTH = 32 };

/* Multiplying by an activation, with the activation's own error, is within this many roundings. */
enum { GATE_PRODUCT_ROUNDINGS = 16 };

typedef struct gate_factors {
    double activation;
    double size;       /* This is the size of the activation. */
    double slope_size; /* T in docs/numerics.md: the summed sizes of the slope's terms. */
} gate_factors;

/* SiLU multiplies an exponential that may have underflowed by a gate of up to 128 in magnitude. So
 * an activation that is smaller than this has an absolute error, and not a relative one. */
static double least_activation(const error_model *model) {
    return 128 * model->underflow / model->roundoff;
}

/* Without a gate, every factor is 1. */
static gate_factors gate_at(const problem *call, int64_t index) {
    if (!has_operand(&call->spec, RMS_GATE))
        return (gate_factors){.activation = 1, .size = 1, .slope_size = 1};
    const double gate = input_at(call, RMS_GATE, index), decay = exp(-fabs(gate));
    const double sigmoid = (gate < 0 ? decay : 1) / (1 + decay);
    const double sigmoid_slope = decay / (1 + decay) / (1 + decay);
    double activation = NAN, slope_terms = NAN;
    switch (call->spec.options.gate_activation) {
    case RMS_SILU:
        activation = gate * sigmoid;
        slope_terms = sigmoid + fabs(gate) * sigmoid_slope;
        break;
    case RMS_SIGMOID:
        activation = sigmoid;
        slope_terms = sigmoid_slope;
        break;
    }
    const double least = least_activation(&call->model);
    return (gate_factors){.activation = activation,
                          .size = fabs(activation) + least,
                          .slope_size = slope_terms + least};
}

/* The size of a value times an activation or its slope. That product may underflow. */
static double size_of_gated(const error_model *model, double value, double factor_size) {
    return fabs(value) * factor_size + model->underflow / model->roundoff;
}

/* --- What both directions need --- */

/* The case whose y is this one's x_hat. It keeps only what comes before the normalization. */
static case_spec normalization_of(const problem *call) {
    const case_spec *spec = &call->spec;
    case_spec normalization = empty_case(RMS_FORWARD, row_count(spec), spec->width);
    normalization.operands[RMS_X].dtype = dtype_of(spec, RMS_X);
    normalization.operands[RMS_Y].dtype = RMS_F64;
    normalization.options.eps = spec->options.eps;
    normalization.options.groups = spec->options.groups;
    if (!call->gate_is_before) return normalization;
    normalization = with_gate(normalization, RMS_GATE_BEFORE, spec->options.gate_activation);
    return with_dtype(normalization, RMS_GATE, dtype_of(spec, RMS_GATE));
}

/* In a forward with no step that rounds or underflows by itself, y's error is relative to y. */
static bool needs_x_hat(const problem *call) {
    return call->spec.direction == RMS_BACKWARD || has_operand(&call->spec, RMS_GATE) ||
           call->spec.options.early_rounding || call->model.flush_margin > 0;
}

static rms_status compute_x_hat(rms_device *reference, problem *call) {
    const size_t elements = (size_t)shape_of(&call->spec, RMS_X).elements;
    call->x_hat = rms_allocate(elements + 1, sizeof *call->x_hat);
    if (!call->x_hat) return RMS_ERROR_MEMORY;
    const case_spec normalization = normalization_of(call);
    return compute_exact(reference, &normalization, &call->inputs,
                         (host_arrays){.of[RMS_Y] = call->x_hat});
}

static rms_status compute_scale(problem *call) {
    call->scale = rms_allocate((size_t)call->spec.width, sizeof *call->scale);
    if (!call->scale) return RMS_ERROR_MEMORY;
    const bool has_weight = has_operand(&call->spec, RMS_WEIGHT);
    for (int64_t column = 0; column < call->spec.width; column++) {
        call->scale[column] =
            has_weight ? input_at(call, RMS_WEIGHT, column) + call->spec.options.weight_offset : 1;
    }
    return RMS_OK;
}

/* Recovers the group's rms as x / x_hat, at the largest x_hat. Summing the squares here could leave
 * the range of f64, and so could rstd itself. */
static double rms_of_group(const problem *call, int64_t start, int64_t end) {
    int64_t largest = start;
    for (int64_t index = start; index < end; index++) {
        if (fabs(call->x_hat[index]) > fabs(call->x_hat[largest])) largest = index;
    }
    if (call->x_hat[largest] == 0) return sqrt(call->spec.options.eps);
    const double activation = call->gate_is_before ? gate_at(call, largest).activation : 1;
    return input_at(call, RMS_X, largest) * activation / call->x_hat[largest];
}

static group group_at(const problem *call, int64_t start) {
    const int64_t end = start + call->group_width;
    return (group){.start = start,
                   .end = end,
                   .row = start / call->spec.width,
                   .column = start % call->spec.width,
                   .rms = call->x_hat ? rms_of_group(call, start, end) : NAN};
}

static double size_of_x_hat(const problem *call, const group *part, int64_t index) {
    const error_model *model = &call->model;
    /* The margin is added to abs(x). It covers x being flushed to zero, and underflow in a gate. */
    double margin = model->flush_margin;
    if (call->gate_is_before) {
        if (margin > 0) margin *= gate_at(call, index).size;
        margin += size_of_gated(model, input_at(call, RMS_X, index), least_activation(model));
    }
    if (margin == 0) return fabs(call->x_hat[index]);
    /* fmax turns a NaN into 0. */
    return fabs(call->x_hat[index]) + fmax(margin / part->rms, 0);
}

/* --- Forward --- */

/* The sum may be rounded to its dtype directly, or through f32. */
static void bound_sum(const problem *call) {
    expected_output *sum = &call->expected->of[RMS_SUM];
    const rms_dtype computed_in = has_only_f64(&call->spec) ? RMS_F64 : RMS_F32;
    /* Each of x, the residual and the sum may be flushed to zero. */
    const double flushed = 3 * call->model.roundoff * call->model.flush_margin;
    const int64_t elements = shape_of(&call->spec, RMS_SUM).elements;
    for (int64_t index = 0; index < elements; index++) {
        const double exact = input_at(call, RMS_X, index) + input_at(call, RMS_RESIDUAL, index);
        const double rounded = rms_round(exact, computed_in);
        sum->exact[index] = exact;
        sum->low[index] = fmin(exact, rounded) - flushed;
        sum->high[index] = fmax(exact, rounded) + flushed;
    }
}

/* Masking with the bits of infinity keeps only the exponent. */
static double f32_ulp_at(double value) {
    const double power_of_two = double_of_bits(bits_of_double(value) & infinity_bits(RMS_F64));
    return power_of_two * 0x1p-23;
}

static void bound_y_relative_to_itself(const problem *call, const group *part) {
    const error_model *model = &call->model;
    expected_output *y = &call->expected->of[RMS_Y];
    const double *scale = call->scale + part->column;
    for (int64_t index = part->start; index < part->end; index++, scale++) {
        const double worst = product_error(model) * fabs(y->exact[index]);
        /* This is a NaN if max_y_ulp is infinite and y is 0. The comparison below then picks
         * `worst`. */
        const double typical = model->max_y_ulp * f32_ulp_at(y->exact[index]);
        const double underflow = model->underflow * (1 + fabs(*scale));
        allow_error(y, index, (typical < worst ? typical : worst) + underflow);
    }
}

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
    return (interval){fmin(one, other), fmax(one, other)};
}

static double largest_magnitude(interval range) { return fmax(-range.low, range.high); }

/* Follows the range of x_hat through each later step. Close to a tie, an early rounding may go
 * either way, which no error that is relative to y could express. */
static void bound_y_step_by_step(const problem *call, const group *part) {
    const error_model *model = &call->model;
    const rms_dtype early_rounding = call->spec.options.early_rounding;
    /* In PyTorch, the product of two bf16 values is a bf16. So if the weight has the dtype of the
     * early rounding, x_hat * scale is rounded to it too, before a gate multiplies it. */
    const rms_dtype gate_rounding =
        dtype_of(&call->spec, RMS_WEIGHT) == early_rounding ? early_rounding : RMS_DTYPE_NONE;
    expected_output *y = &call->expected->of[RMS_Y];
    const double *scale = call->scale + part->column;
    for (int64_t index = part->start; index < part->end; index++, scale++) {
        const double x_hat = call->x_hat[index];
        const double x_hat_bound =
            x_hat_error(model) * size_of_x_hat(call, part, index) + model->underflow;
        interval range = rounded_to(widened((interval){x_hat, x_hat}, x_hat_bound), early_rounding);

        /* Adding the offset and multiplying are two roundings, and the weight may be flushed. */
        range = multiplied(range, *scale);
        range = widened(range, 2 * model->roundoff * largest_magnitude(range) +
                                   model->underflow * (1 + fabs(*scale)) +
                                   2 * model->roundoff * model->flush_margin * fabs(x_hat));

        if (call->gate_is_after) {
            const gate_factors gate = gate_at(call, index);
            range = rounded_to(range, gate_rounding);
            const double size = size_of_gated(model, largest_magnitude(range), gate.size);
            range = widened(multiplied(range, gate.activation),
                            GATE_PRODUCT_ROUNDINGS * model->roundoff * size);
        }
        y->low[index] = range.low;
        y->high[index] = range.high;
    }
}

/* --- Backward --- */

static double size_of_dy(const problem *call, int64_t index) {
    const double size = size_of_input(call, RMS_DY, index);
    return call->gate_is_after ? size_of_gated(&call->model, size, gate_at(call, index).size)
                               : size;
}

static double size_of_scale(const problem *call, const group *part, int64_t index) {
    return fabs(call->scale[part->column + index - part->start]) + call->model.flush_margin;
}

/* The mean of abs(g * x_hat), which docs/numerics.md calls A. The error of mean(g * x_hat) is
 * relative to it. */
static double mean_size_of_g_x_hat(const problem *call, const group *part) {
    double mean = 0;
    for (int64_t index = part->start; index < part->end; index++) {
        mean += size_of_dy(call, index) * size_of_scale(call, part, index) *
                size_of_x_hat(call, part, index) / (double)call->group_width;
    }
    /* Each product in that sum may be flushed too. */
    if (call->model.flush_margin > 0) mean += call->model.flush_margin / part->rms;
    return mean;
}

/* The gradient of the normalization's input is (g - x_hat * mean(g * x_hat)) / rms. It cancels, so
 * its error is relative to those two terms. dx is that, with a gate before and dsum applied. */
static void bound_dx_and_dgate(const problem *call, const group *part) {
    const error_model *model = &call->model;
    const double mean_g_x_hat = mean_size_of_g_x_hat(call, part);
    for (int64_t index = part->start; index < part->end; index++) {
        const gate_factors gate = gate_at(call, index);
        const double x_hat = size_of_x_hat(call, part, index);
        const double scale = size_of_scale(call, part, index);
        const double g = size_of_dy(call, index) * scale;
        const double gradient_bound = dx_error(model) * ((g + x_hat * mean_g_x_hat) / part->rms) +
                                      model->underflow +
                                      model->underflow * (1 + x_hat + mean_g_x_hat) / part->rms;

        if (has_operand(&call->spec, RMS_DX)) {
            const double dx_bound = call->gate_is_before
                                        ? gradient_bound * gate.size + model->underflow
                                        : gradient_bound;
            const double dsum_bound = dx_error(model) * size_of_input(call, RMS_DSUM, index);
            allow_error(&call->expected->of[RMS_DX], index, dx_bound + dsum_bound);
        }
        if (has_operand(&call->spec, RMS_DGATE)) {
            /* Before the norm, dgate is that gradient times x and the slope. After the weight, it
             * is x_hat * scale times dy and the slope. */
            const double weighted_bound =
                product_error(model) * x_hat * scale + model->underflow * (1 + scale);
            const double first_factor_bound =
                call->gate_is_before ? gradient_bound : weighted_bound;
            const double input = size_of_input(call, call->gate_is_before ? RMS_X : RMS_DY, index);
            const double second_factor = size_of_gated(model, input, gate.slope_size);
            allow_error(&call->expected->of[RMS_DGATE], index,
                        first_factor_bound * second_factor + model->underflow);
        }
    }
}

/* Each row adds dy * x_hat to dweight. */
static void add_dweight_terms(const problem *call, const group *part) {
    const error_model *model = &call->model;
    const int64_t rows_so_far = call->spec.first_row + part->row + 1;
    column_sum *column = call->expected->of[RMS_DWEIGHT].terms + part->column;
    for (int64_t index = part->start; index < part->end; index++, column++) {
        const double activation = call->gate_is_after ? gate_at(call, index).activation : 1;
        const double term = input_at(call, RMS_DY, index) * activation * call->x_hat[index];
        const double dy = size_of_dy(call, index);
        const double error = product_error(model) * dy * size_of_x_hat(call, part, index) +
                             model->underflow * (1 + dy);
        add_term(column, term, error, rows_so_far);
    }
}

/* Bounds any reduced output from the terms that its rows have added. */
static void bound_reduced_output(const problem *call, rms_role role) {
    const error_model *model = &call->model;
    const double addition_error = model->reduction_depth * model->roundoff;
    /* The worst case grows so fast with the rows that it would hide real faults. So except in f64,
     * a statistical bound applies where that is tighter. */
    const bool is_statistical = !has_only_f64(&call->spec);
    const int64_t elements = shape_of(&call->spec, role).elements;
    expected_output *output = &call->expected->of[role];
    for (int64_t i = 0; i < elements; i++) {
        const column_sum *terms = &output->terms[i];
        double error = terms->errors + addition_error * terms->magnitudes;
        if (is_statistical) error = fmin(error, likely_error(terms, whole_row_count(&call->spec)));
        /* The old value of a call that accumulates is one more term. */
        error += (product_error(model) + addition_error) * size_of_input(call, role, i);
        allow_error(output, i, error);
    }
}

/* --- The whole call --- */

static void bound_group(const problem *call, const group *part) {
    const case_spec *spec = &call->spec;
    if (!call->x_hat) {
        bound_y_relative_to_itself(call, part);
        return;
    }
    if (has_operand(spec, RMS_Y)) bound_y_step_by_step(call, part);
    if (has_operand(spec, RMS_DX) || has_operand(spec, RMS_DGATE)) bound_dx_and_dgate(call, part);
    if (has_operand(spec, RMS_DWEIGHT)) add_dweight_terms(call, part);
}

static problem state_problem(const case_spec *spec, const host_arrays *inputs, uint32_t promises) {
    problem call = {.spec = plain_case(*spec),
                    .inputs = *inputs,
                    .group_width = spec->width / group_count(&spec->options)};
    call.model = error_model_for(spec, call.group_width, promises);
    if (has_operand(spec, RMS_GATE)) {
        call.gate_is_before = spec->options.gate_order == RMS_GATE_BEFORE;
        call.gate_is_after = !call.gate_is_before;
        call.model.row_depth += GATE_DEPTH;
        call.model.max_y_ulp = INFINITY;
    }
    /* Rounding the offset to f32 is part of the formula, and so is no error. */
    if (!has_f64(spec))
        call.spec.options.weight_offset = rms_round(spec->options.weight_offset, RMS_F32);
    return call;
}

static void replace_x_with_sum(problem *call, void *stored_sum) {
    call->inputs.of[RMS_X] = stored_sum;
    call->spec = with_dtype(call->spec, RMS_X, dtype_of(&call->spec, RMS_SUM));
    call->spec = without_operand(without_operand(call->spec, RMS_RESIDUAL), RMS_SUM);
}

rms_status expect_results(rms_device *reference, const case_spec *spec, const host_arrays *inputs,
                          const host_arrays *outputs, uint32_t promises, expectation *expected) {
    TRY(prepare_expectation(spec, expected));
    SCOPED(problem) call = state_problem(spec, inputs, promises);
    call.expected = expected;
    if (has_operand(spec, RMS_SUM)) {
        bound_sum(&call);
        replace_x_with_sum(&call, outputs->of[RMS_SUM]);
    }

    host_arrays exact = {0};
    EACH_CASE_OUTPUT (role, &call.spec) exact.of[role] = expected->of[role].exact;
    TRY(compute_exact(reference, &call.spec, &call.inputs, exact));
    if (needs_x_hat(&call)) TRY(compute_x_hat(reference, &call));
    TRY(compute_scale(&call));

    const int64_t elements = shape_of(spec, RMS_X).elements;
    for (int64_t start = 0; start < elements; start += call.group_width) {
        const group part = group_at(&call, start);
        bound_group(&call, &part);
    }
    EACH_CASE_OUTPUT (role, spec) {
        if (is_reduced(role)) bound_reduced_output(&call, role);
    }
    return RMS_OK;
}
