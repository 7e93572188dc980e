#include "copy.h"

#include <string.h>

#include "device.h"
#include "errors.h"
#include "kernels/params.h"

_Static_assert(MAX_RANK == RMS_MAX_RANK, "kernels/params.h must have the ABI's rank");

static copy_side side_of(const rms_strided *strided) {
    copy_side side = {.dtype = kernel_dtype(strided->dtype),
                      .offset = strided->buffer.offset / rms_dtype_size(strided->dtype)};
    memcpy(side.strides, strided->strides, sizeof side.strides);
    return side;
}

/* Describes everything but the source. */
static copy_params params_of(const rms_copy *copy) {
    copy_params params = {.target = side_of(&copy->target), .rank = copy->rank, .count = 1};
    for (int axis = 0; axis < copy->rank; axis++) {
        params.shape[axis] = copy->shape[axis];
        params.count *= copy->shape[axis];
    }
    return params;
}

static cl_int launch_copy(opencl_device *device, const rms_copy *copy, const copy_params *params,
                          void *source) {
    void *const buffers[] = {source, copy->target.buffer.handle};
    const kernel_launch launch = {.kernel = COPY_KERNEL,
                                  .params = params,
                                  .params_size = sizeof *params,
                                  .buffers = buffers,
                                  .buffer_count = sizeof buffers / sizeof *buffers,
                                  .work_groups = work_groups_for(&device->program, params->count)};
    return program_launch(&device->program, queue_of(device, copy->stream), &launch);
}

rms_status queue_copy(void *state, const rms_copy *copy, rms_error *error) {
    copy_params params = params_of(copy);
    params.source = side_of(&copy->source);
    const cl_int result = launch_copy(state, copy, &params, copy->source.buffer.handle);
    return status_of(result, "queue a copy", error);
}

rms_status queue_fill(void *state, const rms_copy *copy, float value, rms_error *error) {
    copy_params params = params_of(copy);
    params.source.dtype = ABSENT;
    params.fill_value = value;
    return status_of(launch_copy(state, copy, &params, NULL), "queue a fill", error);
}
