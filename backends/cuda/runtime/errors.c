#include "runtime/errors.h"

#include <stdarg.h>
#include <stdio.h>

rms_status rms_cuda_status(cudaError_t result, rms_error *error, const char *action, ...) {
    if (result == cudaSuccess) return RMS_OK;
    char action_text[128];
    va_list arguments;
    va_start(arguments, action);
    (void)vsnprintf(action_text, sizeof action_text, action, arguments);
    va_end(arguments);
    const rms_status status =
        result == cudaErrorMemoryAllocation ? RMS_ERROR_MEMORY : RMS_ERROR_DEVICE;
    return rms_fail(error, status, "cannot %s: %s (%s)", action_text, cudaGetErrorString(result),
                    cudaGetErrorName(result));
}
