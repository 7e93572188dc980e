#include "runtime/context.h"

/* The casts in this file hold because, for what can go wrong in these two calls of the driver, its
 * codes are the same as the runtime's. */

cudaError_t rms_cuda_enter(const gpu *device, saved_context *saved) {
    *saved = (saved_context){0};
    cudaError_t result = (cudaError_t)device->get_context(&saved->context);
    if (result != cudaSuccess) return result;
    if (saved->context) {
        int current_index;
        result = cudaGetDevice(&current_index);
        if (result != cudaSuccess || current_index == device->index) return result;
    }
    saved->must_restore = true;
    return cudaSetDevice(device->index);
}

cudaError_t rms_cuda_leave(const gpu *device, const saved_context *saved, cudaError_t result) {
    if (!saved->must_restore) return result;
    const cudaError_t restored = (cudaError_t)device->set_context(saved->context);
    return result != cudaSuccess ? result : restored;
}
