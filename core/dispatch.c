/* Hands a checked request to its backend, with the scratch that it needs. That holds the backend's
 * own, then a weight of ones if one is needed, then the stand-ins of packing.h. */
#include <inttypes.h>

#include "memory.h"
#include "overlap.h"
#include "packing.h"
#include "scratch.h"

#define MIB (INT64_C(1) << 20)
#define HOST_PIECE (4 * MIB)    /* stays in the cache between the copy and the backend */
#define DEVICE_PIECE (32 * MIB) /* fills a GPU */
#define MOST_CACHED (64 * MIB)

typedef rms_status (*slot)(void *state, const rms_call *call, rms_error *error);

typedef struct dispatch_plan {
    rms_device *device;
    slot run;
    rms_operand ones; /* the call's weight, for a backend with no without_affine slot */
    int64_t backend_bytes, ones_bytes, packed_bytes;
    int64_t calls; /* for each piece: one for each group, unless the backend takes groups itself */
    /* Packing takes bounded scratch by going through the rows in pieces. */
    int64_t rows, piece_rows; /* equal where the call is one piece */
    layout pieces[RMS_ROLES];
} dispatch_plan;

static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

static int64_t total_bytes(const dispatch_plan *steps) {
    return steps->backend_bytes + steps->ones_bytes + steps->packed_bytes;
}

static void choose_slot(rms_call *call, dispatch_plan *steps) {
    const rms_backend *backend = &steps->device->backend;
    const bool forward = call->direction == RMS_FORWARD;
    const slot without_affine =
        forward ? backend->forward_without_affine : backend->backward_without_affine;
    steps->run = forward ? backend->forward : backend->backward;
    if (!call->weight && without_affine) {
        steps->run = without_affine;
    } else if (!call->weight) {
        steps->ones = (rms_operand){.dtype = call->x->dtype};
        steps->ones_bytes = scratch_padded(call->width * rms_dtype_size(steps->ones.dtype));
        call->weight = &steps->ones;
    }
}

/* Between the pieces of a dweight, each group keeps a scratch of its own. */
static int64_t scratch_copies(const rms_call *call, const dispatch_plan *steps) {
    return call->rows_before || call->rows_after ? steps->calls : 1;
}

/* The call on one group's columns. */
static rms_call call_for_group(const rms_call *whole, int64_t group, int64_t scratch_stride,
                               rms_operand parts[RMS_ROLES]) {
    rms_call call = *whole;
    call.groups = 1;
    call.width /= whole->groups;
    call.scratch.offset += group * scratch_stride;
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        const rms_operand **field =
            (const rms_operand **)((char *)&call + rms_roles[r].field.in_call);
        if (!*field) continue;
        parts[r] = **field;
        parts[r].buffer.offset += group * call.width * rms_dtype_size(parts[r].dtype);
        *field = &parts[r];
    }
    return call;
}

static rms_status ask_backend(rms_call *call, dispatch_plan *steps) {
    const rms_device *device = steps->device;
    if (!device->backend.scratch_size) return RMS_OK;
    rms_operand parts[RMS_ROLES];
    rms_call group;
    if (steps->calls > 1) group = call_for_group(call, 0, 0, parts);
    call->scratch_size =
        device->backend.scratch_size(device->state, steps->calls > 1 ? &group : call);
    const int64_t copies = scratch_copies(call, steps);
    if (call->scratch_size < 0 ||
        call->scratch_size > (copies > 1 ? MAX_BYTES / copies : MAX_BYTES))
        return FAIL(RMS_ERROR_MEMORY, "%s asks for %" PRId64 " bytes of scratch", device->name,
                    call->scratch_size);
    steps->backend_bytes =
        larger(steps->backend_bytes, copies * scratch_padded(call->scratch_size));
    return RMS_OK;
}

/* Narrows the request to the piece that starts at that row. */
static rms_status plan_piece(request *work, dispatch_plan *steps, int64_t first_row) {
    rms_call *call = &work->call;
    for (int i = 0; i < work->count; i++) {
        operand *each = &work->operands[i];
        if (!has_rows(each)) continue;
        steps->pieces[i] = layout_piece(&each->tensor->layout, first_row * call->width,
                                        steps->piece_rows * call->width);
        each->elements = &steps->pieces[i];
    }
    call->rows = steps->pieces[0].count / call->width;
    call->rows_before = call->dweight ? first_row : 0;
    call->rows_after = call->dweight ? steps->rows - first_row - call->rows : 0;
    steps->packed_bytes = larger(steps->packed_bytes, packing_plan(work));
    return ask_backend(call, steps);
}

static rms_status make_plan(request *work, dispatch_plan *steps) {
    const rms_device *device = steps->device;
    const int64_t most = device_is_host(device) ? HOST_PIECE : DEVICE_PIECE;
    choose_slot(&work->call, steps);
    steps->calls = device->info.features & RMS_FEATURE_GROUPS ? 1 : work->call.groups;
    steps->packed_bytes = packing_plan(work);
    if (steps->packed_bytes > most && (!work->call.dweight || device->backend.takes_pieces)) {
        int64_t row_bytes = 0;
        for (const operand *each = work->operands; each < work->operands + work->count; each++)
            if (each->packed && has_rows(each))
                row_bytes += work->call.width * rms_dtype_size(each->passed.dtype);
        if (row_bytes > 0 && row_bytes > most / steps->rows)
            steps->piece_rows = larger(most / row_bytes, 1);
    }
    if (steps->piece_rows == steps->rows) return ask_backend(&work->call, steps);

    /* Pieces are like the first, but for the rest that ends each run along the axis that is cut. */
    steps->packed_bytes = 0;
    TRY(plan_piece(work, steps, 0));
    const rms_shape *x = &work->operands[0].tensor->layout.shape;
    int64_t run = 1;
    for (int32_t axis = x->rank - work->normalized_rank - 1; run <= steps->piece_rows; axis--)
        run *= x->dims[axis];
    return plan_piece(work, steps, (run - 1) / work->call.rows * work->call.rows);
}

