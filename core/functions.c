/* The ways into a call. Each reads its caller's struct, whichever version built it. */
#include <math.h>

#include "request.h"
#include "resolve.h"

static rms_status run(const rms_args *args, rms_direction direction, int64_t *scratch_size) {
    request work;
    TRY(request_validate(args, direction, &work));
    return request_dispatch(&work, scratch_size);
}

static inline double read_option(rms_option_type type, const void *field) {
    switch (type) {
    case RMS_AS_NUMBER: return *(const double *)field;
    case RMS_AS_AXIS: return *(const int32_t *)field ? -(double)*(const int32_t *)field : NAN;
    case RMS_AS_DTYPE: return *(const rms_dtype *)field;
    case RMS_AS_BOOL: return *(const bool *)field;
    case RMS_AS_CHOICE: return *(const int *)field;
    case RMS_AS_COUNT: return (double)*(const int64_t *)field;
    }
    return 0;
}

/* Inlined for each direction, and unrolled, so that the tables turn into plain moves. */
INLINE rms_status run_fields(const char *fields, rms_direction direction, rms_args *args,
                             int64_t *scratch_size) {
    UNROLLED for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        const size_t offset = rms_roles[r].field.in_args[direction];
        args->tensors[r] = offset ? *(const rms_tensor *const *)(fields + offset) : NULL;
    }
    UNROLLED for (int o = 0; o < RMS_OPTIONS; o++) {
        const size_t offset = rms_options[o].field.in_args[direction];
        args->options[o] = offset ? read_option(rms_options[o].type, fields + offset) : 0;
    }
    if (args->options[RMS_AXIS] > 0)
        return FAIL(RMS_ERROR_ARGUMENT, "normalized_rank is -%g, but cannot be negative",
                    args->options[RMS_AXIS]);
    return run(args, direction, scratch_size);
}

static rms_status forward(const rms_forward_args *args, int64_t *scratch_size) {
    rms_forward_args current;
    READ_STRUCT(rms_forward_args, scratch_size, args, current);
    rms_args general; /* only what is set here is read */
    general.stream = args->stream;
    general.scratch = args->scratch;
    general.scratch_size = args->scratch_size;
    return run_fields((const char *)args, RMS_FORWARD, &general, scratch_size);
}

static rms_status backward(const rms_backward_args *args, int64_t *scratch_size) {
    rms_backward_args current;
    READ_STRUCT(rms_backward_args, scratch_size, args, current);
    rms_args general;
    general.stream = args->stream;
    general.scratch = args->scratch;
    general.scratch_size = args->scratch_size;
    return run_fields((const char *)args, RMS_BACKWARD, &general, scratch_size);
}

static rms_status either(const rms_args *args, int64_t *scratch_size) {
    TRY(check_args_known(args));
    return run(args, args->direction, scratch_size);
}

rms_status rms_forward(const rms_forward_args *args) { return forward(args, NULL); }

rms_status rms_backward(const rms_backward_args *args) { return backward(args, NULL); }

rms_status rms_run(const rms_args *args) { return either(args, NULL); }

rms_status rms_forward_scratch_size(const rms_forward_args *args, int64_t *bytes) {
    NOT_NULL(bytes);
    return forward(args, bytes);
}

rms_status rms_backward_scratch_size(const rms_backward_args *args, int64_t *bytes) {
    NOT_NULL(bytes);
    return backward(args, bytes);
}

rms_status rms_scratch_size(const rms_args *args, int64_t *bytes) {
    NOT_NULL(bytes);
    return either(args, bytes);
}
