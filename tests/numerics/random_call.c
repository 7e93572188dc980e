#include "random_call.h"

/* Most calls are small. One in 25 is large enough to run on several threads. */
static void draw_shape(random_call *call) {
    const int32_t outer_rank = (int32_t)draw(0, 5);
    const bool is_large = one_in(25);
    const bool has_channel_axis = one_in(4);
    call->row_shape.rank = has_channel_axis ? 1 : (int32_t)draw(1, 3);
    call->shape.rank = outer_rank + call->row_shape.rank;
    if (has_channel_axis) {
        const int32_t axis = (int32_t)draw(0, outer_rank);
        call->channel_axis = axis > 0 && one_in(2) ? axis : axis - call->shape.rank;
    }
    call->width = 1;
    int64_t count = 1;
    for (int32_t axis = 0; axis < call->shape.rank; axis++) {
        int64_t size = draw(1, 3);
        if (axis == outer_rank - 1 && one_in(3)) size = draw(1, 40);
        if (axis == call->shape.rank - 1) {
            const int64_t most_elements = is_large ? 90000 : 1 << draw(4, 11);
            size = draw(1, 1 + most_elements / count);
        }
        call->shape.dims[axis] = size;
        count *= size;
        if (axis < outer_rank) continue;
        call->row_shape.dims[axis - outer_rank] = size;
        call->width *= size;
    }
}

static void draw_roles(rms_direction direction, bool has[RMS_ROLES]) {
    has[RMS_X] = true;
    has[RMS_WEIGHT] = !one_in(4);
    has[RMS_GATE] = one_in(3);
    has[RMS_BIAS] = !has[RMS_GATE] && one_in(2);
    if (direction == RMS_FORWARD) {
        has[RMS_Y] = true;
        has[RMS_RESIDUAL] = has[RMS_SUM] = one_in(3);
        return;
    }
    has[RMS_DY] = true;
    has[RMS_DWEIGHT] = has[RMS_WEIGHT] && !one_in(4);
    has[RMS_DGATE] = has[RMS_GATE] && !one_in(4);
    has[RMS_DBIAS] = has[RMS_BIAS] && !one_in(4);
    has[RMS_DX] = !(has[RMS_DWEIGHT] || has[RMS_DGATE] || has[RMS_DBIAS]) || !one_in(4);
    has[RMS_DSUM] = has[RMS_DX] && one_in(3);
}

static void draw_options(random_call *call, const bool has[RMS_ROLES]) {
    static const double epsilons[] = {1e-6, 1e-5, 0, 1e-40, 2, 1e70};
    call_options *options = &call->options;
    options->eps = epsilons[draw(0, LENGTH(epsilons) - 1)];
    options->normalized_rank = call->row_shape.rank;
    options->accumulate = one_in(2);
    if (has[RMS_WEIGHT] && one_in(3)) options->weight_offset = one_in(2) ? 1 : -0.375;
    if (one_in(3)) options->early_rounding = one_in(2) ? RMS_F16 : RMS_BF16;
    if (has[RMS_GATE]) {
        options->gate_order = one_in(2) ? RMS_GATE_AFTER : RMS_GATE_BEFORE;
        options->gate_activation = one_in(2) ? RMS_GATE_SILU : RMS_GATE_SIGMOID;
    } else {
        if (one_in(3)) options->factor = one_in(2) ? sqrt((double)call->width) : -0.3;
        if (one_in(3)) options->activation = RMS_ACTIVATION_SILU;
        options->exact_sum = has[RMS_RESIDUAL] && one_in(2);
    }
    if (one_in(3)) options->statistic = one_in(2) ? RMS_STATISTIC_L2 : RMS_STATISTIC_L2_CLAMPED;
    if (one_in(3)) {
        options->groups = draw(2, 12);
        while (call->width % options->groups != 0) options->groups--;
    }
}

static void draw_modulation(random_call *call, bool takes_pieces) {
    if (!one_in(3)) return;
    const int64_t all_axes = (1 << leading_rank(call)) - 1;
    call->weight_axes = call->bias_axes = (axis_set)draw(0, all_axes);
    if (one_in(2) && (takes_pieces || !call->options.activation))
        call->bias_axes = (axis_set)draw(0, all_axes);
}

axis_set axes_of(const random_call *call, rms_role role) {
    if (!is_broadcast(role)) return (1U << leading_rank(call)) - 1;
    return role == RMS_WEIGHT || role == RMS_DWEIGHT ? call->weight_axes : call->bias_axes;
}

