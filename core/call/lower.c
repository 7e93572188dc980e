#include "core/call/lower.h"

#include "common/status.h"
#include "core/call/fields.h"
#include "core/call/options.h"
#include "core/call/shape.h"
#include "core/call/unrolled.h"
#include "core/runtime/dtypes.h"
#include "core/tensor/overlap.h"

/* What a call needs of its device, as RMS_FEATURE_* bits. */
typedef struct needs {
    uint64_t dtypes;
    uint64_t others;
} needs;

static inline rms_status check_operand(const norm_call *call, rms_role role) {
    const rms_tensor *tensor = call->tensors[role], *x = call->tensors[RMS_X];
    if (!tensor) return FAIL(RMS_ERROR_ARGUMENT, "%s is NULL", role_name(role));
    if (!tensor->storage) return tensor_check_has_values(tensor, role_name(role));
    const rms_role needed = rms_roles[role].needs;
    if (needed && !call->tensors[needed])
        return FAIL(RMS_ERROR_ARGUMENT, "%s is given, but %s is NULL", role_name(role),
                    role_name(needed));
    if (tensor->device != x->device)
        return FAIL(RMS_ERROR_ARGUMENT, "%s is on %s, but x is on %s: move one with rms_tensor_to",
                    role_name(role), tensor->device->name, x->device->name);
    return RMS_OK;
}

/* Checks and lists the operands of the call's direction, and points the rms_call at them. */
INLINED rms_status lower_operands(const norm_call *call, rms_direction direction,
                                  lowered_call *lowered, needs *needed) {
    if (!call->tensors[RMS_X]) return FAIL(RMS_ERROR_ARGUMENT, "x is NULL");
    lowered->device = call->tensors[RMS_X]->device;
    operand *next = lowered->operands;
    bool has_output = false;
    lowered->reduced = NULL;
    lowered->is_reordered = false;
    UNROLLED EACH_ROLE (r) {
        const rms_tensor *tensor = call->tensors[r];
        if (!takes_role(direction, r) || (!tensor && !rms_roles[r].is_required)) continue;
        TRY(check_operand(call, r));
        const rms_dtype dtype = tensor->layout.dtype;
        next->role = r;
        next->is_output = rms_roles[r].is_output;
        next->tensor = tensor;
        next->elements = &tensor->layout;
        next->for_backend.dtype = dtype;
        *operand_field(&lowered->for_backend, r) = &next->for_backend;
        if (is_reduced(r)) lowered->reduced = next;
        next++;

        /* The core converts a reduced output, so its dtype matters only if it asks for f64. */
        if (!is_reduced(r) || dtype == RMS_F64) needed->dtypes |= rms_dtype_feature(dtype);
        needed->others |= rms_roles[r].feature;
        has_output |= rms_roles[r].is_output;
    }
    lowered->end_of_operands = next;
    return has_output ? RMS_OK : FAIL(RMS_ERROR_ARGUMENT, "the call has no output: all are NULL");
}

/* An output may be exactly an input of x's shape, which is a call in place. It may not share an
 * element with another operand in any other way. */
static rms_status check_pair(const operand *output, const operand *other, bool opaque_handles) {
    const bool may_be_in_place =
        !other->is_output && !is_broadcast(output->role) && !is_broadcast(other->role);
    if (may_be_in_place && layouts_coincide(output->elements, other->elements, opaque_handles))
        return RMS_OK;
    if (!layouts_overlap(output->elements, other->elements, opaque_handles)) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT, "%s overlaps %s%s", role_name(output->role),
                role_name(other->role),
                may_be_in_place ? " without being exactly the same elements" : "");
}

static inline rms_status check_overlap(const lowered_call *lowered, const operand *output) {
    if (!layout_is_packed(output->elements) && layout_overlaps_itself(output->elements))
        return FAIL(RMS_ERROR_ARGUMENT, "%s overlaps itself: its strides repeat an element",
                    role_name(output->role));
    const bool opaque_handles = lowered->device->backend.opaque_handles;
    EACH_OPERAND (other, lowered) {
        /* Skip the output itself, and check each pair of outputs only once. */
        if (other->is_output && other >= output) continue;
        if (spans_meet(output->elements, other->elements, opaque_handles))
            TRY(check_pair(output, other, opaque_handles));
    }
    return RMS_OK;
}

/* The dtype in which the backend gets a reduced output. If that is not the caller's dtype, packing
 * converts it. */
static rms_dtype reduced_dtype(const rms_device *device, rms_dtype callers, const needs *needed) {
    if (needed->dtypes & RMS_FEATURE_F64) return RMS_F64;
    const bool is_declared = device->info.features & rms_dtype_feature(callers);
    return device->backend.rounds_dweight && is_declared ? callers : RMS_F32;
}

