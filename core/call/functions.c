/* The functions of <rmsnorm/functions.h>. Each copies its caller's struct, which may be of any
 * version, into a norm_call, and passes that on. args.c does the same for rms_args. */
#include "common/structs.h"
#include "core/call/fields.h"
#include "core/runtime/versions.h"

/* These read from `args` into `call`, for the rows that a direction takes. */
#define FORWARD_OPERAND(role, field, forward, ...) WHEN(forward, call->tensors[role] = args->field;)
#define BACKWARD_OPERAND(role, field, forward, backward, ...)                                      \
    WHEN(backward, call->tensors[role] = args->field;)
#define FORWARD_OPTION(number, field, c_type, forward, ...)                                        \
    WHEN(forward, call->options.field = args->field;)
#define BACKWARD_OPTION(number, field, c_type, forward, backward, ...)                             \
    WHEN(backward, call->options.field = args->field;)

static rms_status read_forward(const rms_forward_args *args, norm_call *call) {
    rms_forward_args copy;
    READ_STRUCT(rms_forward_args, scratch_size, args, copy);
    if (USES_RESERVED(args)) return refuse_newer("rms_forward_args");
    *call = (norm_call){.direction = RMS_FORWARD,
                        .stream = args->stream,
                        .scratch = args->scratch,
                        .scratch_size = args->scratch_size};
    RMS_OPERAND_LIST(FORWARD_OPERAND)
    RMS_OPTION_LIST(FORWARD_OPTION)
    return RMS_OK;
}

static rms_status read_backward(const rms_backward_args *args, norm_call *call) {
    rms_backward_args copy;
    READ_STRUCT(rms_backward_args, scratch_size, args, copy);
    if (USES_RESERVED(args)) return refuse_newer("rms_backward_args");
    *call = (norm_call){.direction = RMS_BACKWARD,
                        .stream = args->stream,
                        .scratch = args->scratch,
                        .scratch_size = args->scratch_size};
    RMS_OPERAND_LIST(BACKWARD_OPERAND)
    RMS_OPTION_LIST(BACKWARD_OPTION)
    return RMS_OK;
}

rms_status rms_forward(const rms_forward_args *args) {
    norm_call call;
    TRY(read_forward(args, &call));
    return rms_call_run(&call);
}

rms_status rms_backward(const rms_backward_args *args) {
    norm_call call;
    TRY(read_backward(args, &call));
    return rms_call_run(&call);
}

rms_status rms_forward_scratch_size(const rms_forward_args *args, int64_t *bytes) {
    NOT_NULL(bytes);
    norm_call call;
    TRY(read_forward(args, &call));
    return rms_call_scratch_size(&call, bytes);
}

rms_status rms_backward_scratch_size(const rms_backward_args *args, int64_t *bytes) {
    NOT_NULL(bytes);
    norm_call call;
    TRY(read_backward(args, &call));
    return rms_call_scratch_size(&call, bytes);
}
