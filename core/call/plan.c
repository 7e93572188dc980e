#include "core/call/plan.h"

#include <inttypes.h>

#include "common/status.h"
#include "core/call/fields.h"
#include "core/call/packing.h"

/* The most bytes that one piece packs. On the host, a piece should stay in the cache between the
 * copy and the backend. On a GPU, it should be large enough to keep every processor busy. */
#define HOST_PIECE_BYTES (INT64_C(4) << 20)
#define DEVICE_PIECE_BYTES (INT64_C(32) << 20)

static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

static void choose_slot(lowered_call *lowered, call_plan *plan) {
    rms_call *call = &lowered->for_backend;
    const rms_backend *backend = &lowered->device->backend;
    const bool is_forward = call->direction == RMS_FORWARD;
    plan->slot = is_forward ? backend->forward : backend->backward;
    if (call->weight) return;

    if (is_forward ? backend->forward_without_affine : backend->backward_without_affine) {
        plan->slot =
            is_forward ? backend->forward_without_affine : backend->backward_without_affine;
    } else {
        plan->ones = (rms_operand){.dtype = call->x->dtype, .element_stride = 1};
        plan->ones_bytes = scratch_padded(call->width * rms_dtype_size(plan->ones.dtype));
        call->weight = &plan->ones;
    }
}

/* From one piece to the next, a backend keeps its partial sums in its scratch. If it is also called
 * once for each group, then each group needs a scratch of its own. Otherwise they share one. */
static int64_t backend_scratch_count(const rms_call *call, const call_plan *plan) {
    return call->rows_before || call->rows_after ? plan->calls_per_piece : 1;
}

void plan_group(const lowered_call *lowered, const call_plan *plan, int64_t group,
                group_call *part) {
    const rms_call *whole = &lowered->for_backend;
    part->call = *whole;
    part->call.groups = 1;
    part->call.width = whole->width / whole->groups;
    const int64_t scratch_count = backend_scratch_count(whole, plan);
    if (scratch_count > 1)
        part->call.scratch.offset += group * (plan->backend_bytes / scratch_count);
    EACH_ROLE (r) {
        const rms_operand **field = operand_field(&part->call, r);
        if (!*field) continue;
        rms_operand *columns = &part->operands[r];
        *columns = **field;
        columns->buffer.offset +=
            group * part->call.width * columns->element_stride * rms_dtype_size(columns->dtype);
        *field = columns;
    }
}

/* Asks the backend how much scratch it needs for the current piece, and makes room for that. */
static rms_status plan_backend_scratch(lowered_call *lowered, call_plan *plan) {
    const rms_device *device = lowered->device;
    if (!device->backend.scratch_size) return RMS_OK;
    rms_call *call = &lowered->for_backend;
    group_call first_group;
    if (plan->calls_per_piece > 1) plan_group(lowered, plan, 0, &first_group);
    const int64_t bytes = device->backend.scratch_size(
        device->state, plan->calls_per_piece > 1 ? &first_group.call : call);

    const int64_t count = backend_scratch_count(call, plan);
    if (bytes < 0 || bytes > (count > 1 ? MAX_BYTES / count : MAX_BYTES))
        return FAIL(RMS_ERROR_MEMORY, "%s asks for %" PRId64 " bytes of scratch", device->name,
                    bytes);
    call->scratch_size = bytes;
    plan->backend_bytes = larger(plan->backend_bytes, count * scratch_padded(bytes));
    return RMS_OK;
}

/* The part of an operand that goes with the piece of x that has this shape and this first row. */
static layout piece_of_operand(const lowered_call *lowered, const operand *each,
                               const rms_shape *x_piece, int64_t first_row) {
    const rms_shape *x = &lowered->operands[0].tensor->layout.shape;
    const layout *whole = &each->tensor->layout;
    rms_shape shape = whole->shape;
    int64_t offset = 0;
    for (int32_t axis = lowered->shape.outer_rank - 1; axis >= 0; axis--) {
        const int64_t index = first_row % x->dims[axis];
        first_row /= x->dims[axis];
        if (has_axis(each->broadcast_axes, axis)) continue;
        const int32_t own = own_axis(lowered, each, axis);
        shape.dims[own] = x_piece->dims[axis];
        offset += index * whole->strides[own];
    }
    return layout_slice(whole, offset, shape);
}

