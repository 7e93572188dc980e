/* Backward first undoes the steps that follow x_hat, on dy. That gives these values:
 *
 *   dz         the gradient of the weighted value: dy, times a gate after the weight or times the
 *              slope of the activation
 *   dproduct   dz * factor, which is the gradient of x_hat * scale
 *   g          dproduct * scale, which is the gradient of x_hat
 *
 * From there on it is the plain backward, with dproduct for dy. So each bound is the plain one,
 * plus what the error of dproduct can change. */
#include "check/oracle/backward_bounds.h"

#include "check/oracle/clamp.h"
#include "common/private_api.h"

/* A value that a backend computes, and so has only approximately. */
typedef struct estimate {
    double value, size, error;
} estimate;

/* What the bounds need to know about one element of a group. */
typedef struct element_terms {
    estimate dz, dproduct;
    double size_of_x_hat, size_of_scale;
} element_terms;

/* --- Undoing the steps after x_hat --- */

/* z is the activation's argument. Its error is that of x_hat, the factor, the offset and the
 * weight, and then one more rounding for the bias. */
static estimate z_at(const bounded_call *call, const row_group *group, int64_t index,
                     const element_terms *terms) {
    const error_model *model = &call->model;
    const double value = call->x_hat[index] * call->factor * scale_at(call, group, index) +
                         bias_at(call, group, index);
    const double multiplier = fabs(call->factor) * terms->size_of_scale;
    const double product_bound =
        (product_error(model) + model->roundoff) * terms->size_of_x_hat * multiplier +
        model->underflow * (1 + terms->size_of_scale + multiplier);
    return (estimate){.value = value,
                      .size = fabs(value),
                      .error =
                          product_bound + model->roundoff * fabs(value) + 2 * flush_error(model)};
}

static estimate dz_at(const bounded_call *call, const row_group *group, int64_t index,
                      const element_terms *terms) {
    const error_model *model = &call->model;
    const double dy = input_at(call, RMS_DY, index), size = fabs(dy) + model->flush_margin;
    if (call->gate_is_after) {
        /* The depth of a gated call covers this product's error. */
        const activation_point gate = gate_at(call, index);
        return (estimate){.value = dy * gate.value,
                          .size = size_of_product(model, size, gate.size)};
    }
    if (!call->spec.options.activation) return (estimate){.value = dy, .size = size};

    const estimate z = z_at(call, group, index, terms);
    const activation_point silu = activate(model, RMS_GATE_SILU, z.value);
    const double size_of_dz = size_of_product(model, size, silu.slope_size);
    return (estimate){.value = dy * silu.slope,
                      .size = size_of_dz,
                      .error = ACTIVATION_ROUNDINGS * model->roundoff * size_of_dz +
                               size * change_of_silu_slope(z.value, z.error)};
}

static estimate times_factor(const bounded_call *call, estimate dz) {
    if (call->spec.options.factor == 0) return dz;
    const double magnitude = fabs(call->factor), size = dz.size * magnitude;
    return (estimate){.value = dz.value * call->factor,
                      .size = size,
                      .error = dz.error * magnitude + call->model.roundoff * size +
                               call->model.underflow};
}

/* `terms` gets an entry for each element of the group. */
static void find_terms(const bounded_call *call, const row_group *group, element_terms *terms) {
    for (int64_t index = group->start; index < group->end; index++, terms++) {
        terms->size_of_x_hat = size_of_x_hat(call, group, index);
        terms->size_of_scale = fabs(scale_at(call, group, index)) + call->model.flush_margin;
        terms->dz = dz_at(call, group, index, terms);
        terms->dproduct = times_factor(call, terms->dz);
    }
}

/* --- dx and dgate --- */

/* The part of g that is subtracted is x_hat times this, which docs/reference/numerics.md calls
 * mean_g_xhat. Its size is that page's A, and its error is the part that comes from dproduct and
 * from underflow. Its value is not needed. */
static estimate mean_g_x_hat(const bounded_call *call, const row_group *group,
                             const element_terms *terms) {
    estimate mean = {0};
    if (is_surely_clamped(call, group)) return mean;
    const error_model *model = &call->model;
    const double width = (double)call->group_width;
    const double count = call->spec.options.statistic == RMS_STATISTIC_RMS ? width : 1;
    for (int64_t i = 0; i < call->group_width; i++) {
        const double multiplier = terms[i].size_of_scale * terms[i].size_of_x_hat / count;
        mean.size += terms[i].dproduct.size * multiplier;
        mean.error += terms[i].dproduct.error * multiplier;
    }
    /* Each g may underflow, and the magnitudes of x_hat add up to at most sqrt(width * count). */
    mean.error += model->underflow * sqrt(width / count);
    /* Each product in the sum may be flushed too. */
    if (model->flush_margin > 0) mean.size += model->flush_margin / group->divisor * width / count;
    return mean;
}

/* The gradient of the normalization's input is (g - x_hat * mean_g_xhat) / divisor. It cancels, so
 * its size is that of those two terms. Its value is not needed. */
static estimate dinput_of(const row_group *group, const element_terms *terms, estimate mean) {
    const error_model *model = &group->model;
    const double size =
        (terms->dproduct.size * terms->size_of_scale + terms->size_of_x_hat * mean.size) /
        group->divisor;
    const double inherited =
        terms->dproduct.error * terms->size_of_scale + terms->size_of_x_hat * mean.error;
    return (estimate){.size = size,
                      .error = dx_error(model) * size + model->underflow +
                               (inherited + model->underflow * (1 + mean.size)) / group->divisor};
}

/* Before the norm, dgate is dinput times x and the slope. After the weight, it is x_hat * scale
 * times dy and the slope. */
