/* The slots. Each makes its GPU current, queues its work on the caller's stream, and steps back. */
#include <inttypes.h>
#include <semaphore.h>
#include <stdlib.h>

#include "gpu.h"

static cudaError_t launch(const gpu *device, const step *next, cudaStream_t stream) {
    cudaLaunchAttribute attributes[2];
    unsigned count = 0;
    if (device->limits.ptx_version >= 90) /* see wait_for_earlier_kernels */
        attributes[count++] =
            (cudaLaunchAttribute){.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                                  .val.programmaticStreamSerializationAllowed = 1};
    if (next->cluster > 1)
        attributes[count++] =
            (cudaLaunchAttribute){.id = cudaLaunchAttributeClusterDimension,
                                  .val.clusterDim = {(unsigned)next->cluster, 1, 1}};
    const cudaLaunchConfig_t config = {
        .gridDim = {(unsigned)next->grid_width, (unsigned)next->grid_height,
                    (unsigned)next->grid_depth},
        .blockDim = {(unsigned)next->threads, (unsigned)next->teams, 1},
        .dynamicSmemBytes = (size_t)next->shared_bytes,
        .stream = stream,
        .attrs = attributes,
        .numAttrs = count};
    void *arguments[] = {(void *)&next->job};
    return cudaLaunchKernelExC(&config, rms_cuda_address(next->kernel), arguments);
}

static cudaError_t launch_in_parts(const gpu *device, const step *whole, cudaStream_t stream) {
    cudaError_t result = cudaSuccess;
    for (int64_t slice = 0, group = 0; !result && group < whole->grid_depth;) {
        const step part = rms_cuda_launch_of(whole, slice, group, &device->limits);
        result = launch(device, &part, stream);
        slice = (slice + part.grid_height) % whole->grid_height;
        if (slice == 0) group += part.grid_depth;
    }
    return result;
}

static rms_status run(void *state, const rms_call *call, rms_error *error) {
    const gpu *device = state;
    if (call->rows > MAX_ROWS)
        return rms_fail(error, RMS_ERROR_UNSUPPORTED,
                        "%" PRId64 " rows are more than the %d of one call", call->rows, MAX_ROWS);
    plan work;
    rms_cuda_plan_call(&device->limits, call, &work);
    const char *name = work.steps[0].kernel->name;
    context_switch callers;
    cudaError_t result = rms_cuda_enter(device, &callers);
    for (const step *next = work.steps; !result && next < work.steps + work.count; next++) {
        name = next->kernel->name;
        result = launch_in_parts(device, next, call->stream);
    }
    return rms_cuda_status(rms_cuda_leave(device, &callers, result), error, "launch %s", name);
}

static int64_t scratch_size(void *state, const rms_call *call) {
    const gpu *device = state;
    return call->rows > MAX_ROWS ? 0 : rms_cuda_scratch_size(&device->limits, call);
}

static cudaError_t queue_copy(const gpu *device, const rms_copy *copy) {
    const rms_strided *source = &copy->source, *target = &copy->target;
    if (copy->rank == 1 && source->dtype == target->dtype && source->strides[0] == 1 &&
        target->strides[0] == 1)
        return cudaMemcpyAsync(rms_address(target->buffer), rms_address(source->buffer),
                               (size_t)(copy->shape[0] * rms_dtype_size(source->dtype)),
                               cudaMemcpyDeviceToDevice, copy->stream);
    const step elements = rms_cuda_plan_copy(copy, NULL);
    return launch(device, &elements, copy->stream);
}

static rms_status copy(void *state, const rms_copy *work, rms_error *error) {
    context_switch callers;
    cudaError_t result = rms_cuda_enter(state, &callers);
    if (!result) result = queue_copy(state, work);
    return rms_cuda_status(rms_cuda_leave(state, &callers, result), error, "copy on the GPU");
}

static rms_status fill(void *state, const rms_copy *work, float value, rms_error *error) {
    const step elements = rms_cuda_plan_copy(work, &value);
    context_switch callers;
    cudaError_t result = rms_cuda_enter(state, &callers);
    if (!result) result = launch(state, &elements, work->stream);
    return rms_cuda_status(rms_cuda_leave(state, &callers, result), error, "fill on the GPU");
}

/* Allocates if `bytes` is not 0, and else frees. Unless the thread relaxes its mode, either one
 * would fail while any stream is being captured, and spoil that capture. */
static cudaError_t manage_memory(const gpu *device, void **handle, int64_t bytes) {
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    context_switch callers;
    cudaError_t result = rms_cuda_enter(device, &callers);
    if (!result) result = cudaThreadExchangeStreamCaptureMode(&mode);
    if (result) return rms_cuda_leave(device, &callers, result);
    result = bytes ? cudaMalloc(handle, (size_t)bytes) : cudaFree(*handle);
    const cudaError_t restored = cudaThreadExchangeStreamCaptureMode(&mode);
    return rms_cuda_leave(device, &callers, result ? result : restored);
}

