/* The functions of <rmsnorm/args.h>. An rms_args stores every option as a double, so reading one
 * checks that each value fits the field of norm_call that it goes into. */
#include <math.h>

#include "core/call/convention.h"
#include "core/call/options.h"
#include "core/call/shape.h"
#include "core/call/unrolled.h"
#include "core/runtime/versions.h"
#include "core/tensor/tensor.h"

/* A later version may fill the spare places of the arrays, or have another direction. */
static bool uses_later_version(const rms_args *args) {
    bool later = (unsigned)args->direction > RMS_BACKWARD;
    for (int r = RMS_ROLES; r < RMS_MAX_ROLES; r++) later |= args->tensors[r] != NULL;
    for (int o = RMS_OPTIONS; o < RMS_MAX_OPTIONS; o++) later |= args->options[o] != 0;
    return later;
}

static bool is_integer_within(double value, double lowest, double highest) {
    return value >= lowest && value <= highest && value == (double)(int64_t)value;
}

/* Converts the first normalized axis into the number of normalized dimensions. */
static rms_status read_axis(double axis, norm_call *call) {
    const rms_tensor *x = call->tensors[RMS_X];
    if (isnan(axis) || !x) return RMS_OK;
    const int32_t rank = x->layout.shape.rank;
    if (!is_integer_within(axis, -rank, rank - 1)) return refuse_axis(&x->layout.shape, axis);
    call->options.normalized_rank = axis < 0 ? -(int32_t)axis : rank - (int32_t)axis;
    return RMS_OK;
}

static inline rms_status read_option(int option, double value, norm_call *call) {
    const rms_option_type type = rms_options[option].type;
    if (type == RMS_AS_AXIS) return read_axis(value, call);
    if (value == 0) return RMS_OK;
    if (type == RMS_AS_CHOICE) TRY(check_choice(option, value));
    if (type == RMS_AS_DTYPE && !is_integer_within(value, 1, INT32_MAX))
        return FAIL(RMS_ERROR_ARGUMENT, "%s is %g, which is not an rms_dtype", option_name(option),
                    value);
    if (type == RMS_AS_ONE_AXIS && !is_integer_within(value, INT32_MIN, INT32_MAX))
        return FAIL(RMS_ERROR_ARGUMENT, "%s is %g, which is not an axis", option_name(option),
                    value);
    if (type == RMS_AS_COUNT && !is_integer_within(value, 1, 0x1p62))
        return FAIL(RMS_ERROR_ARGUMENT, "%s is %g, but must be a positive integer",
                    option_name(option), value);
    set_option_value(&call->options, option, value);
    return RMS_OK;
}

rms_status rms_call_from_args(const rms_args *args, norm_call *call) {
    rms_args copy;
    READ_STRUCT(rms_args, scratch_size, args, copy);
    if (uses_later_version(args)) return refuse_newer("rms_args");
    *call = (norm_call){.direction = args->direction,
                        .stream = args->stream,
                        .scratch = args->scratch,
                        .scratch_size = args->scratch_size};
    memcpy(call->tensors, args->tensors, sizeof call->tensors);
    memcpy(call->dtypes, args->dtypes, sizeof call->dtypes);
    UNROLLED EACH_OPTION (o) TRY(read_option(o, args->options[o], call));
    return RMS_OK;
}

void rms_call_to_args(const norm_call *call, rms_args *args) {
    args->direction = call->direction;
    memcpy(args->tensors, call->tensors, sizeof call->tensors);
    memcpy(args->dtypes, call->dtypes, sizeof call->dtypes);
    UNROLLED EACH_OPTION (o) args->options[o] = option_value(&call->options, o);
    const int32_t normalized_rank = call->options.normalized_rank;
    args->options[RMS_AXIS] = normalized_rank ? (double)-normalized_rank : NAN;
    args->stream = call->stream;
    args->scratch = call->scratch;
    args->scratch_size = call->scratch_size;
}

rms_status rms_args_follow_sized(size_t size, rms_args *args, const rms_convention *convention) {
    norm_call call;
    TRY(rms_call_from_args(args, &call));
    if (!call.tensors[RMS_X]) return FAIL(RMS_ERROR_ARGUMENT, "rms_args_follow: x is NULL");
    rms_convention checked;
    TRY(read_convention(size, convention, &checked));
    TRY(follow_convention(&call, &checked));
    const double axis_as_given = args->options[RMS_AXIS];
    rms_call_to_args(&call, args);
    args->options[RMS_AXIS] = axis_as_given;
    return RMS_OK;
}

rms_status rms_resolve(rms_args *args) {
    norm_call call;
    call_shape shape;
    TRY(rms_call_from_args(args, &call));
    TRY(rms_call_resolve(&call, &shape));
    rms_call_to_args(&call, args);
    return RMS_OK;
}

rms_status rms_run(const rms_args *args) {
    norm_call call;
    TRY(rms_call_from_args(args, &call));
    return rms_call_run(&call);
}

rms_status rms_scratch_size(const rms_args *args, int64_t *bytes) {
    NOT_NULL(bytes);
    norm_call call;
    TRY(rms_call_from_args(args, &call));
    return rms_call_scratch_size(&call, bytes);
}
