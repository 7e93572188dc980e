/* The slots for streams. A stream is a cudaStream_t, and NULL is the legacy default stream. */
#ifndef CUDA_RUNTIME_STREAMS_H
#define CUDA_RUNTIME_STREAMS_H

#include <rmsnorm/plugin.h>

rms_status rms_cuda_synchronize(void *state, void *stream, rms_error *error);
rms_status rms_cuda_create_stream(void *state, void **stream, rms_error *error);
void rms_cuda_destroy_stream(void *state, void *stream);

/* Work that is queued after a hold waits until the hold is released. Only the conformance suite
 * uses these two. */
rms_status rms_cuda_hold_stream(void *state, void *stream, void **hold, rms_error *error);
void rms_cuda_release_hold(void *state, void *hold);

#endif
