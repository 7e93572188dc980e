#include "core/call/plan.h"

#include <inttypes.h>

#include "common/status.h"
#include "core/call/axes.h"
#include "core/call/fields.h"
#include "core/call/packing.h"

/* The most bytes that one piece packs. On the host, a piece should stay in the cache between the
 * copy and the backend. On a GPU, it should be large enough to keep every processor busy. */
#define HOST_PIECE_BYTES (INT64_C(4) << 20)
#define DEVICE_PIECE_BYTES (INT64_C(32) << 20)

static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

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

static bool packs_an_operand_with_rows(const lowered_call *lowered) {
    EACH_OPERAND (each, lowered) {
        if (each->needs_copy && !is_broadcast(each->role)) return true;
    }
    return false;
}

/* Plans the packing of the current piece, and returns its bytes. Before it packs any rows, it
 * offers the backend the channels-first operands as they are. It does not do so for a part of a
 * sum, since all parts must reach the backend in one way. */
static inline int64_t plan_packing(lowered_call *lowered) {
    const rms_device *device = lowered->device;
    const rms_call *call = &lowered->for_backend;
    int64_t bytes = packing_plan(lowered);
    if (bytes == 0 || !(device->info.features & RMS_FEATURE_CHANNELS_FIRST) || call->rows_before ||
        call->rows_after || !packs_an_operand_with_rows(lowered))
        return bytes;
    const bool is_taken = packing_plan_channels_first(lowered, &bytes) &&
                          (!device->backend.takes_channels_first ||
                           device->backend.takes_channels_first(device->state, call));
    return is_taken ? bytes : packing_plan(lowered);
}

/* The part of an operand that goes with the piece of x that has this shape and this first row. */
static layout piece_of_operand(const lowered_call *lowered, const operand *each, const rms_shape *x,
                               const rms_shape *x_piece, int64_t first_row) {
    const layout whole = ordered_layout(lowered, each);
    rms_shape shape = whole.shape;
    int64_t offset = 0;
    for (int32_t axis = lowered->shape.outer_rank - 1; axis >= 0; axis--) {
        const int64_t index = first_row % x->dims[axis];
        first_row /= x->dims[axis];
        if (has_axis(each->broadcast_axes, axis)) continue;
        const int32_t own = own_axis(lowered, each, axis);
        shape.dims[own] = x_piece->dims[axis];
        offset += index * whole.strides[own];
    }
    return layout_slice(&whole, offset, shape);
}

/* Points the operands at one piece, and tells the backend where that lies within a sum. A piece and
 * a run of samples.h are both made of x's last axes, so it holds whole runs or lies within one. */
static void narrow_to_piece(lowered_call *lowered, const call_plan *plan, int64_t first_row) {
    rms_call *call = &lowered->for_backend;
    const layout x = ordered_layout(lowered, &lowered->operands[0]);
    const layout x_piece =
        layout_piece(&x, first_row * call->width, plan->piece_rows * call->width);
    EACH_OPERAND (each, lowered) {
        each->view = piece_of_operand(lowered, each, &x.shape, &x_piece.shape, first_row);
        each->elements = &each->view;
    }
    call->rows = x_piece.count / call->width;
    call->sample_rows = smaller(plan->runs.in_sample, call->rows);
    if (lowered->reduced) {
        call->rows_before = first_row % plan->runs.in_sum;
        call->rows_after = larger(plan->runs.in_sum - call->rows_before - call->rows, 0);
    }
}

rms_status plan_piece(lowered_call *lowered, call_plan *plan, int64_t first_row) {
    narrow_to_piece(lowered, plan, first_row);
    plan->packed_bytes = larger(plan->packed_bytes, plan_packing(lowered));
    return plan_backend_scratch(lowered, plan);
}

/* Returns the rows of the current piece, which may be the whole call, or fewer if it packs too
 * much. */
