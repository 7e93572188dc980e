/* From checked tensors to the backend's simple problem: adjacent elements in a row, and at most
 * RMS_OUTER_RANK strides between rows. An operand that is not like that is staged: the backend
 * sees a packed stand-in in the scratch, which is copied from it before or into it after.
 *
 * The scratch holds the stand-ins, then a weight of ones if one is needed, then the backend's own.
 */
#include <inttypes.h>

#include "memory.h"
#include "overlap.h"
#include "request.h"
#include "scratch.h"

typedef rms_status (*slot)(void *state, const rms_call *call, rms_error *error);

typedef struct plan {
    rms_device *device;
    slot run;
    rms_operand ones; /* the call's weight, for a backend with no without_affine slot */
    int64_t ones_at, backend_at, bytes;
} plan;

static int64_t reserve(plan *steps, int64_t bytes) {
    const int64_t at = steps->bytes;
    steps->bytes += (bytes + RMS_SCRATCH_ALIGNMENT - 1) & -(int64_t)RMS_SCRATCH_ALIGNMENT;
    return at;
}

static void stage(plan *steps, operand *staged) {
    if (staged->staged_at >= 0) return;
    staged->staged_at =
        reserve(steps, staged->tensor->layout.count * rms_dtype_size(staged->passed.dtype));
}

/* Merges neighbouring outer axes that every operand steps through as one. Rows keep their order,
 * which dweight's bits depend on. False if too many axes remain. */
static bool merge_outer_axes(request *work) {
    const rms_shape *shape = &work->operands[0].tensor->layout.shape;
    int64_t *outer = work->call.outer;
    int64_t packed_stride = work->call.width;
    int merged = RMS_OUTER_RANK;
    for (int i = 0; i < RMS_OUTER_RANK; i++) outer[i] = 1;

    for (int32_t axis = shape->rank - work->normalized_rank - 1; axis >= 0; axis--) {
        if (shape->dims[axis] == 1) continue;
        int64_t strides[MAX_OPERANDS];
        bool continues = merged < RMS_OUTER_RANK;
        for (int i = 0; i < work->count; i++) {
            const operand *each = &work->operands[i];
            strides[i] = each->kind & OPERAND_ONE_ROW ? 0
                         : each->staged_at >= 0       ? packed_stride
                                                      : each->tensor->layout.strides[axis];
            continues = continues && strides[i] == each->passed.strides[merged] * outer[merged];
        }
        if (!continues) {
            if (merged-- == 0) return false;
            for (int i = 0; i < work->count; i++)
                work->operands[i].passed.strides[merged] = strides[i];
        }
        outer[merged] *= shape->dims[axis];
        packed_stride *= shape->dims[axis];
    }
    return true;
}

static void simplify_layouts(request *work, plan *steps) {
    operand *const end = work->operands + work->count;
    for (operand *each = work->operands; each < end; each++) {
        const layout *elements = &each->tensor->layout;
        each->passed = (rms_operand){elements->buffer, each->passed.dtype, {0}};
        each->staged_at = -1;
        const bool rows_are_runs =
            layout_is_packed(elements) || elements->adjacent_rank >= work->normalized_rank;
        if (!rows_are_runs || each->passed.dtype != elements->dtype) stage(steps, each);
    }
    if (merge_outer_axes(work)) return;
    for (operand *each = work->operands; each < end; each++) {
        if (!layout_is_packed(&each->tensor->layout)) stage(steps, each);
        memset(each->passed.strides, 0, sizeof each->passed.strides);
    }
    merge_outer_axes(work);
}

static rms_status make_plan(request *work, plan *steps) {
    rms_call *call = &work->call;
    const rms_backend *backend = &steps->device->backend;
    simplify_layouts(work, steps);

    const bool forward = call->direction == RMS_FORWARD;
    const slot without_affine =
        forward ? backend->forward_without_affine : backend->backward_without_affine;
    steps->run = forward ? backend->forward : backend->backward;
    if (!call->weight && without_affine) {
        steps->run = without_affine;
    } else if (!call->weight) {
        steps->ones = (rms_operand){.dtype = call->x->dtype};
        steps->ones_at = reserve(steps, call->width * rms_dtype_size(steps->ones.dtype));
        call->weight = &steps->ones;
    }

    if (backend->scratch_size)
        call->scratch_size = backend->scratch_size(steps->device->state, call);
    if (call->scratch_size < 0 || call->scratch_size > MAX_BYTES)
        return FAIL(RMS_ERROR_MEMORY, "%s asks for %" PRId64 " bytes of scratch",
                    steps->device->name, call->scratch_size);
    steps->backend_at = reserve(steps, call->scratch_size);
    return RMS_OK;
}

