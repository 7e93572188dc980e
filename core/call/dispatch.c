/* Runs a call: lowers it, plans it, finds the scratch that the plan needs, and calls the backend.
 * Every check of the arguments comes before the first write, so a call that the core refuses
 * changes nothing. */
#include <inttypes.h>

#include "common/status.h"
#include "core/call/packing.h"
#include "core/call/passes.h"
#include "core/call/plan.h"
#include "core/device/memory.h"
#include "core/device/scratch.h"
#include "core/tensor/overlap.h"

/* A larger scratch is freed after the call where that is possible: see is_worth_caching. */
#define MOST_CACHED_BYTES (INT64_C(64) << 20)

static rms_status call_slot(const rms_device *device, const call_plan *plan, const rms_call *call) {
    rms_error error;
    error.message[0] = '\0'; /* an initializer would clear all 512 bytes */
    return slot_result(device->name, plan->slot(device->state, call, &error), &error);
}

static rms_status call_backend(const lowered_call *lowered, const call_plan *plan) {
    if (plan->calls_per_piece == 1) return call_slot(lowered->device, plan, &lowered->for_backend);
    for (int64_t group = 0; group < plan->calls_per_piece; group++) {
        group_call part;
        plan_group(lowered, plan, group, &part);
        TRY(call_slot(lowered->device, plan, &part.call));
    }
    return RMS_OK;
}

/* Divides the aligned scratch as plan.h describes, and then runs the call piece by piece. */
static rms_status run_in_scratch(lowered_call *lowered, call_plan *plan, rms_buffer scratch) {
    rms_call *call = &lowered->for_backend;
    const int64_t room = plan_scratch_bytes(plan);
    call->scratch = scratch;
    scratch.offset += plan->backend_bytes;
    if (call->weight == &plan->ones) {
        plan->ones.buffer = scratch;
        const layout ones = layout_packed(scratch, plan->ones.dtype, RMS_SHAPE(call->width));
        TRY(memory_fill(lowered->device, &ones, FILL_ONE, call->stream));
    }
    scratch.offset += plan->ones_bytes;

    for (int64_t row = 0; row < lowered->shape.rows; row += call->rows) {
        if (plan->piece_rows < lowered->shape.rows) TRY(plan_piece(lowered, plan, row));
        if (plan_scratch_bytes(plan) > room)
            return FAIL(RMS_ERROR_DEVICE,
                        "%s asks for more scratch for one piece than it did for another piece of "
                        "the same shape",
                        lowered->device->name);
        if (plan->packed_bytes) TRY(packing_begin(lowered, scratch));
        TRY(call_backend(lowered, plan));
        if (plan->packed_bytes) TRY(packing_end(lowered));
    }
    return RMS_OK;
}

/* A caller's scratch need not be aligned, so it must be large enough for us to align it. */
static int64_t bytes_from_caller(const call_plan *plan) {
    const int64_t bytes = plan_scratch_bytes(plan);
    return bytes ? bytes + RMS_SCRATCH_ALIGNMENT - 1 : 0;
}

/* Checks that the caller's scratch has what bytes_from_caller gave, and gives its aligned part. */
static rms_status take_callers_scratch(const norm_call *call, int64_t bytes, rms_buffer *aligned) {
    if (call->scratch_size < bytes)
        return FAIL(RMS_ERROR_ARGUMENT,
                    "the scratch has %" PRId64 " bytes, but the call needs %" PRId64,
                    call->scratch_size, bytes);
    const bool opaque = call->tensors[RMS_X]->device->backend.opaque_handles;
    *aligned = call->scratch;
    aligned->offset += -buffer_position(*aligned, opaque) & (RMS_SCRATCH_ALIGNMENT - 1);

    /* The overlap test takes layouts, so describe the bytes in use as 16-bit elements. */
    const int64_t used_bytes = bytes - (RMS_SCRATCH_ALIGNMENT - 1);
    const layout used = layout_packed(*aligned, RMS_F16, RMS_SHAPE(used_bytes / 2));
    EACH_ROLE (r) {
        const rms_tensor *tensor = takes_role(call->direction, r) ? call->tensors[r] : NULL;
        if (tensor && layouts_overlap(&used, &tensor->layout, opaque))
            return FAIL(RMS_ERROR_ARGUMENT, "the scratch overlaps %s", role_name(r));
    }
    return RMS_OK;
}

static rms_status run_in_callers_scratch(const norm_call *call, lowered_call *lowered,
                                         call_plan *plan) {
    rms_buffer aligned;
    TRY(take_callers_scratch(call, bytes_from_caller(plan), &aligned));
    return run_in_scratch(lowered, plan, aligned);
}

