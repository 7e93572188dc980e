#include "core/call/resolve.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "common/status.h"
#include "core/call/unrolled.h"
#include "core/runtime/dtypes.h"
#include "core/runtime/text.h"
#include "core/tensor/tensor.h"

rms_status check_eps_and_offset(double eps, double weight_offset) {
    if (!(eps >= 0 && eps <= DBL_MAX))
        return FAIL(RMS_ERROR_ARGUMENT, "eps is %g, but must be finite and not negative", eps);
    if (!(fabs(weight_offset) <= FLT_MAX))
        return FAIL(RMS_ERROR_ARGUMENT, "weight_offset is %g, but must be finite in f32",
                    weight_offset);
    return RMS_OK;
}

rms_status check_factor(double factor) {
    if (factor == 0 || (fabs(factor) >= FLT_MIN && fabs(factor) <= FLT_MAX)) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT, "factor is %g, but must be within f32's normal range", factor);
}

/* Within these limits eps² is a normal double, and its square root is exactly eps. */
rms_status check_clamp(rms_statistic statistic, double eps) {
    if (statistic != RMS_STATISTIC_L2_CLAMPED || eps == 0 || (eps >= 1e-150 && eps <= 1e150))
        return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT,
                "eps is %g, but for l2-clamped it must be 0, or between 1e-150 and 1e150", eps);
}

rms_status check_choice(int option, double value) {
    const char *const *choices = rms_options[option].choices;
    for (int i = 0; choices[i]; i++)
        if (value == i) return RMS_OK;
    char known[128] = "";
    for (int i = 0; choices[i]; i++)
        append(known, sizeof known, "%s%d (%s)", i ? " or " : "", i, choices[i]);
    return FAIL(RMS_ERROR_ARGUMENT, "%s %g is unknown: it must be %s", option_name(option), value,
                known);
}

rms_status check_groups(int64_t groups, int64_t width) {
    if (groups < 0)
        return FAIL(RMS_ERROR_ARGUMENT, "groups is %" PRId64 ", but must be a positive integer",
                    groups);
    if (groups == 0 || width % groups == 0) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT,
                "a width of %" PRId64 " cannot be cut into %" PRId64 " equal groups", width,
                groups);
}

/* No model has a gate together with one of these, so no backend is asked to compute that. */
static rms_status check_beside_gate(const norm_call *call) {
    const call_options options = effective_options(call->options);
    const char *name = NULL;
    if (options.exact_sum) name = option_name(RMS_EXACT_SUM);
    if (options.activation) name = option_name(RMS_ACTIVATION);
    if (options.factor != 0) name = option_name(RMS_FACTOR);
    if (call->tensors[RMS_BIAS]) name = role_name(RMS_BIAS);
    if (!name) return RMS_OK;
    return FAIL(RMS_ERROR_UNSUPPORTED,
                "a call cannot have both a gate and %s: leave the gate out, and apply it yourself",
                name);
}

static rms_status check_options(const norm_call *call) {
    TRY(check_eps_and_offset(call->options.eps, call->options.weight_offset));
    UNROLLED EACH_OPTION (o) {
        const rms_option_info *option = &rms_options[o];
        const double value = option_value(&call->options, o);
        if (value == 0) continue;
        if (option->type == RMS_AS_DTYPE) TRY(check_dtype((rms_dtype)value));
        if (option->type == RMS_AS_CHOICE) TRY(check_choice(o, value));
        if (option->type == RMS_AS_FACTOR) TRY(check_factor(value));
        if (o == RMS_STATISTIC) TRY(check_clamp(call->options.statistic, call->options.eps));
        if (option->needs && !call->tensors[option->needs])
            return FAIL(RMS_ERROR_ARGUMENT, "%s is set, but there is no %s", option_name(o),
                        role_name(option->needs));
    }
    return call->tensors[RMS_GATE] ? check_beside_gate(call) : RMS_OK;
}

rms_status refuse_axis(const rms_shape *x, double axis) {
    return FAIL(RMS_ERROR_ARGUMENT, "x of shape %s has no axis %.15g to normalize from",
                SHAPE_TEXT(*x), axis);
}

