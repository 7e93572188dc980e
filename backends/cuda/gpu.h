/* Finding and opening a GPU, and working on it without disturbing the caller. */
#ifndef CUDA_GPU_H
#define CUDA_GPU_H

#include <cuda_runtime_api.h>

#include "plan.h"

typedef struct gpu {
    int32_t index;
    limits limits;
    /* The driver's own. cudaSetDevice cannot switch back: on a thread that had no context, going
     * back to device 0 would create one there. */
    int (*get_context)(void **context);
    int (*set_context)(void *context);
} gpu;

typedef struct context_switch {
    bool switched;
    void *context; /* the caller's */
} context_switch;

rms_status rms_cuda_count(int32_t *count, rms_error *error);
rms_status rms_cuda_open(int32_t index, rms_device_info *info, void **state, rms_error *error);

/* Makes the GPU current. Whatever that returns, leave follows: it puts the caller's device back,
 * and returns `result` or else its own failure. */
cudaError_t rms_cuda_enter(const gpu *device, context_switch *callers);
cudaError_t rms_cuda_leave(const gpu *device, const context_switch *callers, cudaError_t result);

/* The status for a result, with a message that starts "cannot ACTION". */
RMS_PRINTF(3)
rms_status rms_cuda_status(cudaError_t result, rms_error *error, const char *action, ...);

#endif
