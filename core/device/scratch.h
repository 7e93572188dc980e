/* A device keeps scratch buffers between calls, so that a repeated call allocates nothing.
 *
 * Host work is done when its call returns, so any idle buffer can serve the next call, and one that
 * is too small is replaced.
 *
 * On another device, the work is still queued when the call returns. A buffer therefore serves only
 * one stream, which orders its uses, and only one thread, since a handle such as
 * cudaStreamPerThread names another stream on each thread. Such a buffer is never replaced, because
 * a captured graph may point into it. Sizes are powers of two, so all outgrown buffers together are
 * smaller than the newest one.
 *
 * The cache takes no lock, so a call never waits for it and a forked child cannot find it held. */
#ifndef CORE_DEVICE_SCRATCH_H
#define CORE_DEVICE_SCRATCH_H

#include "core/device/device.h"

typedef struct cached_scratch cached_scratch;

/* Gives a buffer of at least `bytes`, which nobody else uses until scratch_return. */
rms_status scratch_borrow(rms_device *device, int64_t bytes, void *stream,
                          cached_scratch **borrowed, rms_buffer *buffer);
void scratch_return(cached_scratch *borrowed);

/* For a device that is closing. */
void scratch_free_all(rms_device *device);

#endif
