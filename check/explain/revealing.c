/* rms_revealing_inputs, which draws the inputs that explain's advice asks for.
 *
 * Each input starts as standard normal values, and is then given what shows some causes best:
 *
 *   rows of many sizes, from far below eps to well above it     eps, and where it is added
 *   a mean, in some rows                                        LayerNorm's steps
 *   large last columns, in some rows                            a dropped tail
 *   a weight that is far from 1                                 where it is applied, and how often
 *   a bias and a dsum as large as what they are added to        both terms of each sum
 *   a dy with a mean, and with a part along x                   each term of dx
 *
 * No value is so large or so small that a plain engine in f32 arithmetic goes wrong. */
#include "check/explain/revealing.h"

#include <rmsnorm/explain.h>

#include "check/cases/role_tensors.h"
#include "check/compare/hash.h"
#include "check/compare/reader.h"
#include "check/explain/formula/rounding.h"
#include "check/explain/layout.h"
#include "common/status.h"

/* The rows reach this far to each side of the size at which eps is half of the radicand. */
#define SIZE_MARGIN 8
/* dx is rstd times dy, and must not overflow f16 on the smallest rows. */
#define DY_SIZE 0.125

/* The statistic is this many times the mean square. */
static double summed_columns(const call_options *options, int64_t width) {
    if (options->statistic == RMS_STATISTIC_RMS) return 1;
    return (double)width / (double)group_count(options);
}

/* The size of the elements of a row on which this eps counts as much as they do. */
static double size_that_shows(const call_options *options, int64_t width, double eps) {
    const bool is_clamped = options->statistic == RMS_STATISTIC_L2_CLAMPED;
    return (is_clamped ? eps : sqrt(eps)) / sqrt(summed_columns(options, width));
}

/* The rows show the usual eps as well as the stated one, since the engine may have either. */
interval revealing_sizes(const call_options *options, int64_t width, rms_dtype dtype) {
    const double stated = options->eps > 0 ? options->eps : RMS_DEFAULT_EPS;
    const double smallest =
        size_that_shows(options, width, lesser(stated, RMS_DEFAULT_EPS)) / SIZE_MARGIN;
    const double largest = greater(2, size_that_shows(options, width, stated) * SIZE_MARGIN);
    /* Most elements are normal numbers, and so are their squares in f32. */
    const double lowest = greater(4 * smallest_normal(dtype), 1e3 * sqrtf(FLT_MIN));
    const double highest = lesser(largest_finite(dtype) / 64, 1e-4 * sqrtf(FLT_MAX));
    return (interval){greater(smallest, lowest), lesser(largest, highest)};
}

typedef struct input_plan {
    norm_call call; /* Its tensors hold f64. */
    call_shape shape;
    operand_layout layout; /* of x */
    interval sizes;        /* of the rows' elements */
} input_plan;

static double size_of_row(const input_plan *plan, int64_t row) {
    const double position = ((double)row + 0.5) / (double)plan->shape.rows;
    return plan->sizes.high * pow(plan->sizes.low / plan->sizes.high, position);
}

/* The size of x_hat times the factor, on a row that is too large to show eps. */
static double size_of_result(const input_plan *plan) {
    const double factor = plan->call.options.factor;
    return (factor != 0 ? fabs(factor) : 1) /
           sqrt(summed_columns(&plan->call.options, plan->shape.width));
}

static double *values_of(const input_plan *plan, rms_role role) {
    return rms_tensor_data(plan->call.tensors[role]);
}

static void shape_row(const input_plan *plan, int64_t row) {
    enum { ORDINARY_ROW, ROW_WITH_MEAN, ROW_WITH_LARGE_TAIL, ROW_KINDS = 4, TAIL_COLUMNS = 4 };
    const uint64_t kind = mix_bits((uint64_t)row) % ROW_KINDS;
    const double size = size_of_row(plan, row);
    const double eps_size =
        size_that_shows(&plan->call.options, plan->shape.width, plan->call.options.eps);
    const double dx_size = DY_SIZE * size_of_result(plan) / greater(size, eps_size);
    const int64_t width = plan->shape.width;
    double *x_values = values_of(plan, RMS_X), *values[RMS_ROLES] = {0};
    EACH_ROLE (role) {
        if (plan->call.tensors[role]) values[role] = values_of(plan, role);
    }

    for (int64_t column = 0; column < width; column++) {
        const int64_t at = element_index(&plan->layout, row, column);
        double x = x_values[at];
        if (kind == ROW_WITH_MEAN) x += 1;
        if (kind == ROW_WITH_LARGE_TAIL && column >= width - TAIL_COLUMNS) x += copysign(4, x);
        x_values[at] = size * x;
        if (values[RMS_RESIDUAL]) values[RMS_RESIDUAL][at] *= size;
        if (values[RMS_GATE]) values[RMS_GATE][at] *= 2;
        if (values[RMS_DY]) values[RMS_DY][at] = DY_SIZE * (values[RMS_DY][at] + (x + 1) / 2);
        if (values[RMS_DSUM]) values[RMS_DSUM][at] *= dx_size;
    }
}

