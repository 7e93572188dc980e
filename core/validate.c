/* Every check that a backend is spared. */
#include "overlap.h"
#include "request.h"
#include "resolve.h"

/* Also gathers the features that the operands need: those of their `dtypes` apart. */
static rms_status list_operands(const rms_args *args, request *work, uint64_t *features,
                                uint64_t *dtypes) {
    const rms_direction direction = work->call.direction;
    const rms_tensor *x = args->tensors[RMS_X];
    if (!x) return tensor_check_has_values(x, "x");
    operand *added = work->operands;
    bool has_output = false;
    UNROLLED for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        const rms_role_info *role = &rms_roles[r];
        const rms_tensor *tensor = args->tensors[r];
        if (!role->field.in_args[direction] || (!tensor && !role->is_required)) continue;
        if (!tensor || !tensor->storage) return tensor_check_has_values(tensor, role->field.name);
        if (role->needs && !args->tensors[role->needs])
            return FAIL(RMS_ERROR_ARGUMENT, "%s is given, but %s is NULL", role->field.name,
                        rms_roles[role->needs].field.name);
        if (tensor->device != x->device)
            return FAIL(RMS_ERROR_ARGUMENT,
                        "%s is on %s, but x is on %s: move one with rms_tensor_to",
                        role->field.name, tensor->device->name, x->device->name);
        added->role = role;
        added->tensor = tensor;
        added->elements = &tensor->layout;
        added->passed.dtype = tensor->layout.dtype;
        if (r != RMS_DWEIGHT || tensor->layout.dtype == RMS_F64)
            *dtypes |= rms_dtype_feature(tensor->layout.dtype);
        *features |= role->feature;
        has_output |= role->is_output;
        *(const rms_operand **)((char *)&work->call + role->field.in_call) = &added++->passed;
    }
    work->count = (int)(added - work->operands);
    return has_output ? RMS_OK : FAIL(RMS_ERROR_ARGUMENT, "the call has no output: all are NULL");
}

/* Returns the features that the options need. */
static uint64_t pass_options(const rms_args *args, rms_call *call) {
    uint64_t features = 0;
    UNROLLED for (int o = 0; o < RMS_OPTIONS; o++) {
        const rms_option_info *option = &rms_options[o];
        if (args->options[o] == 0 || !option->field.in_args[call->direction]) continue;
        const double value = effective_option(args, o);
        void *field = (char *)call + option->field.in_call;
        switch (option->type) {
        case RMS_AS_NUMBER: *(double *)field = value; break;
        case RMS_AS_AXIS: break;
        case RMS_AS_DTYPE: *(rms_dtype *)field = (rms_dtype)value; break;
        case RMS_AS_BOOL: *(bool *)field = true; break;
        case RMS_AS_CHOICE: *(int *)field = (int)value; break;
        case RMS_AS_COUNT: *(int64_t *)field = (int64_t)value; break;
        }
        if (value != 0) features |= option->feature;
    }
    return features;
}

static rms_status check_overlap(const request *work, const operand *output) {
    const bool opaque = output->tensor->device->backend.opaque_handles;
    const layout *written = output->elements;
    if (!layout_is_packed(written) && layout_overlaps_itself(written))
        return FAIL(RMS_ERROR_ARGUMENT, "%s overlaps itself: its strides repeat an element",
                    output->role->field.name);
    for (const operand *other = work->operands; other < work->operands + work->count; other++) {
        if (other >= output && other->role->is_output) continue; /* that pair has its own turn */
        if (!spans_meet(written, other->elements, opaque)) continue;
        const bool may_coincide = !other->role->is_output && has_rows(output) && has_rows(other);
        if (may_coincide && layouts_coincide(written, other->elements, opaque)) continue;
        if (layouts_overlap(written, other->elements, opaque))
            return FAIL(RMS_ERROR_ARGUMENT, "%s overlaps %s%s", output->role->field.name,
                        other->role->field.name,
                        may_coincide ? " without being exactly the same elements" : "");
    }
    return RMS_OK;
}

/* The dtype in which the backend gets dweight. Packing converts it if the caller's differs. */
static rms_dtype dweight_dtype_for(const rms_device *device, const rms_operand *dweight,
                                   uint64_t dtypes) {
    if (dtypes & RMS_FEATURE_F64) return RMS_F64;
    const bool is_declared = device->info.features & rms_dtype_feature(dweight->dtype);
    return device->backend.rounds_dweight && is_declared ? dweight->dtype : RMS_F32;
}

rms_status request_validate(const rms_args *args, rms_direction direction, request *work) {
    rms_call *call = &work->call;
    memset(call, 0, sizeof *call);
    call->size = sizeof *call;
    call->direction = direction;
    call->stream = args->stream;
    work->args = args;
    row_split split;
    uint64_t features = 0, dtypes = 0;
    TRY(list_operands(args, work, &features, &dtypes));
    TRY(resolve_shapes(args, &split));
    work->normalized_rank = split.normalized_rank;
    call->rows = split.rows;
    call->width = split.width;

    features |= pass_options(args, call);
    for (const operand *each = work->operands; each < work->operands + work->count; each++)
        if (each->role->is_output) TRY(check_overlap(work, each));

    rms_operand *dweight = (rms_operand *)call->dweight;
    if (dweight) dweight->dtype = dweight_dtype_for(args->tensors[RMS_X]->device, dweight, dtypes);
    call->accumulate &= dweight != NULL;
    /* Rounded here, so that every backend adds the same number. */
    if (call->weight_offset != 0 && !(dtypes & RMS_FEATURE_F64))
        call->weight_offset = rms_round(call->weight_offset, RMS_F32);
    /* As in PyTorch, where a product of two 16-bit values has their dtype. */
    if (call->gate && call->gate_order == RMS_GATE_AFTER && call->weight &&
        call->weight->dtype == call->early_rounding)
        call->gate_rounding = call->early_rounding;
    call->groups += call->groups == 0;
    features &= ~(uint64_t)RMS_FEATURE_GROUPS; /* which dispatch.c can serve */
    if (dtypes & (dtypes - 1)) features |= RMS_FEATURE_MIXED_DTYPES;
    return device_require(args->tensors[RMS_X]->device, features | dtypes);
}