rms_shape full_rank_shape(const random_call *call, rms_role role) {
    rms_shape shape = call->shape;
    for (int32_t axis = 0; axis < leading_rank(call); axis++)
        if (!has_axis(axes_of(call, role), axis)) shape.dims[axis] = 1;
    return shape;
}

/* A broadcast operand may be flat, or lack some of the leading 1s. */
static rms_shape draw_shape_of(const random_call *call, rms_role role) {
    rms_shape shape = full_rank_shape(call, role);
    if (!is_broadcast(role)) return shape;
    if (!axes_of(call, role) && one_in(3)) return RMS_SHAPE(call->width);
    while (shape.rank > call->row_shape.rank && shape.dims[0] == 1 && !one_in(8))
        memmove(shape.dims, shape.dims + 1, (size_t)--shape.rank * sizeof *shape.dims);
    return shape;
}

/* Scales a row to any magnitude of its dtype. Some rows also become uneven, zero, sparse or, in
 * x, not finite. */
static void make_extreme(double *row, int64_t width, rms_role role, rms_dtype dtype) {
    enum { UNEVEN, ZERO, SPARSE, NOT_FINITE };
    const int lowest = dtype == RMS_F16 ? -24 : -149;
    int highest = dtype == RMS_F16 ? 16 : 128;
    /* dy stays low enough that neither dy · weight nor dweight's sum overflows f32. */
    if (role == RMS_DY && highest > 110) highest = 110;
    const int exponent = (int)draw(lowest, highest), kind = (int)draw(0, 9);
    for (int64_t i = 0; i < width; i++) {
        row[i] = ldexp(row[i] / 8, exponent - (kind == UNEVEN ? (int)draw(0, 60) : 0));
        if (kind == ZERO || (kind == SPARSE && !one_in(8))) row[i] = copysign(0, row[i]);
    }
    if (kind == NOT_FINITE && role == RMS_X) row[draw(0, width - 1)] = one_in(2) ? NAN : -INFINITY;
}

static rms_tensor *draw_tensor(const random_call *call, rms_device *device, rms_role role,
                               rms_dtype dtype) {
    const rms_shape shape = draw_shape_of(call, role);
    const rms_tensor *normal = randn(device, RMS_F64, shape, (uint64_t)draw(0, 1 << 30));
    double *values = values_of(normal);
    if (call->has_extreme_rows && !is_broadcast(role) && !rms_roles[role].is_output &&
        role != RMS_GATE) {
        for (int64_t start = 0; start < rms_tensor_count(normal); start += call->width)
            if (one_in(2)) make_extreme(values + start, call->width, role, dtype);
    }
    return tensor_of(device, dtype, shape, values);
}

/* Lets some outputs lie over an input of their shape and dtype, but never two over the same one. */
static void draw_overwrites(random_call *call) {
    bool is_taken[RMS_ROLES] = {false};
    EACH_OUTPUT (output) {
        if (!call->packed[output] || is_broadcast(output)) continue;
        EACH_ROLE (input) {
            const bool fits =
                call->packed[input] && !rms_roles[input].is_output && !is_broadcast(input) &&
                !is_taken[input] &&
                rms_tensor_dtype(call->packed[input]) == rms_tensor_dtype(call->packed[output]);
            if (!fits || !one_in(3)) continue;
            call->overwrites[output] = input;
            is_taken[input] = true;
            break;
        }
    }
}

/* f64 has no specified bits, so it is left out. */
static rms_dtype draw_dtype(void) { return (rms_dtype[]){RMS_F32, RMS_F16, RMS_BF16}[draw(0, 2)]; }

random_call draw_call(rms_device *device, bool takes_pieces) {
    random_call call = {.direction = one_in(2) ? RMS_FORWARD : RMS_BACKWARD};
    bool has[RMS_ROLES] = {false};
    draw_shape(&call);
    draw_roles(call.direction, has);
    draw_options(&call, has);
    draw_modulation(&call, takes_pieces);

    const rms_dtype common_dtype = draw_dtype();
    const bool has_mixed_dtypes = one_in(3);
    call.has_extreme_rows = one_in(2);
    EACH_ROLE (r) {
        const rms_dtype dtype = has_mixed_dtypes || is_reduced(r) ? draw_dtype() : common_dtype;
        if (has[r]) call.packed[r] = draw_tensor(&call, device, r, dtype);
    }
    draw_overwrites(&call);
    return call;
}