static rms_status run_backend(const request *work, const plan *steps) {
    rms_error error;
    error.message[0] = '\0';
    return slot_result(steps->device->name, steps->run(steps->device->state, &work->call, &error),
                       &error);
}

static layout stand_in(const operand *staged) {
    return layout_packed(staged->passed.buffer, staged->passed.dtype, staged->tensor->layout.shape);
}

static rms_status run_in_scratch(request *work, plan *steps, rms_buffer base) {
    rms_call *call = &work->call;
    operand *const end = work->operands + work->count;
    for (operand *each = work->operands; each < end; each++) {
        if (each->staged_at < 0) continue;
        each->passed.buffer = (rms_buffer){base.handle, base.offset + each->staged_at};
        const layout packed = stand_in(each);
        if (!(each->kind & OPERAND_OUTPUT) || (&each->passed == call->dweight && call->accumulate))
            TRY(memory_copy(steps->device, &packed, &each->tensor->layout, call->stream));
    }
    if (call->weight == &steps->ones) {
        steps->ones.buffer = (rms_buffer){base.handle, base.offset + steps->ones_at};
        const layout ones =
            layout_packed(steps->ones.buffer, steps->ones.dtype, RMS_SHAPE(call->width));
        TRY(memory_fill(steps->device, &ones, CONSTANT_ONE, call->stream));
    }
    call->scratch = (rms_buffer){base.handle, base.offset + steps->backend_at};
    TRY(run_backend(work, steps));
    for (const operand *each = work->operands; each < end; each++) {
        if (each->staged_at < 0 || !(each->kind & OPERAND_OUTPUT)) continue;
        const layout packed = stand_in(each);
        TRY(memory_copy(steps->device, &each->tensor->layout, &packed, call->stream));
    }
    return RMS_OK;
}

/* What a caller must bring, so that its scratch need not be aligned. */
static int64_t with_slack(int64_t bytes) { return bytes ? bytes + RMS_SCRATCH_ALIGNMENT - 1 : 0; }

static rms_status run_in_callers_scratch(request *work, plan *steps) {
    const bool opaque = steps->device->backend.opaque_handles;
    if (work->scratch_size < with_slack(steps->bytes))
        return FAIL(RMS_ERROR_ARGUMENT,
                    "the scratch has %" PRId64 " bytes, but the call needs %" PRId64,
                    work->scratch_size, with_slack(steps->bytes));
    rms_buffer base = work->scratch;
    base.offset += -buffer_position(base, opaque) & (RMS_SCRATCH_ALIGNMENT - 1);
    const layout used = layout_packed(base, RMS_F16, RMS_SHAPE(steps->bytes / 2));
    for (const operand *each = work->operands; each < work->operands + work->count; each++) {
        if (layouts_overlap(&used, &each->tensor->layout, opaque))
            return FAIL(RMS_ERROR_ARGUMENT, "the scratch overlaps %s", each->name);
    }
    return run_in_scratch(work, steps, base);
}

/* The sum over no rows is zero. */
static rms_status run_empty(const request *work) {
    if (!work->call.dweight || work->call.accumulate) return RMS_OK;
    const rms_tensor *dweight = work->operands[work->count - 1].tensor;
    return memory_fill(dweight->device, &dweight->layout, CONSTANT_ZERO, work->call.stream);
}

rms_status request_dispatch(request *work, int64_t *scratch_size) {
    plan steps = {.device = work->operands[0].tensor->device};
    if (work->call.rows != 0) TRY(make_plan(work, &steps));
    if (scratch_size) {
        *scratch_size = with_slack(steps.bytes);
        return RMS_OK;
    }
    if (work->call.rows == 0) return run_empty(work);
    if (steps.bytes == 0) return run_backend(work, &steps);
    if (work->scratch.handle) return run_in_callers_scratch(work, &steps);

    scratch *borrowed;
    rms_buffer base;
    TRY(scratch_borrow(steps.device, steps.bytes, work->call.stream, &borrowed, &base));
    const rms_status status = run_in_scratch(work, &steps, base);
    scratch_return(borrowed);
    return status;
}
