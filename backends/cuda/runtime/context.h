/* The state of an open GPU, and how a slot works on it without disturbing the caller.
 *
 * CUDA sends each call to the thread's current device, which belongs to the application. So every
 * slot has this shape, and leaves the thread with the context that it had, or with none:
 *
 *     saved_context saved;
 *     cudaError_t result = rms_cuda_enter(device, &saved);
 *     if (result == cudaSuccess) result = ...;
 *     result = rms_cuda_leave(device, &saved, result);
 */
#ifndef CUDA_RUNTIME_CONTEXT_H
#define CUDA_RUNTIME_CONTEXT_H

#include <cuda_runtime_api.h>
#include <stdbool.h>

#include "plan/gpu_limits.h"

/* The `state` of the slots. It does not change once the GPU is open. */
typedef struct gpu {
    int32_t index;
    gpu_limits limits;
    /* The driver's cuCtxGetCurrent and cuCtxSetCurrent. cudaSetDevice cannot switch back: on a
     * thread that had no context, going back to device 0 would create one there. */
    int (*get_context)(void **context);
    int (*set_context)(void *context);
} gpu;

typedef struct saved_context {
    bool must_restore;
    void *context; /* the caller's, or NULL if it had none */
} saved_context;

/* Makes the GPU current. rms_cuda_leave must follow, even if this fails. */
cudaError_t rms_cuda_enter(const gpu *device, saved_context *saved);

/* Puts the caller's context back. Returns `result` if that is a failure, and otherwise the result
 * of restoring the context. */
cudaError_t rms_cuda_leave(const gpu *device, const saved_context *saved, cudaError_t result);

#endif
