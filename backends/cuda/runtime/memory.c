#include "runtime/memory.h"

#include <inttypes.h>

#include "runtime/context.h"
#include "runtime/errors.h"

typedef enum memory_action { ALLOCATE, FREE } memory_action;

/* Unless the thread relaxes its capture mode, cudaMalloc and cudaFree fail while any stream is
 * being captured, and they invalidate that capture. */
static cudaError_t in_relaxed_mode(memory_action action, void **address, int64_t bytes) {
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaError_t result = cudaThreadExchangeStreamCaptureMode(&mode);
    if (result != cudaSuccess) return result;
    result = action == ALLOCATE ? cudaMalloc(address, (size_t)bytes) : cudaFree(*address);
    const cudaError_t restored = cudaThreadExchangeStreamCaptureMode(&mode);
    return result != cudaSuccess ? result : restored;
}

rms_status rms_cuda_allocate(void *state, int64_t bytes, void **handle, rms_error *error) {
    void *address = NULL;
    saved_context saved;
    cudaError_t result = rms_cuda_enter(state, &saved);
    if (result == cudaSuccess) result = in_relaxed_mode(ALLOCATE, &address, bytes);
    result = rms_cuda_leave(state, &saved, result);
    if (result == cudaSuccess) {
        *handle = address;
    } else if (address) { /* a step after cudaMalloc failed */
        rms_cuda_free(state, address);
    }
    return rms_cuda_status(result, error, "allocate %" PRId64 " bytes", bytes);
}

/* cudaFree waits for queued work. It fails only on a GPU that every other slot reports as lost. */
void rms_cuda_free(void *state, void *handle) {
    saved_context saved;
    cudaError_t result = rms_cuda_enter(state, &saved);
    if (result == cudaSuccess) result = in_relaxed_mode(FREE, &handle, 0);
    (void)rms_cuda_leave(state, &saved, result);
}

static cudaError_t copy_and_wait(const gpu *device, void *target, const void *source, int64_t bytes,
                                 enum cudaMemcpyKind kind, cudaStream_t stream) {
    saved_context saved;
    cudaError_t result = rms_cuda_enter(device, &saved);
    if (result == cudaSuccess)
        result = cudaMemcpyAsync(target, source, (size_t)bytes, kind, stream);
    if (result == cudaSuccess) result = cudaStreamSynchronize(stream);
    return rms_cuda_leave(device, &saved, result);
}

rms_status rms_cuda_upload(void *state, rms_buffer target, const void *host, int64_t bytes,
                           void *stream, rms_error *error) {
    const cudaError_t result =
        copy_and_wait(state, rms_address(target), host, bytes, cudaMemcpyHostToDevice, stream);
    return rms_cuda_status(result, error, "upload %" PRId64 " bytes", bytes);
}

rms_status rms_cuda_download(void *state, void *host, rms_buffer source, int64_t bytes,
                             void *stream, rms_error *error) {
    const cudaError_t result =
        copy_and_wait(state, host, rms_address(source), bytes, cudaMemcpyDeviceToHost, stream);
    return rms_cuda_status(result, error, "download %" PRId64 " bytes", bytes);
}
