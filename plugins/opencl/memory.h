/* The slots for device memory. The core addresses it as a cl_mem and an offset in bytes. */
#ifndef OPENCL_MEMORY_H
#define OPENCL_MEMORY_H

#include <rmsnorm/plugin.h>

rms_status allocate_buffer(void *state, int64_t bytes, void **handle, rms_error *error);
void free_buffer(void *state, void *handle);

/* Both run after the stream's earlier work, and return only when they are done with `host`. */
rms_status upload(void *state, rms_buffer target, const void *host, int64_t bytes, void *stream,
                  rms_error *error);
rms_status download(void *state, void *host, rms_buffer source, int64_t bytes, void *stream,
                    rms_error *error);

#endif
