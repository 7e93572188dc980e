#include "core/call/shape.h"

#include <inttypes.h>

#include "common/status.h"
#include "core/call/options.h"
#include "core/call/unrolled.h"
#include "core/tensor/tensor.h"

static const rms_shape *shape_of(const norm_call *call, rms_role role) {
    return &call->tensors[role]->layout.shape;
}

/* This takes one of x's real axes. */
static bool is_row_axis(const call_shape *shape, int32_t axis) {
    return (uint32_t)(axis - shape->first_row_axis) < (uint32_t)shape->normalized_rank;
}

/* --- The rows of x --- */

rms_status refuse_axis(const rms_shape *x, double axis) {
    return FAIL(RMS_ERROR_ARGUMENT, "x of shape %s has no axis %.15g to normalize from",
                SHAPE_TEXT(*x), axis);
}

/* By default, a row has as many dimensions as the weight, or else the bias, or else one. */
static rms_status find_trailing_axes(const norm_call *call, call_shape *shape) {
    const rms_shape *x = shape_of(call, RMS_X);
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
    const rms_shape *x = shape_of(call, RMS_X);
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
    const rms_shape *x = shape_of(call, RMS_X);
    TRY(call->options.channel_axis ? find_channel_axis(call, shape)
                                   : find_trailing_axes(call, shape));
    shape->outer_rank = x->rank - shape->normalized_rank;
    int64_t rows = 1, width = 1;
    for (int32_t axis = 0; axis < x->rank; axis++) {
        if (is_row_axis(shape, axis)) {
            width *= x->dims[axis];
        } else {
            rows *= x->dims[axis];
        }
    }
    shape->rows = rows;
    shape->width = width;
    if (width == 0)
        return FAIL(RMS_ERROR_ARGUMENT, "x of shape %s has rows of zero width", SHAPE_TEXT(*x));
    return call->options.groups ? check_groups(call->options.groups, width) : RMS_OK;
}

/* --- The weight, the bias and their gradients --- */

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
        const bool is_leading = axis < shape->outer_rank;
        if (is_leading && size == 1) continue;
        if (size != x->dims[real]) return false;
        if (is_leading) *modulated |= 1U << axis;
    }
    return true;
}

/* Whether a weight of this shape would suit x if a row were just this one axis. */
static bool suits_axis(const rms_shape *given, const rms_shape *x, int32_t axis) {
    if (given->rank == 1) return given->dims[0] == x->dims[axis];
    const call_shape shape = {
        .outer_rank = x->rank - 1, .normalized_rank = 1, .first_row_axis = axis};
    axis_set modulated;
    return find_modulated_axes(given, x, &shape, &modulated);
}

/* A weight of [B, 1, C] or of [C, 1, 1] is taken for a row's shape unless the call says otherwise.
 * So this tries the options that the caller may have left out. */
static const char *advice_for_shape(const norm_call *call, const rms_shape *given) {
    const rms_shape *x = shape_of(call, RMS_X);
    const int32_t rank = call->options.normalized_rank;
    if (rank == 0 && given->rank > 1 && suits_axis(given, x, x->rank - 1))
        return "; to normalize the last dimension alone, give an axis of -1 (in C, a "
               "normalized_rank of 1)";
    /* An axis of 1 is easily mistaken for a channel axis of 1. */
    if ((rank == 0 || rank == x->rank - 1) && x->rank > 2 && suits_axis(given, x, 1))
        return "; to normalize over dimension 1, give a channel axis of 1";
    return "";
}

/* The shape that the weight has in most calls, as NumPy would line it up with x's. */
static rms_shape shape_of_one_row(const rms_shape *x, const call_shape *shape) {
    rms_shape row = {0};
    for (int32_t axis = shape->first_row_axis; axis < x->rank; axis++)
        row.dims[row.rank++] = is_row_axis(shape, axis) ? x->dims[axis] : 1;
    return row;
}