static rms_status run_slot(const rms_call *call, const dispatch_plan *steps) {
    rms_error error;
    error.message[0] = '\0';
    return slot_result(steps->device->name, steps->run(steps->device->state, call, &error), &error);
}

static rms_status run_backend(const request *work, const dispatch_plan *steps) {
    if (steps->calls == 1) return run_slot(&work->call, steps);
    const int64_t copies = scratch_copies(&work->call, steps);
    for (int64_t group = 0; group < steps->calls; group++) {
        rms_operand parts[RMS_ROLES];
        const rms_call call = call_for_group(&work->call, group,
                                             copies > 1 ? steps->backend_bytes / copies : 0, parts);
        TRY(run_slot(&call, steps));
    }
    return RMS_OK;
}

static rms_status run_in_scratch(request *work, dispatch_plan *steps, rms_buffer base) {
    rms_call *call = &work->call;
    const int64_t room = total_bytes(steps);
    call->scratch = base;
    base.offset += steps->backend_bytes;
    if (call->weight == &steps->ones) {
        steps->ones.buffer = base;
        const layout ones = layout_packed(base, steps->ones.dtype, RMS_SHAPE(call->width));
        TRY(memory_fill(steps->device, &ones, CONSTANT_ONE, call->stream));
    }
    base.offset += steps->ones_bytes;
    for (int64_t row = 0; row < steps->rows; row += call->rows) {
        if (steps->piece_rows < steps->rows) TRY(plan_piece(work, steps, row));
        if (total_bytes(steps) > room)
            return FAIL(RMS_ERROR_DEVICE,
                        "%s asks for more scratch for one piece than for its like",
                        steps->device->name);
        if (steps->packed_bytes) TRY(packing_begin(work, base));
        TRY(run_backend(work, steps));
        if (steps->packed_bytes) TRY(packing_end(work));
    }
    return RMS_OK;
}

/* What a caller must bring, so that its scratch need not be aligned. */
static int64_t with_slack(int64_t bytes) { return bytes ? bytes + RMS_SCRATCH_ALIGNMENT - 1 : 0; }

static rms_status run_in_callers_scratch(request *work, dispatch_plan *steps) {
    const bool opaque = steps->device->backend.opaque_handles;
    const int64_t bytes = total_bytes(steps);
    if (work->args->scratch_size < with_slack(bytes))
        return FAIL(RMS_ERROR_ARGUMENT,
                    "the scratch has %" PRId64 " bytes, but the call needs %" PRId64,
                    work->args->scratch_size, with_slack(bytes));
    rms_buffer base = work->args->scratch;
    base.offset += -buffer_position(base, opaque) & (RMS_SCRATCH_ALIGNMENT - 1);
    const layout used = layout_packed(base, RMS_F16, RMS_SHAPE(bytes / 2));
    for (const operand *each = work->operands; each < work->operands + work->count; each++) {
        if (layouts_overlap(&used, &each->tensor->layout, opaque))
            return FAIL(RMS_ERROR_ARGUMENT, "the scratch overlaps %s", each->role->field.name);
    }
    return run_in_scratch(work, steps, base);
}

/* On a device, freeing waits, which only a large packing is worth; and a captured graph may point
 * into the scratch of any stream but the default one. */
static bool is_worth_caching(const dispatch_plan *steps, const void *stream) {
    if (device_is_host(steps->device)) return total_bytes(steps) <= MOST_CACHED;
    return stream || steps->packed_bytes <= MOST_CACHED;
}

static rms_status run_in_our_scratch(request *work, dispatch_plan *steps) {
    rms_buffer base = {0};
    scratch *borrowed = NULL;
    TRY(is_worth_caching(steps, work->call.stream)
            ? scratch_borrow(steps->device, total_bytes(steps), work->call.stream, &borrowed, &base)
            : memory_allocate(steps->device, total_bytes(steps), &base.handle));
    const rms_status status = run_in_scratch(work, steps, base);
    if (borrowed) {
        scratch_return(borrowed);
    } else {
        memory_free(steps->device, base.handle);
    }
    return status;
}

/* The sum over no rows is zero. */
static rms_status run_empty(const request *work) {
    if (!work->call.dweight || work->call.accumulate) return RMS_OK;
    const rms_tensor *dweight = work->args->tensors[RMS_DWEIGHT];
    return memory_fill(dweight->device, &dweight->layout, CONSTANT_ZERO, work->call.stream);
}

rms_status request_dispatch(request *work, int64_t *scratch_size) {
    dispatch_plan steps; /* not zeroed whole: a one-row call would feel that */
    steps.device = work->operands[0].tensor->device;
    steps.backend_bytes = steps.ones_bytes = steps.packed_bytes = 0;
    steps.rows = steps.piece_rows = work->call.rows;
    if (work->call.rows != 0) TRY(make_plan(work, &steps));
    if (scratch_size) {
        *scratch_size = with_slack(total_bytes(&steps));
        return RMS_OK;
    }
    if (work->call.rows == 0) return run_empty(work);
    if (total_bytes(&steps) == 0) return run_backend(work, &steps);
    return work->args->scratch.handle ? run_in_callers_scratch(work, &steps)
                                      : run_in_our_scratch(work, &steps);
}
