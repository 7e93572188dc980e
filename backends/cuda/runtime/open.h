/* The slots that find and open GPUs.
 *
 * Opening a GPU loads every kernel and measures the GPU's limits, so that no later call has to wait
 * for either. A GPU that cannot be used is RMS_ERROR_UNAVAILABLE, with the reason. */
#ifndef CUDA_RUNTIME_OPEN_H
#define CUDA_RUNTIME_OPEN_H

#include <rmsnorm/plugin.h>

rms_status rms_cuda_device_count(int32_t *count, rms_error *error);
rms_status rms_cuda_open(int32_t index, rms_device_info *info, void **state, rms_error *error);
void rms_cuda_close(void *state);

#endif