/* By default, a row has as many dimensions as the weight, or else the bias, or else one. */
static rms_status find_trailing_axes(const norm_call *call, call_shape *shape) {
    const rms_shape *x = &call->tensors[RMS_X]->layout.shape;
    int32_t rank = call->options.normalized_rank;
    if (rank < 0)
        return FAIL(RMS_ERROR_ARGUMENT, "normalized_rank is %d, but cannot be negative", rank);
    if (rank == 0) {
        const rms_role role = call->tensors[RMS_WEIGHT] ? RMS_WEIGHT : RMS_BIAS;
        const rms_tensor *affine = call->tensors[role];
        rank = affine && affine->layout.shape.rank > 1 ? affine->layout.shape.rank : 1;
        if (affine && rank > x->rank && x->rank > 0)
            return FAIL(RMS_ERROR_ARGUMENT, "%s has shape %s, with more dimensions than x %s",
                        role_name(role), SHAPE_TEXT(affine->layout.shape), SHAPE_TEXT(*x));
    }
    if (rank > x->rank) return refuse_axis(x, -rank);
    shape->normalized_rank = rank;
    shape->first_row_axis = x->rank - rank;
    return RMS_OK;
}

static rms_status find_channel_axis(const norm_call *call, call_shape *shape) {
    const rms_shape *x = &call->tensors[RMS_X]->layout.shape;
    const int32_t axis = call->options.channel_axis;
    if (call->options.normalized_rank != 0)
        return FAIL(RMS_ERROR_ARGUMENT,
                    "channel_axis and axis are both given: give channel_axis to normalize over one "
                    "dimension, or axis to normalize over all from that one on");
    if (axis < -x->rank || axis >= x->rank)
        return FAIL(RMS_ERROR_ARGUMENT, "channel_axis is %d, but x of shape %s has no such axis",
                    axis, SHAPE_TEXT(*x));
    shape->normalized_rank = 1;
    shape->first_row_axis = axis < 0 ? x->rank + axis : axis;
    return RMS_OK;
}

static rms_status split_into_rows(const norm_call *call, call_shape *shape) {
    const rms_shape *x = &call->tensors[RMS_X]->layout.shape;
    TRY(call->options.channel_axis ? find_channel_axis(call, shape)
                                   : find_trailing_axes(call, shape));
    shape->outer_rank = x->rank - shape->normalized_rank;
    shape->rows = shape->width = 1;
    int32_t axis = 0;
    for (; axis < shape->first_row_axis; axis++) shape->rows *= x->dims[axis];
    for (; axis < shape->first_row_axis + shape->normalized_rank; axis++)
        shape->width *= x->dims[axis];
    for (; axis < x->rank; axis++) shape->rows *= x->dims[axis];
    if (shape->width == 0)
        return FAIL(RMS_ERROR_ARGUMENT, "x of shape %s has rows of zero width", SHAPE_TEXT(*x));
    return check_groups(call->options.groups, shape->width);
}

/* Lines a shape up with the end of x's, as NumPy does, and finds the leading axes along which it
 * changes. Returns false unless it has whole rows, and 1 or x's size on each other axis. */
static bool find_modulated_axes(const rms_shape *given, const rms_shape *x, const call_shape *shape,
                                axis_set *modulated) {
    const int32_t missing_axes = x->rank - given->rank;
    if (missing_axes < 0 || missing_axes > shape->first_row_axis) return false;
    *modulated = 0;
    for (int32_t axis = 0; axis < x->rank; axis++) {
        const int32_t real = real_axis(shape, axis);
        const int64_t size = real < missing_axes ? 1 : given->dims[real - missing_axes];
        const bool counts_rows = axis < shape->outer_rank;
        if (counts_rows && size == 1) continue;
        if (size != x->dims[real]) return false;
        if (counts_rows) *modulated |= 1U << axis;
    }
    return true;
}

/* A weight of [B, 1, C] or of [C, 1, 1] is taken for a row's shape unless the call says otherwise.
 * So this tries the options that the caller may have left out. */
static const char *advice_for_shape(const norm_call *call, const rms_shape *given) {
    if (call->options.channel_axis || call->options.normalized_rank) return "";
    const rms_shape *x = &call->tensors[RMS_X]->layout.shape;
    call_shape one_axis = {.outer_rank = x->rank - 1, .normalized_rank = 1};
    axis_set modulated;
    one_axis.first_row_axis = x->rank - 1;
    if (given->rank > 1 && find_modulated_axes(given, x, &one_axis, &modulated))
        return "; to normalize the last dimension alone, give an axis of -1";
    one_axis.first_row_axis = 1;
    const bool fits_channels =
        x->rank > 2 && (given->rank == 1 ? given->dims[0] == x->dims[1]
                                         : find_modulated_axes(given, x, &one_axis, &modulated));
    return fits_channels ? "; to normalize over dimension 1, give a channel axis of 1" : "";
}

