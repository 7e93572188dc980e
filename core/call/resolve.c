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

static rms_status check_options(const norm_call *call) {
    TRY(check_eps_and_offset(call->options.eps, call->options.weight_offset));
    UNROLLED EACH_OPTION (o) {
        const rms_option_info *option = &rms_options[o];
        const double value = option_value(&call->options, o);
        if (value == 0) continue;
        if (option->type == RMS_AS_DTYPE) TRY(check_dtype((rms_dtype)value));
        if (option->type == RMS_AS_CHOICE) TRY(check_choice(o, value));
        if (option->needs && !call->tensors[option->needs])
            return FAIL(RMS_ERROR_ARGUMENT, "%s is set, but there is no %s", option_name(o),
                        role_name(option->needs));
    }
    return RMS_OK;
}

rms_status refuse_axis(const rms_shape *x, double axis) {
    return FAIL(RMS_ERROR_ARGUMENT, "x of shape %s has no axis %.15g to normalize from",
                SHAPE_TEXT(*x), axis);
}

/* By default, a row has as many dimensions as the weight, or else one. */
static rms_status find_normalized_rank(const norm_call *call, int32_t *rank) {
    const rms_shape *x = &call->tensors[RMS_X]->layout.shape;
    const rms_tensor *weight = call->tensors[RMS_WEIGHT];
    *rank = call->options.normalized_rank;
    if (*rank < 0)
        return FAIL(RMS_ERROR_ARGUMENT, "normalized_rank is %d, but cannot be negative", *rank);
    if (*rank == 0) {
        *rank = weight && weight->layout.shape.rank > 1 ? weight->layout.shape.rank : 1;
        if (weight && *rank > x->rank && x->rank > 0)
            return FAIL(RMS_ERROR_ARGUMENT, "weight has shape %s, with more dimensions than x %s",
                        SHAPE_TEXT(weight->layout.shape), SHAPE_TEXT(*x));
    }
    return *rank <= x->rank ? RMS_OK : refuse_axis(x, -*rank);
}

static rms_status split_into_rows(const norm_call *call, call_shape *shape) {
    const rms_shape *x = &call->tensors[RMS_X]->layout.shape;
    TRY(find_normalized_rank(call, &shape->normalized_rank));
    shape->outer_rank = x->rank - shape->normalized_rank;
    shape->rows = shape->width = 1;
    for (int32_t axis = 0; axis < shape->outer_rank; axis++) shape->rows *= x->dims[axis];
    for (int32_t axis = shape->outer_rank; axis < x->rank; axis++) shape->width *= x->dims[axis];
    if (shape->width == 0)
        return FAIL(RMS_ERROR_ARGUMENT, "x of shape %s has rows of zero width", SHAPE_TEXT(*x));
    return check_groups(call->options.groups, shape->width);
}

/* A broadcast operand has the shape of one row of x, or is flat with as many elements. */
static rms_status check_shape_of_row(rms_role role, const rms_shape *given, const rms_shape *x,
                                     const call_shape *shape) {
    const int64_t *row_dims = x->dims + shape->outer_rank;
    if (given->rank == 1 && given->dims[0] == shape->width) return RMS_OK;
    if (given->rank == shape->normalized_rank && dims_equal(given->dims, row_dims, given->rank))
        return RMS_OK;
    rms_shape row = {.rank = shape->normalized_rank};
    memcpy(row.dims, row_dims, (size_t)row.rank * sizeof *row.dims);
    return FAIL(RMS_ERROR_ARGUMENT, "%s has shape %s, but the rows of x %s have %s",
                role_name(role), SHAPE_TEXT(*given), SHAPE_TEXT(*x), SHAPE_TEXT(row));
}

rms_status resolve_shape(const norm_call *call, call_shape *shape) {
    if (!call->tensors[RMS_X]) return FAIL(RMS_ERROR_ARGUMENT, "x is NULL");
    const rms_shape *x = &call->tensors[RMS_X]->layout.shape;
    TRY(check_options(call));
    TRY(split_into_rows(call, shape));
    const axis_set outer_axes = (1U << shape->outer_rank) - 1;
    UNROLLED EACH_ROLE (r) {
        shape->broadcast_axes[r] = is_broadcast(r) ? outer_axes : 0;
        if (r == RMS_X || !call->tensors[r]) continue;
        const rms_shape *given = &call->tensors[r]->layout.shape;
        if (is_broadcast(r)) {
            TRY(check_shape_of_row(r, given, x, shape));
        } else if (!shape_equal(given, x)) {
            return FAIL(RMS_ERROR_ARGUMENT, "%s has shape %s, but x has %s", role_name(r),
                        SHAPE_TEXT(*given), SHAPE_TEXT(*x));
        }
    }
    return RMS_OK;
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
    call->options.normalized_rank = shape->normalized_rank;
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