static rms_status refuse_shape(const norm_call *call, rms_role role, const call_shape *shape) {
    const rms_shape *x = shape_of(call, RMS_X), *given = shape_of(call, role);
    const rms_shape row = shape_of_one_row(x, shape);
    rms_shape by_sample = *x;
    for (int32_t axis = 1; axis < x->rank; axis++)
        if (!is_row_axis(shape, axis)) by_sample.dims[axis] = 1;
    if (call->options.channel_axis)
        return FAIL(RMS_ERROR_ARGUMENT,
                    "%s has shape %s, but x %s has %" PRId64 " channels: give [%" PRId64
                    "], or a shape that broadcasts to x's, such as %s or %s",
                    role_name(role), SHAPE_TEXT(*given), SHAPE_TEXT(*x), shape->width, shape->width,
                    SHAPE_TEXT(row), SHAPE_TEXT(by_sample));
    const char *advice = advice_for_shape(call, given);
    if (!*advice && given->rank > row.rank && shape->outer_rank > 0)
        return FAIL(RMS_ERROR_ARGUMENT,
                    "%s has shape %s, but the rows of x %s have %s; shapes line up at their ends, "
                    "so a row for each sample has the shape %s",
                    role_name(role), SHAPE_TEXT(*given), SHAPE_TEXT(*x), SHAPE_TEXT(row),
                    SHAPE_TEXT(by_sample));
    return FAIL(RMS_ERROR_ARGUMENT, "%s has shape %s, but the rows of x %s have %s%s",
                role_name(role), SHAPE_TEXT(*given), SHAPE_TEXT(*x), SHAPE_TEXT(row), advice);
}

/* Takes the axes along which an operand changes out of those that it is broadcast over. */
static rms_status add_modulated_axes(const norm_call *call, rms_role role, call_shape *shape) {
    axis_set modulated;
    if (!find_modulated_axes(shape_of(call, role), shape_of(call, RMS_X), shape, &modulated))
        return refuse_shape(call, role, shape);
    shape->broadcast_axes[role] &= ~modulated;
    shape->modulated_axes |= modulated;
    return RMS_OK;
}

/* A gradient has a row for each row of its operand. */
static rms_status check_rows_of_gradients(const norm_call *call, const call_shape *shape) {
    EACH_OUTPUT (r) {
        const rms_role input = rms_roles[r].like;
        if (!is_reduced(r) || !call->tensors[r] || !call->tensors[input]) continue;
        if (shape->broadcast_axes[r] != shape->broadcast_axes[input])
            return FAIL(RMS_ERROR_ARGUMENT, "%s has shape %s, but %s has %s", role_name(r),
                        SHAPE_TEXT(*shape_of(call, r)), role_name(input),
                        SHAPE_TEXT(*shape_of(call, input)));
    }
    return RMS_OK;
}

/* --- All operands --- */

rms_status find_shape(const norm_call *call, call_shape *shape) {
    const rms_shape *x = shape_of(call, RMS_X);
    TRY(split_into_rows(call, shape));
    const axis_set leading_axes = (1U << shape->outer_rank) - 1;
    UNROLLED EACH_ROLE (r) shape->broadcast_axes[r] = is_broadcast(r) ? leading_axes : 0;
    shape->modulated_axes = 0;
    UNROLLED EACH_ROLE (r) {
        if (r == RMS_X || !call->tensors[r]) continue;
        const rms_shape *given = shape_of(call, r);
        if (is_broadcast(r)) {
            const bool is_flat = given->rank == 1 && given->dims[0] == shape->width;
            if (!is_flat) TRY(add_modulated_axes(call, r, shape));
        } else if (!shape_equal(given, x)) {
            return FAIL(RMS_ERROR_ARGUMENT, "%s has shape %s, but x has %s", role_name(r),
                        SHAPE_TEXT(*given), SHAPE_TEXT(*x));
        }
    }
    return shape->modulated_axes ? check_rows_of_gradients(call, shape) : RMS_OK;
}
