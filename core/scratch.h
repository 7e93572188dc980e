/* Scratch memory that a device keeps between calls. */
#ifndef CORE_SCRATCH_H
#define CORE_SCRATCH_H

#include "device.h"

typedef struct scratch scratch;

/* At least `bytes`, for this thread and stream alone until scratch_return. */
rms_status scratch_borrow(rms_device *device, int64_t bytes, void *stream, scratch **borrowed,
                          rms_buffer *buffer);
void scratch_return(scratch *borrowed);
void scratch_free_all(rms_device *device);

#endif