static void shape_weight_and_bias(const input_plan *plan) {
    const norm_call *call = &plan->call;
    for (int64_t i = 0; i < plan->shape.width; i++) {
        if (call->tensors[RMS_WEIGHT]) {
            double *weight = &values_of(plan, RMS_WEIGHT)[i];
            *weight = 1 - call->options.weight_offset + *weight / 2;
        }
        if (call->tensors[RMS_BIAS]) values_of(plan, RMS_BIAS)[i] *= size_of_result(plan) / 2;
    }
}

static rms_shape shape_of_a_row(rms_shape x, const call_shape *shape) {
    rms_shape row = {.rank = shape->normalized_rank};
    for (int32_t i = 0; i < row.rank; i++) row.dims[i] = x.dims[shape->first_row_axis + i];
    return row;
}

/* Gives the plan its call, with the options that were asked for, and checks it. */
static rms_status draw_normal_inputs(const rms_args *asked, rms_shape x, rms_device *host,
                                     role_tensors *drawn, input_plan *plan) {
    TRY(rms_tensor_randn(host, RMS_F64, x, RMS_X, &drawn->of[RMS_X]));
    rms_args with_x = rms_args_defaults();
    with_x.tensors[RMS_X] = drawn->of[RMS_X];
    memcpy(with_x.options, asked->options, sizeof with_x.options);
    TRY(rms_call_from_args(&with_x, &plan->call));

    /* The other options may need inputs whose shape is not known yet. */
    norm_call only_rows = {.tensors[RMS_X] = drawn->of[RMS_X],
                           .options = {.normalized_rank = plan->call.options.normalized_rank,
                                       .channel_axis = plan->call.options.channel_axis}};
    TRY(rms_call_resolve(&only_rows, &plan->shape));
    TRY(check_row_width(plan->shape.width));

    EACH_ROLE (role) {
        if (rms_roles[role].is_output || !asked->dtypes[role]) continue;
        const rms_shape shape = is_broadcast(role) ? shape_of_a_row(x, &plan->shape) : x;
        if (role != RMS_X) TRY(rms_tensor_randn(host, RMS_F64, shape, role, &drawn->of[role]));
        plan->call.tensors[role] = drawn->of[role];
    }
    return rms_call_resolve(&plan->call, &plan->shape);
}

static rms_status add_inputs(const rms_args *asked, rms_shape x, rms_device *device,
                             rms_dict *inputs) {
    SCOPED(rms_device) *host = NULL;
    SCOPED(role_tensors) drawn = {0};
    input_plan plan;
    TRY(rms_device_open("reference", &host));
    TRY(draw_normal_inputs(asked, x, host, &drawn, &plan));

    plan.layout = layout_of(&plan.call, &plan.shape, RMS_X);
    plan.sizes = revealing_sizes(&plan.call.options, plan.shape.width, asked->dtypes[RMS_X]);
    for (int64_t row = 0; row < plan.shape.rows; row++) shape_row(&plan, row);
    shape_weight_and_bias(&plan);

    EACH_ROLE (role) {
        if (!drawn.of[role]) continue;
        SCOPED(rms_tensor) *input = NULL;
        TRY(rms_tensor_to(drawn.of[role], device, asked->dtypes[role], &input));
        TRY(rms_dict_add(inputs, role_name(role), input));
    }
    return RMS_OK;
}

rms_status rms_revealing_inputs(const rms_args *call, rms_shape x, rms_device *device,
                                rms_dict **inputs) {
    if (!call || !inputs)
        return FAIL(RMS_ERROR_ARGUMENT, "rms_revealing_inputs needs a call and a place for a dict");
    TRY(rms_call_from_args(call, &(norm_call){0})); /* This checks its size. */
    if (!call->dtypes[RMS_X])
        return FAIL(RMS_ERROR_ARGUMENT, "rms_revealing_inputs needs x's dtype, in dtypes[RMS_X]");

    rms_dict *made;
    TRY(rms_dict_new(&made));
    const rms_status status = add_inputs(call, x, device, made);
    if (status == RMS_OK) {
        *inputs = made;
    } else {
        rms_dict_release(made);
    }
    return status;
}