/* In PyTorch, an operation on two 16-bit values is rounded to their dtype. So after an early
 * rounding, each step rounds too, until it meets an operand of another dtype. */
static void derive_roundings(rms_call *to) {
    const rms_dtype rounding = to->early_rounding;
    if (to->weight && to->weight->dtype != rounding) return;
    if (to->gate && to->gate_order == RMS_GATE_AFTER && to->weight) to->gate_rounding = rounding;
    if (to->bias) to->bias_rounding = rounding;
    if (to->bias && to->bias->dtype != rounding) return;
    if (to->activation) to->activation_rounding = rounding;
}

/* A sum is exact already if it is stored in the dtype that it is added in, which is f32 or f64. So
 * a backend that lacks the feature is asked for a sum of that dtype, and packing converts it. */
static inline void lower_exact_sum(lowered_call *lowered, needs *needed) {
    rms_call *to = &lowered->for_backend;
    const rms_dtype added_in = wider_dtype(wider_dtype(to->x->dtype, to->residual->dtype),
                                           wider_dtype(to->sum->dtype, RMS_F32));
    const bool is_declared = lowered->device->info.features & RMS_FEATURE_EXACT_SUM;
    if (is_declared && to->sum->dtype != added_in) return;
    to->exact_sum = false;
    needed->dtypes |= rms_dtype_feature(added_in);
    EACH_OPERAND (each, lowered) {
        if (each->role == RMS_SUM) each->for_backend.dtype = added_in;
    }
}

/* Passes on the direction's options, and then derives the fields that follow from them. */
INLINED void lower_options(const call_options *options, rms_direction direction,
                           lowered_call *lowered, needs *needed) {
    rms_call *to = &lowered->for_backend;
#define PASS_OPTION(number, field, c_type, forward, backward, backend, ...)                        \
    if (takes_option(direction, number) && has_effect(options, number)) {                          \
        WHEN(backend, to->field = options->field;)                                                 \
        needed->others |= rms_options[number].feature;                                             \
    }
    RMS_OPTION_LIST(PASS_OPTION)
#undef PASS_OPTION

    to->groups = group_count(options);
    to->accumulate &= lowered->reduced != NULL;
    /* These are rounded here, so that every backend uses the same numbers. */
    if (!(needed->dtypes & RMS_FEATURE_F64)) {
        if (needed->others & RMS_FEATURE_WEIGHT_OFFSET)
            to->weight_offset = rms_round(to->weight_offset, RMS_F32);
        if (needed->others & RMS_FEATURE_FACTOR) to->factor = rms_round(to->factor, RMS_F32);
    }
    if (to->early_rounding) derive_roundings(to);
    if (to->exact_sum) lower_exact_sum(lowered, needed);
}

static rms_status check_features(const rms_device *device, const needs *needed) {
    const uint64_t served_by_the_core = RMS_FEATURE_GROUPS | RMS_FEATURE_EXACT_SUM;
    uint64_t features = (needed->dtypes | needed->others) & ~served_by_the_core;
    const bool has_several_dtypes = needed->dtypes & (needed->dtypes - 1);
    if (has_several_dtypes) features |= RMS_FEATURE_MIXED_DTYPES;
    return features & ~device->info.features ? device_require(device, features) : RMS_OK;
}

INLINED rms_status lower_in_direction(const norm_call *call, rms_direction direction,
                                      lowered_call *lowered) {
    rms_call *to = &lowered->for_backend;
    memset(to, 0, sizeof *to);
    to->size = sizeof *to;
    to->direction = direction;
    to->stream = call->stream;

    needs needed = {.others = direction == RMS_BACKWARD ? RMS_FEATURE_BACKWARD : 0};
    TRY(lower_operands(call, direction, lowered, &needed));
    TRY(check_options(call));
    TRY(find_shape(call, &lowered->shape));
    to->rows = lowered->shape.rows;
    to->width = lowered->shape.width;
    lower_options(&call->options, direction, lowered, &needed);

    EACH_OPERAND (each, lowered) {
        each->broadcast_axes = lowered->shape.broadcast_axes[each->role];
        if (!each->is_output) continue;
        TRY(check_overlap(lowered, each));
        if (direction == RMS_BACKWARD && is_reduced(each->role))
            each->for_backend.dtype =
                reduced_dtype(lowered->device, each->for_backend.dtype, &needed);
    }
    return check_features(lowered->device, &needed);
}

/* Each direction gets its own copy of the code, without the other's operands and options. */
rms_status lower_call(const norm_call *call, lowered_call *lowered) {
    return call->direction == RMS_FORWARD ? lower_in_direction(call, RMS_FORWARD, lowered)
                                          : lower_in_direction(call, RMS_BACKWARD, lowered);
}