/* Freeing device memory waits for the device, which is worth it only after a large packing. It is
 * also safe only on the default stream, since a graph that was captured on another stream may still
 * point into the scratch. */
static bool is_worth_caching(const lowered_call *lowered, const call_plan *plan) {
    if (device_is_host(lowered->device)) return plan_scratch_bytes(plan) <= MOST_CACHED_BYTES;
    return lowered->for_backend.stream || plan->packed_bytes <= MOST_CACHED_BYTES;
}

static rms_status run_in_cached_scratch(lowered_call *lowered, call_plan *plan) {
    cached_scratch *borrowed;
    rms_buffer scratch;
    TRY(scratch_borrow(lowered->device, plan_scratch_bytes(plan), lowered->for_backend.stream,
                       &borrowed, &scratch));
    const rms_status status = run_in_scratch(lowered, plan, scratch);
    scratch_return(borrowed);
    return status;
}

static rms_status run_in_temporary_scratch(lowered_call *lowered, call_plan *plan) {
    rms_buffer scratch = {0};
    TRY(memory_allocate(lowered->device, plan_scratch_bytes(plan), &scratch.handle));
    const rms_status status = run_in_scratch(lowered, plan, scratch);
    memory_free(lowered->device, scratch.handle);
    return status;
}

/* A backend never gets an empty batch. A reduced output is then a sum over no rows, which is 0. */
static rms_status run_without_rows(const lowered_call *lowered) {
    EACH_OPERAND (each, lowered) {
        if (is_reduced(each->role) && !lowered->for_backend.accumulate)
            TRY(memory_fill(lowered->device, each->elements, FILL_ZERO,
                            lowered->for_backend.stream));
    }
    return RMS_OK;
}

static rms_status run_one_pass(const norm_call *call) {
    lowered_call lowered;
    TRY(lower_call(call, &lowered));
    if (lowered.shape.rows == 0) return run_without_rows(&lowered);

    call_plan plan;
    TRY(plan_call(&lowered, &plan));
    if (plan_scratch_bytes(&plan) == 0)
        return plan.piece_rows == lowered.shape.rows
                   ? call_backend(&lowered, &plan)
                   : run_in_scratch(&lowered, &plan, (rms_buffer){0});
    if (call->scratch.handle) return run_in_callers_scratch(call, &lowered, &plan);
    return is_worth_caching(&lowered, &plan) ? run_in_cached_scratch(&lowered, &plan)
                                             : run_in_temporary_scratch(&lowered, &plan);
}

static rms_status scratch_of_one_pass(const norm_call *call, int64_t *bytes) {
    lowered_call lowered;
    TRY(lower_call(call, &lowered));
    if (lowered.shape.rows == 0) {
        *bytes = 0;
        return RMS_OK;
    }
    call_plan plan;
    TRY(plan_call(&lowered, &plan));
    *bytes = bytes_from_caller(&plan);
    return RMS_OK;
}

/* The passes use the same scratch, one after the other. */
static rms_status scratch_of_passes(const call_passes *passes, int64_t *bytes) {
    int64_t most = 0;
    for (int i = 0; i < passes->count; i++) {
        int64_t of_pass;
        TRY(scratch_of_one_pass(&passes->calls[i], &of_pass));
        if (of_pass > most) most = of_pass;
    }
    *bytes = most;
    return RMS_OK;
}

/* This is out of line to keep the passes off the stack of every other call. */
static __attribute__((noinline)) rms_status run_in_passes(const norm_call *call) {
    call_passes passes;
    TRY(split_into_passes(call, &passes));
    if (passes.count > 1 || call->scratch.handle) {
        /* Nothing is written until every pass is known to have a plan, and its scratch. */
        int64_t bytes;
        rms_buffer aligned;
        TRY(scratch_of_passes(&passes, &bytes));
        if (call->scratch.handle && bytes) TRY(take_callers_scratch(call, bytes, &aligned));
    }
    for (int i = 0; i < passes.count; i++) TRY(run_one_pass(&passes.calls[i]));
    return RMS_OK;
}

rms_status rms_call_run(const norm_call *call) {
    return may_need_passes(call) ? run_in_passes(call) : run_one_pass(call);
}

rms_status rms_call_scratch_size(const norm_call *call, int64_t *bytes) {
    if (!may_need_passes(call)) return scratch_of_one_pass(call, bytes);
    call_passes passes;
    TRY(split_into_passes(call, &passes));
    return scratch_of_passes(&passes, bytes);
}
