#include "core/call/passes.h"

#include "common/status.h"
#include "core/call/lower.h"
#include "core/call/shape.h"

/* An f64 operand stays, since it is what makes the pass compute in f64. */
static bool may_leave_out(const norm_call *call, rms_role input) {
    const rms_tensor *tensor = call->tensors[input];
    return !call->options.activation && !(tensor && rms_tensor_dtype(tensor) == RMS_F64);
}

static norm_call pass_for_dbias(norm_call call) {
    call.tensors[RMS_DX] = call.tensors[RMS_DSUM] = call.tensors[RMS_DWEIGHT] = NULL;
    if (may_leave_out(&call, RMS_WEIGHT)) {
        call.tensors[RMS_WEIGHT] = NULL;
        call.options.weight_offset = 0;
    }
    return call;
}

static norm_call pass_for_the_others(norm_call call) {
    call.tensors[RMS_DBIAS] = NULL;
    if (may_leave_out(&call, RMS_BIAS)) call.tensors[RMS_BIAS] = NULL;
    return call;
}

rms_status split_into_passes(const norm_call *call, call_passes *passes) {
    lowered_call lowered;
    TRY(lower_call(call, &lowered));
    norm_call whole = *call;
    name_row_axes(&lowered.shape, &whole.options);

    const rms_tensor *const *has = call->tensors;
    const axis_set *axes = lowered.shape.broadcast_axes;
    passes->count = 0;
    if (has[RMS_DBIAS] && (!has[RMS_WEIGHT] || axes[RMS_WEIGHT] == axes[RMS_BIAS])) {
        passes->calls[passes->count++] = whole;
        return RMS_OK;
    }
    if (has[RMS_DBIAS]) passes->calls[passes->count++] = pass_for_dbias(whole);
    if (has[RMS_DX] || has[RMS_DWEIGHT])
        passes->calls[passes->count++] = pass_for_the_others(whole);
    return RMS_OK;
}