static rms_status refuse_shape(const norm_call *call, rms_role role, const call_shape *shape) {
    const rms_shape *x = &call->tensors[RMS_X]->layout.shape;
    const rms_shape *given = &call->tensors[role]->layout.shape;
    rms_shape row = {.rank = shape->normalized_rank};
    memcpy(row.dims, x->dims + shape->first_row_axis, (size_t)row.rank * sizeof *row.dims);
    return FAIL(RMS_ERROR_ARGUMENT, "%s has shape %s, but the rows of x %s have %s%s",
                role_name(role), SHAPE_TEXT(*given), SHAPE_TEXT(*x), SHAPE_TEXT(row),
                advice_for_shape(call, given));
}

/* Takes the axes along which an operand changes out of those that it is broadcast over. */
static rms_status resolve_modulation(const norm_call *call, rms_role role, call_shape *shape) {
    axis_set modulated;
    if (!find_modulated_axes(&call->tensors[role]->layout.shape,
                             &call->tensors[RMS_X]->layout.shape, shape, &modulated))
        return refuse_shape(call, role, shape);
    shape->broadcast_axes[role] &= ~modulated;
    shape->modulated_axes |= modulated;
    return RMS_OK;
}

static rms_status check_rows_of_gradients(const norm_call *call, const call_shape *shape) {
    EACH_OUTPUT (r) {
        const rms_role input = rms_roles[r].like;
        if (!is_reduced(r) || !call->tensors[r] || !call->tensors[input]) continue;
        if (shape->broadcast_axes[r] != shape->broadcast_axes[input])
            return FAIL(RMS_ERROR_ARGUMENT, "%s has shape %s, but %s has %s", role_name(r),
                        SHAPE_TEXT(call->tensors[r]->layout.shape), role_name(input),
                        SHAPE_TEXT(call->tensors[input]->layout.shape));
    }
    return RMS_OK;
}

rms_status resolve_shape(const norm_call *call, call_shape *shape) {
    if (!call->tensors[RMS_X]) return FAIL(RMS_ERROR_ARGUMENT, "x is NULL");
    const rms_shape *x = &call->tensors[RMS_X]->layout.shape;
    TRY(check_options(call));
    TRY(split_into_rows(call, shape));
    const axis_set outer_axes = (1U << shape->outer_rank) - 1;
    shape->modulated_axes = 0;
    UNROLLED EACH_ROLE (r) {
        shape->broadcast_axes[r] = is_broadcast(r) ? outer_axes : 0;
        if (r == RMS_X || !call->tensors[r]) continue;
        const rms_shape *given = &call->tensors[r]->layout.shape;
        if (is_broadcast(r)) {
            const bool is_flat = given->rank == 1 && given->dims[0] == shape->width;
            if (!is_flat) TRY(resolve_modulation(call, r, shape));
        } else if (!shape_equal(given, x)) {
            return FAIL(RMS_ERROR_ARGUMENT, "%s has shape %s, but x has %s", role_name(r),
                        SHAPE_TEXT(*given), SHAPE_TEXT(*x));
        }
    }
    return shape->modulated_axes ? check_rows_of_gradients(call, shape) : RMS_OK;
}

/* `dtypes` holds those of the earlier roles. Returns RMS_DTYPE_NONE if the call lacks the input
 * that this output belongs to. */
static rms_dtype default_dtype(rms_role output, const rms_dtype *dtypes) {
    const rms_dtype x = dtypes[RMS_X], of_input = dtypes[rms_roles[output].like];
    if (!of_input) return RMS_DTYPE_NONE;
    if (output == RMS_SUM) return wider_dtype(x, of_input);
    if (is_reduced(output))
        return gradient_dtype(wider_dtype(wider_dtype(x, of_input), dtypes[RMS_DX]));
    return of_input;
}

rms_status rms_call_resolve(norm_call *call, call_shape *shape) {
    TRY(resolve_shape(call, shape));
    EACH_ROLE (r) {
        if (call->dtypes[r]) TRY(check_dtype(call->dtypes[r]));
    }
    call->options = effective_options(call->options);
    fix_axes(shape, &call->options);
    EACH_ROLE (r) {
        const rms_dtype by_default =
            rms_roles[r].is_output ? default_dtype(r, call->dtypes) : RMS_DTYPE_NONE;
        if (call->tensors[r]) {
            call->dtypes[r] = call->tensors[r]->layout.dtype;
        } else if (!by_default || !call->dtypes[r]) {
            call->dtypes[r] = by_default;
        }
    }
    return RMS_OK;
}
