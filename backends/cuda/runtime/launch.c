#include "runtime/launch.h"

#include <inttypes.h>

#include "plan/copy.h"
#include "plan/pixels.h"
#include "plan/plan.h"
#include "runtime/context.h"
#include "runtime/errors.h"

/* The step's grid must be within the GPU's limits. */
static cudaError_t launch(const gpu *device, const step *work, cudaStream_t stream) {
    cudaLaunchAttribute attributes[2];
    unsigned attribute_count = 0;
    /* This lets the kernel start early: see wait_for_earlier_kernels in hardware.cuh. */
    if (device->limits.ptx_version >= PTX_HOPPER)
        attributes[attribute_count++] =
            (cudaLaunchAttribute){.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                                  .val.programmaticStreamSerializationAllowed = 1};
    if (work->cluster_blocks > 1)
        attributes[attribute_count++] =
            (cudaLaunchAttribute){.id = cudaLaunchAttributeClusterDimension,
                                  .val.clusterDim = {(unsigned)work->cluster_blocks, 1, 1}};
    const cudaLaunchConfig_t config = {
        .gridDim = {(unsigned)work->grid_x, (unsigned)work->grid_y, (unsigned)work->grid_z},
        .blockDim = {(unsigned)work->block_x, (unsigned)work->block_y, 1},
        .dynamicSmemBytes = (size_t)work->shared_bytes,
        .stream = stream,
        .attrs = attributes,
        .numAttrs = attribute_count};
    void *arguments[] = {(void *)&work->params};
    return cudaLaunchKernelExC(&config, kernel_address(work->kernel), arguments);
}

/* Goes through all the slices of some groups, and then on to the next groups. */
static cudaError_t launch_in_parts(const gpu *device, const step *whole, cudaStream_t stream) {
    int64_t slice = 0, group = 0;
    while (group < whole->grid_z) {
        const step part = rms_cuda_part_of_step(whole, slice, group, &device->limits);
        const cudaError_t result = launch(device, &part, stream);
        if (result != cudaSuccess) return result;
        slice += part.grid_y;
        if (slice == whole->grid_y) {
            slice = 0;
            group += part.grid_z;
        }
    }
    return cudaSuccess;
}

rms_status rms_cuda_norm(void *state, const rms_call *call, rms_error *error) {
    const gpu *device = state;
    if (call->rows > MAX_ROWS)
        return rms_fail(error, RMS_ERROR_UNSUPPORTED,
                        "%" PRId64 " rows are more than the %d of one call: split the batch",
                        call->rows, MAX_ROWS);
    plan work;
    rms_cuda_plan_call(&device->limits, call, &work);

    const step *current = &work.steps[0];
    saved_context saved;
    cudaError_t result = rms_cuda_enter(device, &saved);
    for (int i = 0; i < work.step_count && result == cudaSuccess; i++) {
        current = &work.steps[i];
        result = launch_in_parts(device, current, call->stream);
    }
    result = rms_cuda_leave(device, &saved, result);
    return rms_cuda_status(result, error, "launch %s", current->kernel->name);
}

int64_t rms_cuda_scratch_size(void *state, const rms_call *call) {
    const gpu *device = state;
    if (call->rows > MAX_ROWS) return 0; /* the call itself will be refused */
    return rms_cuda_plan_scratch_bytes(&device->limits, call);
}

bool rms_cuda_takes_channels_first(void *state, const rms_call *call) {
    const gpu *device = state;
    return rms_cuda_takes_pixels(&device->limits, call);
}

static cudaError_t queue_copy(const gpu *device, const rms_copy *copy) {
    const rms_strided *source = &copy->source, *target = &copy->target;
    const bool is_packed = copy->rank == 1 && source->strides[0] == 1 && target->strides[0] == 1;
    if (is_packed && source->dtype == target->dtype)
        return cudaMemcpyAsync(rms_address(target->buffer), rms_address(source->buffer),
                               (size_t)(copy->shape[0] * rms_dtype_size(source->dtype)),
                               cudaMemcpyDeviceToDevice, copy->stream);
    const step work = rms_cuda_plan_copy(copy);
    return launch(device, &work, copy->stream);
}

rms_status rms_cuda_copy(void *state, const rms_copy *copy, rms_error *error) {
    const gpu *device = state;
    saved_context saved;
    cudaError_t result = rms_cuda_enter(device, &saved);
    if (result == cudaSuccess) result = queue_copy(device, copy);
    result = rms_cuda_leave(device, &saved, result);
    return rms_cuda_status(result, error, "copy on the GPU");
}

rms_status rms_cuda_fill(void *state, const rms_copy *copy, float value, rms_error *error) {
    const gpu *device = state;
    const step work = rms_cuda_plan_fill(copy, value);
    saved_context saved;
    cudaError_t result = rms_cuda_enter(device, &saved);
    if (result == cudaSuccess) result = launch(device, &work, copy->stream);
    result = rms_cuda_leave(device, &saved, result);
    return rms_cuda_status(result, error, "fill on the GPU");
}
