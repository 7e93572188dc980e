/* Resolving checks what a call means, whichever device gets it, and fills in its defaults: the
 * row's axes, and the dtypes of its outputs. Nothing here reads a device. */
#include "common/status.h"
#include "core/call/options.h"
#include "core/call/shape.h"
#include "core/call/unrolled.h"
#include "core/runtime/dtypes.h"
#include "core/tensor/tensor.h"

/* `dtypes` holds those of the earlier roles. Returns RMS_DTYPE_NONE if the call lacks the input
 * that this output belongs to. */
static rms_dtype default_dtype(rms_role output, const rms_dtype *dtypes) {
    const rms_dtype x = dtypes[RMS_X], of_input = dtypes[rms_roles[output].like];
    if (!of_input) return RMS_DTYPE_NONE;
    if (output == RMS_SUM) return wider_dtype(x, of_input);
    if (is_reduced(output))
        return gradient_dtype(wider_dtype(wider_dtype(x, of_input), dtypes[RMS_DX]));
    return of_input;
}

rms_status rms_call_resolve(norm_call *call, call_shape *shape) {
    if (!call->tensors[RMS_X]) return FAIL(RMS_ERROR_ARGUMENT, "x is NULL");
    TRY(check_options(call));
    TRY(find_shape(call, shape));
    UNROLLED EACH_ROLE (r) {
        if (call->dtypes[r]) TRY(check_dtype(call->dtypes[r]));
    }
    UNROLLED EACH_OPTION (o) {
        if (!has_effect(&call->options, o)) set_option_value(&call->options, o, 0);
    }
    name_row_axes(shape, &call->options);
    UNROLLED EACH_ROLE (r) {
        const rms_dtype by_default =
            rms_roles[r].is_output ? default_dtype(r, call->dtypes) : RMS_DTYPE_NONE;
        if (call->tensors[r]) {
            call->dtypes[r] = call->tensors[r]->layout.dtype;
        } else if (!by_default || !call->dtypes[r]) {
            call->dtypes[r] = by_default;
        }
    }
    return RMS_OK;
}
