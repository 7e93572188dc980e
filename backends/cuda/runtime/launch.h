/* The slots that queue work on the caller's stream. None of them allocates or waits, so a CUDA
 * graph can capture them. */
#ifndef CUDA_RUNTIME_LAUNCH_H
#define CUDA_RUNTIME_LAUNCH_H

#include <rmsnorm/plugin.h>

/* Serves both directions, with a weight or without. */
rms_status rms_cuda_norm(void *state, const rms_call *call, rms_error *error);
int64_t rms_cuda_scratch_size(void *state, const rms_call *call);

bool rms_cuda_takes_channels_first(void *state, const rms_call *call);
rms_status rms_cuda_copy(void *state, const rms_copy *copy, rms_error *error);
rms_status rms_cuda_fill(void *state, const rms_copy *copy, float value, rms_error *error);

#endif
