/* Every check that a backend is spared. */
#include <float.h>
#include <math.h>

#include "overlap.h"
#include "request.h"

rms_status check_eps_and_offset(double eps, double weight_offset) {
    if (!(eps >= 0 && eps <= DBL_MAX))
        return FAIL(RMS_ERROR_ARGUMENT, "eps is %g, but must be finite and not negative", eps);
    if (!(fabs(weight_offset) <= FLT_MAX))
        return FAIL(RMS_ERROR_ARGUMENT, "the weight offset is %g, but must be finite in f32",
                    weight_offset);
    return RMS_OK;
}

static rms_status split_rows(request *work) {
    const rms_shape *shape = &work->operands[0].tensor->layout.shape;
    if (work->normalized_rank == 0) {
        const int32_t rank = work->call.weight ? work->operands[1].tensor->layout.shape.rank : 1;
        if (rank > shape->rank && shape->rank > 0)
            return FAIL(RMS_ERROR_ARGUMENT, "weight has shape %s, with more dimensions than x %s",
                        SHAPE_TEXT(work->operands[1].tensor->layout.shape), SHAPE_TEXT(*shape));
        work->normalized_rank = rank > 0 ? rank : 1;
    }
    if (work->normalized_rank < 1 || work->normalized_rank > shape->rank)
        return FAIL(RMS_ERROR_ARGUMENT, "cannot normalize the last %d dimensions of x of shape %s",
                    work->normalized_rank, SHAPE_TEXT(*shape));
    int64_t rows = 1, width = 1;
    for (int32_t axis = 0; axis < shape->rank - work->normalized_rank; axis++)
        rows *= shape->dims[axis];
    for (int32_t axis = shape->rank - work->normalized_rank; axis < shape->rank; axis++)
        width *= shape->dims[axis];
    if (width == 0)
        return FAIL(RMS_ERROR_ARGUMENT, "x of shape %s has rows of zero width", SHAPE_TEXT(*shape));
    work->call.rows = rows;
    work->call.width = width;
    return RMS_OK;
}

static rms_status check_operand(const request *work, const operand *checked) {
    const rms_tensor *x = work->operands[0].tensor, *tensor = checked->tensor;
    const rms_shape *shape = &tensor->layout.shape, *full = &x->layout.shape;
    if (!tensor->storage) return tensor_check_has_values(tensor, checked->name);
    if (tensor->device != x->device)
        return FAIL(RMS_ERROR_ARGUMENT, "%s is on %s, but x is on %s: move one with rms_tensor_to",
                    checked->name, tensor->device->name, x->device->name);
    if (!(checked->kind & OPERAND_ONE_ROW)) {
        if (tensor == x || shape_equal(shape, full)) return RMS_OK;
        return FAIL(RMS_ERROR_ARGUMENT, "%s has shape %s, but x has %s", checked->name,
                    SHAPE_TEXT(*shape), SHAPE_TEXT(*full));
    }
    const int64_t *row_dims = full->dims + full->rank - work->normalized_rank;
    if (shape->rank == 1 && shape->dims[0] == work->call.width) return RMS_OK;
    if (shape->rank == work->normalized_rank && dims_equal(shape->dims, row_dims, shape->rank))
        return RMS_OK;
    rms_shape row = {.rank = work->normalized_rank};
    memcpy(row.dims, row_dims, (size_t)row.rank * sizeof *row_dims);
    return FAIL(RMS_ERROR_ARGUMENT, "%s has shape %s, but the rows of x %s have %s", checked->name,
                SHAPE_TEXT(*shape), SHAPE_TEXT(*full), SHAPE_TEXT(row));
}

static rms_status check_overlap(const request *work, const operand *output) {
    const bool opaque = output->tensor->device->backend.opaque_handles;
    const layout *written = &output->tensor->layout;
    if (!layout_is_packed(written) && layout_overlaps_itself(written))
        return FAIL(RMS_ERROR_ARGUMENT, "%s overlaps itself: its strides repeat an element",
                    output->name);
    /* Outputs come last, so this meets every pair that has one. */
    for (const operand *other = work->operands; other < output; other++) {
        const layout *elements = &other->tensor->layout;
        if (!spans_meet(written, elements, opaque)) continue;
        const bool may_coincide = output->kind == OPERAND_OUTPUT && other->kind == OPERAND_INPUT;
        if (may_coincide && layouts_coincide(written, elements, opaque)) continue;
        if (layouts_overlap(written, elements, opaque))
            return FAIL(RMS_ERROR_ARGUMENT, "%s overlaps %s%s", output->name, other->name,
                        may_coincide ? " without being exactly the same elements" : "");
    }
    return RMS_OK;
}

/* A backend always gets dweight in f32 or f64; dispatch converts it if the caller's differs. */
static uint64_t settle_dtypes(request *work) {
    const rms_call *call = &work->call;
    uint64_t dtypes = 0;
    for (operand *each = work->operands; each < work->operands + work->count; each++) {
        const rms_dtype dtype = each->tensor->layout.dtype;
        if (&each->passed == call->dweight && dtype != RMS_F64) {
            each->passed.dtype = dtypes & RMS_FEATURE_F64 ? RMS_F64 : RMS_F32;
        } else {
            each->passed.dtype = dtype;
            dtypes |= dtype_feature(dtype);
        }
    }
    return dtypes & (dtypes - 1) ? dtypes | RMS_FEATURE_MIXED_DTYPES : dtypes;
}

rms_status request_validate(request *work) {
    rms_call *call = &work->call;
    TRY(check_eps_and_offset(call->eps, call->weight_offset));
    if (call->weight_offset != 0 && !call->weight)
        return FAIL(RMS_ERROR_ARGUMENT, "the weight offset is %g, but there is no weight",
                    call->weight_offset);
    TRY(split_rows(work));
    for (const operand *each = work->operands; each < work->operands + work->count; each++) {
        TRY(check_operand(work, each));
        if (each->kind & OPERAND_OUTPUT) TRY(check_overlap(work, each));
    }

    uint64_t features = settle_dtypes(work);
    if (call->early_rounding) features |= RMS_FEATURE_EARLY_ROUNDING;
    if (call->weight_offset != 0) {
        /* Rounded here, so that every backend adds the same number. */
        if (!(features & RMS_FEATURE_F64))
            call->weight_offset = rms_round(call->weight_offset, RMS_F32);
        features |= RMS_FEATURE_WEIGHT_OFFSET;
    }
    if (call->residual || call->dsum) features |= RMS_FEATURE_RESIDUAL;
    return device_require(work->operands[0].tensor->device, features);
}
