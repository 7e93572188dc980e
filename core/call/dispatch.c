/* Runs a call: lowers it, plans it, finds the scratch that the plan needs, and calls the backend.
 * The checks and the search for scratch come before the first write, so a call that the core
 * refuses, or that finds no memory, changes nothing. */
#include "common/status.h"
#include "core/call/packing.h"
#include "core/call/passes.h"
#include "core/call/plan.h"
#include "core/call/scratch.h"
#include "core/device/memory.h"

/* Keeps a function's large variables out of its caller's stack frame. */
#define OUT_OF_LINE __attribute__((noinline))

/* --- One pass, which is all that most calls have --- */

static rms_status call_slot(const rms_device *device, const call_plan *plan, const rms_call *call) {
    rms_error error;
    error.message[0] = '\0'; /* an initializer would clear all 512 bytes */
    return slot_result(device->name, plan->slot(device->state, call, &error), &error);
}

static OUT_OF_LINE rms_status call_for_each_group(const lowered_call *lowered,
                                                  const call_plan *plan) {
    for (int64_t group = 0; group < plan->calls_per_piece; group++) {
        group_call part;
        plan_group(lowered, plan, group, &part);
        TRY(call_slot(lowered->device, plan, &part.call));
    }
    return RMS_OK;
}

static inline rms_status call_backend(const lowered_call *lowered, const call_plan *plan) {
    if (plan->calls_per_piece == 1) return call_slot(lowered->device, plan, &lowered->for_backend);
    return call_for_each_group(lowered, plan);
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

static rms_status refuse_more_scratch(const rms_device *device) {
    return FAIL(RMS_ERROR_DEVICE,
                "%s asks for more scratch for one piece than it did for another piece of the same "
                "shape",
                device->name);
}

/* Divides the scratch as plan.h describes, and then runs the call piece by piece. */
static rms_status run_in_scratch(lowered_call *lowered, call_plan *plan,
                                 const call_scratch *scratch) {
    if (lowered->shape.rows == 0) return run_without_rows(lowered);
    rms_call *call = &lowered->for_backend;
    const int64_t room = plan_scratch_bytes(plan);
    if (room > scratch->bytes) return refuse_more_scratch(lowered->device);
    call->scratch = scratch->buffer;
    rms_buffer rest = scratch->buffer;
    rest.offset += plan->backend_bytes;
    if (call->weight == &plan->ones) {
        plan->ones.buffer = rest;
        const layout ones = layout_packed(rest, plan->ones.dtype, RMS_SHAPE(call->width));
        TRY(memory_fill(lowered->device, &ones, FILL_ONE, call->stream));
    }
    rest.offset += plan->ones_bytes;

    for (int64_t row = 0; row < lowered->shape.rows; row += call->rows) {
        if (plan->piece_rows < lowered->shape.rows) TRY(plan_piece(lowered, plan, row));
        if (plan_scratch_bytes(plan) > room) return refuse_more_scratch(lowered->device);
        if (plan->packed_bytes) TRY(packing_begin(lowered, rest));
        TRY(call_backend(lowered, plan));
        if (plan->packed_bytes) TRY(packing_end(lowered));
    }
    return RMS_OK;
}

static inline rms_status prepare_pass(const norm_call *call, lowered_call *lowered,
                                      call_plan *plan) {
    TRY(lower_call(call, lowered));
    return plan_call(lowered, plan);
}

static scratch_need need_of(const call_plan *plan) {
    return (scratch_need){.bytes = plan_scratch_bytes(plan), .packed_bytes = plan->packed_bytes};
}

static rms_status run_one_pass(const norm_call *call) {
    lowered_call lowered;
    call_plan plan;
    TRY(prepare_pass(call, &lowered, &plan));
    const bool is_one_piece = lowered.shape.rows > 0 && plan.piece_rows == lowered.shape.rows;
    if (is_one_piece && plan_scratch_bytes(&plan) == 0) return call_backend(&lowered, &plan);
    call_scratch scratch;
    TRY(find_scratch(call, need_of(&plan), &scratch));
    const rms_status status = run_in_scratch(&lowered, &plan, &scratch);
    release_scratch(call, &scratch);
    return status;
}

/* --- A call that passes.h may split --- */

/* The passes use the same scratch, one after the other. */
static OUT_OF_LINE rms_status measure_passes(const norm_call *passes, int count,
                                             scratch_need *need) {
    *need = (scratch_need){0};
    for (int i = 0; i < count; i++) {
        lowered_call lowered;
        call_plan plan;
        TRY(prepare_pass(&passes[i], &lowered, &plan));
        if (plan_scratch_bytes(&plan) > need->bytes) *need = need_of(&plan);
    }
    return RMS_OK;
}

/* Each pass is planned again when its turn comes, since two plans would crowd a small stack. */
static OUT_OF_LINE rms_status run_measured_passes(const call_passes *passes,
                                                  const call_scratch *scratch) {
    for (int i = 0; i < passes->count; i++) {
        lowered_call lowered;
        call_plan plan;
        TRY(prepare_pass(&passes->calls[i], &lowered, &plan));
        TRY(run_in_scratch(&lowered, &plan, scratch));
    }
    return RMS_OK;
}

static OUT_OF_LINE rms_status run_in_passes(const norm_call *call) {
    call_passes passes;
    TRY(split_into_passes(call, &passes));
    /* A caller's scratch must be checked against all operands, and a pass may lack the bias. */
    if (passes.count == 1 && !call->scratch.handle) return run_one_pass(&passes.calls[0]);
    scratch_need need;
    call_scratch scratch;
    TRY(measure_passes(passes.calls, passes.count, &need));
    TRY(find_scratch(call, need, &scratch));
    const rms_status status = run_measured_passes(&passes, &scratch);
    release_scratch(call, &scratch);
    return status;
}

rms_status rms_call_run(const norm_call *call) {
    return may_need_passes(call) ? run_in_passes(call) : run_one_pass(call);
}

rms_status rms_call_scratch_size(const norm_call *call, int64_t *bytes) {
    scratch_need need;
    if (may_need_passes(call)) {
        call_passes passes;
        TRY(split_into_passes(call, &passes));
        TRY(measure_passes(passes.calls, passes.count, &need));
    } else {
        TRY(measure_passes(call, 1, &need));
    }
    *bytes = bytes_from_caller(need.bytes);
    return RMS_OK;
}
