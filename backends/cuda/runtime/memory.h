/* The slots for device memory. A buffer's handle is its device address.
 *
 * Allocating and freeing are safe while a stream is being captured into a graph, which lets the
 * core allocate a call's scratch in the middle of a capture. */
#ifndef CUDA_RUNTIME_MEMORY_H
#define CUDA_RUNTIME_MEMORY_H

#include <rmsnorm/plugin.h>

rms_status rms_cuda_allocate(void *state, int64_t bytes, void **handle, rms_error *error);
void rms_cuda_free(void *state, void *handle);

rms_status rms_cuda_upload(void *state, rms_buffer target, const void *host, int64_t bytes,
                           void *stream, rms_error *error);
rms_status rms_cuda_download(void *state, void *host, rms_buffer source, int64_t bytes,
                             void *stream, rms_error *error);

#endif