rms_status plan_piece(lowered_call *lowered, call_plan *plan, int64_t first_row) {
    rms_call *call = &lowered->for_backend;
    const layout x_piece = layout_piece(&lowered->operands[0].tensor->layout,
                                        first_row * call->width, plan->piece_rows * call->width);
    for (int i = 0; i < lowered->operand_count; i++) {
        operand *each = &lowered->operands[i];
        plan->pieces[i] = piece_of_operand(lowered, each, &x_piece.shape, first_row);
        each->elements = &plan->pieces[i];
    }
    call->rows = x_piece.count / call->width;
    if (lowered->has_reduced_output) {
        call->rows_before = first_row;
        call->rows_after = lowered->shape.rows - first_row - call->rows;
    }
    plan->packed_bytes = larger(plan->packed_bytes, packing_plan(lowered));
    return plan_backend_scratch(lowered, plan);
}

static int64_t choose_piece_rows(const lowered_call *lowered, int64_t packed_bytes) {
    const rms_device *device = lowered->device;
    const int64_t most_bytes = device_is_host(device) ? HOST_PIECE_BYTES : DEVICE_PIECE_BYTES;
    const int64_t rows = lowered->shape.rows;
    if (packed_bytes <= most_bytes) return rows;
    /* A reduced output's order of summation spans all rows, so the backend must take part. */
    if (lowered->has_reduced_output && !device->backend.takes_pieces) return rows;

    int64_t bytes_per_row = 0;
    EACH_OPERAND (each, lowered) {
        if (each->needs_copy && !each->broadcast_axes)
            bytes_per_row += lowered->shape.width * rms_dtype_size(each->for_backend.dtype);
    }
    if (bytes_per_row == 0 || bytes_per_row <= most_bytes / rows) return rows;
    return larger(most_bytes / bytes_per_row, 1);
}

/* Pieces cut one axis of x, and hold all of each later axis. So they come in two shapes at most:
 * that of the first piece, and the remainder at the end of the cut axis. This makes room for both.
 */
static rms_status plan_both_piece_shapes(lowered_call *lowered, call_plan *plan) {
    plan->packed_bytes = 0;
    TRY(plan_piece(lowered, plan, 0));
    const int64_t first_piece_rows = lowered->for_backend.rows;
    const rms_shape *x = &lowered->operands[0].tensor->layout.shape;
    /* A piece has fewer rows than x, so this stops at some axis. */
    int64_t rows_along_cut_axis = 1;
    for (int32_t axis = lowered->shape.outer_rank - 1; rows_along_cut_axis <= plan->piece_rows;
         axis--)
        rows_along_cut_axis *= x->dims[axis];
    const int64_t last_piece_start =
        (rows_along_cut_axis - 1) / first_piece_rows * first_piece_rows;
    return plan_piece(lowered, plan, last_piece_start);
}

static bool packs_an_operand_with_rows(const lowered_call *lowered) {
    EACH_OPERAND (each, lowered) {
        if (each->needs_copy && !is_broadcast(each->role)) return true;
    }
    return false;
}

/* Before it packs any rows, this offers the backend the channels-first operands as they are. */
static void plan_packing(lowered_call *lowered, call_plan *plan) {
    const rms_device *device = lowered->device;
    plan->packed_bytes = packing_plan(lowered);
    if (plan->packed_bytes == 0 || !device->backend.takes_channels_first ||
        !packs_an_operand_with_rows(lowered))
        return;
    const bool is_taken =
        packing_plan_channels_first(lowered, &plan->packed_bytes) &&
        device->backend.takes_channels_first(device->state, &lowered->for_backend);
    if (!is_taken) plan->packed_bytes = packing_plan(lowered);
}

rms_status plan_call(lowered_call *lowered, call_plan *plan) {
    /* The plan is large, and clearing all of it would slow down a call on one row. */
    plan->backend_bytes = plan->ones_bytes = 0;
    choose_slot(lowered, plan);
    const bool takes_groups = lowered->device->info.features & RMS_FEATURE_GROUPS;
    plan->calls_per_piece = takes_groups ? 1 : lowered->for_backend.groups;
    plan_packing(lowered, plan);
    plan->piece_rows = choose_piece_rows(lowered, plan->packed_bytes);
    return plan->piece_rows == lowered->shape.rows ? plan_backend_scratch(lowered, plan)
                                                   : plan_both_piece_shapes(lowered, plan);
}