static double bound_on_dgate(const bounded_call *call, int64_t index, const element_terms *terms,
                             double dinput_bound, double slope_size) {
    const error_model *model = &call->model;
    const double weighted_bound =
        product_error(model) * terms->size_of_x_hat * terms->size_of_scale +
        model->underflow * (1 + terms->size_of_scale);
    const double first_factor_bound = call->gate_is_before ? dinput_bound : weighted_bound;
    const double input = size_of_input(call, call->gate_is_before ? RMS_X : RMS_DY, index);
    return first_factor_bound * size_of_product(model, input, slope_size) + model->underflow;
}

static void bound_dx_and_dgate(const bounded_call *call, const row_group *group,
                               const element_terms *terms) {
    const error_model *model = &group->model;
    const bool has_dgate = has_operand(&call->spec, RMS_DGATE);
    const estimate mean = mean_g_x_hat(call, group, terms);
    for (int64_t index = group->start; index < group->end; index++, terms++) {
        const estimate dinput = dinput_of(group, terms, mean);
        const activation_point gate =
            call->gate_is_before || has_dgate ? gate_at(call, index) : (activation_point){0};
        /* A gate before the norm multiplies dinput, and x times the slope, as f32 values. */
        const bool is_unbounded =
            group->is_unbounded || (call->gate_is_before && may_overflow(model, dinput.size));
        if (has_operand(&call->spec, RMS_DX)) {
            expected_output *dx = &call->expected->of[RMS_DX];
            const double dx_bound =
                call->gate_is_before ? dinput.error * gate.size + model->underflow : dinput.error;
            const double dsum_bound = dx_error(model) * size_of_input(call, RMS_DSUM, index);
            allow_error(dx, index, dx_bound + dsum_bound);
            if (is_unbounded) allow_anything(dx, index);
        }
        if (has_dgate) {
            expected_output *dgate = &call->expected->of[RMS_DGATE];
            allow_error(dgate, index,
                        bound_on_dgate(call, index, terms, dinput.error, gate.slope_size));
            const double x_times_slope = fabs(input_at(call, RMS_X, index)) * gate.slope_size;
            if (is_unbounded || (call->gate_is_before && may_overflow(model, x_times_slope)))
                allow_anything(dgate, index);
        }
    }
}

/* --- dweight and dbias --- */

/* Each row adds dproduct * x_hat to dweight. */
static void add_dweight_terms(const bounded_call *call, const row_group *group,
                              const element_terms *terms) {
    const error_model *model = &group->model;
    const int64_t count = rows_summed_before(&call->spec, RMS_DWEIGHT, group->row) + 1;
    column_sum *columns = call->expected->of[RMS_DWEIGHT].terms;
    for (int64_t index = group->start; index < group->end; index++, terms++) {
        const estimate dproduct = terms->dproduct;
        const double error =
            (product_error(model) * dproduct.size + dproduct.error) * terms->size_of_x_hat +
            model->underflow * (1 + dproduct.size);
        add_term(&columns[index + group->to_weight], dproduct.value * call->x_hat[index],
                 group->is_unbounded ? INFINITY : error, count);
    }
}

/* Each row adds dz to dbias. One rounding is for the accumulation, and one is to spare. */
static void add_dbias_terms(const bounded_call *call, const row_group *group,
                            const element_terms *terms) {
    const int64_t count = rows_summed_before(&call->spec, RMS_DBIAS, group->row) + 1;
    column_sum *columns = call->expected->of[RMS_DBIAS].terms;
    for (int64_t index = group->start; index < group->end; index++, terms++) {
        const double error = terms->dz.error + 2 * call->model.roundoff * terms->dz.size;
        add_term(&columns[index + group->to_bias], terms->dz.value, error, count);
    }
}

/* Bounds any reduced output from the terms that its rows have added. */
static void bound_reduced_output(const bounded_call *call, rms_role role) {
    const error_model *model = &call->model;
    const int64_t rows = rows_in_each_sum(&call->spec, role);
    const double addition_error = reduction_depth(model, rows) * model->roundoff;
    /* The worst case grows so fast with the rows that it would hide real faults. So except in f64,
     * a statistical bound applies where that is tighter. */
    const bool is_statistical = !has_only_f64(&call->spec);
    const int64_t elements = shape_of(&call->spec, role).elements;
    expected_output *output = &call->expected->of[role];
    for (int64_t i = 0; i < elements; i++) {
        const column_sum *terms = &output->terms[i];
        double error = terms->errors + addition_error * terms->magnitudes;
        if (is_statistical) error = fmin(error, likely_error(terms, rows));
        /* The old value of a call that accumulates is one more term. */
        error += (product_error(model) + addition_error) * size_of_input(call, role, i);
        allow_error(output, i, error);
        if (isinf(terms->errors)) allow_anything(output, i);
    }
}

rms_status bound_gradients(const bounded_call *call) {
    const case_spec *spec = &call->spec;
    element_terms *terms = rms_allocate((size_t)call->group_width, sizeof *terms);
    if (!terms) return RMS_ERROR_MEMORY;
    const int64_t elements = shape_of(spec, RMS_X).elements;
    for (int64_t start = 0; start < elements; start += call->group_width) {
        const row_group group = row_group_at(call, start);
        find_terms(call, &group, terms);
        if (has_operand(spec, RMS_DX) || has_operand(spec, RMS_DGATE))
            bound_dx_and_dgate(call, &group, terms);
        if (has_operand(spec, RMS_DWEIGHT)) add_dweight_terms(call, &group, terms);
        if (has_operand(spec, RMS_DBIAS)) add_dbias_terms(call, &group, terms);
    }
    rms_free(terms);
    EACH_CASE_OUTPUT (role, spec) {
        if (is_reduced(role) && ends_sums(spec, role)) bound_reduced_output(call, role);
    }
    return RMS_OK;
}