/* cudaFree waits for queued work. It fails only on a GPU that every other slot reports as lost. */
static void release(void *state, void *handle) { (void)manage_memory(state, &handle, 0); }

static rms_status allocate(void *state, int64_t bytes, void **handle, rms_error *error) {
    void *allocated = NULL;
    const cudaError_t result = manage_memory(state, &allocated, bytes);
    if (!result) *handle = allocated;
    if (result && allocated) release(state, allocated);
    return rms_cuda_status(result, error, "allocate %" PRId64 " bytes", bytes);
}

static rms_status transfer(void *state, void *target, const void *source, int64_t bytes,
                           enum cudaMemcpyKind kind, void *stream, rms_error *error) {
    context_switch callers;
    cudaError_t result = rms_cuda_enter(state, &callers);
    if (!result) result = cudaMemcpyAsync(target, source, (size_t)bytes, kind, stream);
    if (!result) result = cudaStreamSynchronize(stream);
    return rms_cuda_status(rms_cuda_leave(state, &callers, result), error, "%s %" PRId64 " bytes",
                           kind == cudaMemcpyHostToDevice ? "upload" : "download", bytes);
}

static rms_status upload(void *state, rms_buffer target, const void *host, int64_t bytes,
                         void *stream, rms_error *error) {
    return transfer(state, rms_address(target), host, bytes, cudaMemcpyHostToDevice, stream, error);
}

static rms_status download(void *state, void *host, rms_buffer source, int64_t bytes, void *stream,
                           rms_error *error) {
    return transfer(state, host, rms_address(source), bytes, cudaMemcpyDeviceToHost, stream, error);
}

static rms_status synchronize(void *state, void *stream, rms_error *error) {
    context_switch callers;
    cudaError_t result = rms_cuda_enter(state, &callers);
    if (!result) result = cudaStreamSynchronize(stream);
    return rms_cuda_status(rms_cuda_leave(state, &callers, result), error,
                           "finish the stream's work");
}

static rms_status create_stream(void *state, void **stream, rms_error *error) {
    cudaStream_t made = NULL;
    context_switch callers;
    cudaError_t result = rms_cuda_enter(state, &callers);
    if (!result) result = cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking);
    result = rms_cuda_leave(state, &callers, result);
    if (result && made) (void)cudaStreamDestroy(made);
    *stream = made;
    return rms_cuda_status(result, error, "create a stream");
}

static void destroy_stream(void *state, void *stream) {
    context_switch callers;
    const cudaError_t result = rms_cuda_enter(state, &callers);
    (void)rms_cuda_leave(state, &callers, result ? result : cudaStreamDestroy(stream));
}

static void await_release(void *hold) {
    while (sem_wait(hold) != 0) continue;
    free(hold);
}

static rms_status hold_stream(void *state, void *stream, void **hold, rms_error *error) {
    *hold = malloc(sizeof(sem_t));
    if (!*hold) return rms_fail(error, RMS_ERROR_MEMORY, "out of memory");
    sem_init(*hold, 0, 0);
    context_switch callers;
    cudaError_t result = rms_cuda_enter(state, &callers);
    if (!result) result = cudaLaunchHostFunc(stream, await_release, *hold);
    const cudaError_t left = rms_cuda_leave(state, &callers, result);
    if (result) free(*hold);
    if (left && !result) sem_post(*hold);
    return rms_cuda_status(left, error, "hold the stream");
}

static void release_hold(void *state, void *hold) {
    (void)state;
    sem_post(hold);
}

const rms_backend *rms_plugin_entry(uint32_t host_abi_version) {
    static const rms_backend backend = {
        .size = sizeof backend,
        .abi_version = RMS_ABI_VERSION,
        .name = BACKEND_NAME,
        .description = BACKEND_DESCRIPTION,
        .priority = BACKEND_PRIORITY,
        .memory = RMS_MEMORY_CUDA,
        .open = rms_cuda_open,
        .forward = run,
        .backward = run,
        .forward_without_affine = run,
        .backward_without_affine = run,
        .close = free,
        .device_count = rms_cuda_count,
        .scratch_size = scratch_size,
        .allocate = allocate,
        .free = release,
        .upload = upload,
        .download = download,
        .copy = copy,
        .synchronize = synchronize,
        .fill = fill,
        .create_stream = create_stream,
        .destroy_stream = destroy_stream,
        .hold_stream = hold_stream,
        .release_hold = release_hold,
        .rounds_dweight = true,
    };
    return host_abi_version >= RMS_ABI_VERSION ? &backend : NULL;
}
