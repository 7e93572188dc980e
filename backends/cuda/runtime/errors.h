/* Turns CUDA's errors into the status and the message that a slot returns. */
#ifndef CUDA_RUNTIME_ERRORS_H
#define CUDA_RUNTIME_ERRORS_H

#include <cuda_runtime_api.h>
#include <rmsnorm/plugin.h>

/* Returns RMS_OK for cudaSuccess. Any other result gets the message "cannot ACTION: CAUSE", where
 * `action` is a printf format. The status is RMS_ERROR_MEMORY if the GPU is out of memory, and
 * otherwise RMS_ERROR_DEVICE. */
RMS_PRINTF(3)
rms_status rms_cuda_status(cudaError_t result, rms_error *error, const char *action, ...);

#endif