static int64_t rows_that_bound_packing(const lowered_call *lowered, const call_plan *plan) {
    const rms_device *device = lowered->device;
    const int64_t most_bytes = device_is_host(device) ? HOST_PIECE_BYTES : DEVICE_PIECE_BYTES;
    const int64_t rows = lowered->for_backend.rows, width = lowered->shape.width;
    if (plan->packed_bytes <= most_bytes) return rows;

    int64_t bytes = 0; /* of the operands that a smaller piece has less of */
    EACH_OPERAND (each, lowered) {
        if (each->needs_copy && each->elements->count > width)
            bytes += each->elements->count * rms_dtype_size(each->for_backend.dtype);
    }
    if (bytes <= most_bytes) return rows;
    /* A reduced output's order of summation spans its rows, so the backend must take part. */
    const bool needs_whole_sums = lowered->reduced && !device->backend.takes_pieces;
    return larger(most_bytes / ((bytes + rows - 1) / rows),
                  needs_whole_sums ? plan->runs.in_sum : 1);
}

/* Pieces cut one axis of x, and hold all of each later axis. So they come in two shapes at most:
 * that of the first piece, and the remainder at the end of the cut axis. This makes room for both.
 */
static rms_status plan_both_piece_shapes(lowered_call *lowered, call_plan *plan) {
    plan->packed_bytes = 0;
    TRY(plan_piece(lowered, plan, 0));
    const int64_t first_piece_rows = lowered->for_backend.rows;
    const rms_shape x = ordered_layout(lowered, &lowered->operands[0]).shape;
    /* A piece has fewer rows than x, so this stops at some axis. */
    int64_t rows_along_cut_axis = 1;
    for (int32_t axis = lowered->shape.outer_rank - 1; rows_along_cut_axis <= plan->piece_rows;
         axis--)
        rows_along_cut_axis *= x.dims[axis];
    const int64_t last_piece_start =
        (rows_along_cut_axis - 1) / first_piece_rows * first_piece_rows;
    return plan_piece(lowered, plan, last_piece_start);
}

/* Narrows a modulated call to the first of the pieces that its backend can take. */
static rms_status plan_samples(lowered_call *lowered, call_plan *plan) {
    const rms_device *device = lowered->device;
    plan->runs = count_runs(lowered);
    if (lowered->reduced && plan->runs.in_call < plan->runs.in_sum && !device->backend.takes_pieces)
        return FAIL(RMS_ERROR_UNSUPPORTED,
                    "%s cannot compute %s through an activation where the weight and the bias have "
                    "different shapes: expand one to the shape of the other",
                    device->name, role_name(lowered->reduced->role));
    plan->piece_rows = plan->runs.in_call;
    lowered->for_backend.sample_rows = plan->runs.in_sample;
    if (plan->piece_rows < lowered->shape.rows) narrow_to_piece(lowered, plan, 0);
    return RMS_OK;
}

rms_status plan_call(lowered_call *lowered, call_plan *plan) {
    rms_call *call = &lowered->for_backend;
    /* The plan is large, and clearing all of it would slow down a call on one row. */
    plan->backend_bytes = plan->ones_bytes = plan->packed_bytes = 0;
    if (call->rows == 0) return RMS_OK;
    plan->runs.in_sample = plan->runs.in_sum = call->sample_rows = call->rows;
    choose_slot(lowered, plan);
    const bool takes_groups = lowered->device->info.features & RMS_FEATURE_GROUPS;
    plan->calls_per_piece = takes_groups ? 1 : call->groups;
    if (may_need_ordering(&lowered->shape)) {
        order_axes(lowered);
        if (lowered->shape.modulated_axes) TRY(plan_samples(lowered, plan));
    }
    plan->packed_bytes = plan_packing(lowered);
    plan->piece_rows = rows_that_bound_packing(lowered, plan);
    return plan->piece_rows == lowered->shape.rows ? plan_backend_scratch(lowered, plan)
                                                   : plan_both_piece_shapes(lowered, plan);
}
