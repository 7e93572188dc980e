/* Scratch memory that a device keeps between calls. */
#ifndef CORE_SCRATCH_H
#define CORE_SCRATCH_H

#include "core/device/device.h"

typedef struct cached_scratch cached_scratch;

/* At least `bytes`, for this thread and stream alone until scratch_return. */
rms_status scratch_borrow(rms_device *device, int64_t bytes, void *stream,
                          cached_scratch **borrowed, rms_buffer *buffer);
void scratch_return(cached_scratch *borrowed);
void scratch_free_all(rms_device *device);

#endif
