/* Allocating, copying and filling a device's memory. For a host backend the core does this work
 * itself, and for any other it calls the backend's slots. Copies and fills are queued on the
 * stream, and do nothing for a layout with no elements. */
#ifndef CORE_DEVICE_MEMORY_H
#define CORE_DEVICE_MEMORY_H

#include "core/device/device.h"
#include "core/tensor/layout.h"

/* The memory is aligned to RMS_SCRATCH_ALIGNMENT. Freeing NULL does nothing. */
rms_status memory_allocate(rms_device *device, int64_t bytes, void **handle);
void memory_free(rms_device *device, void *handle);

/* The two layouts have the same shape and share no element. Their dtypes may differ. */
rms_status memory_copy(rms_device *device, const layout *target, const layout *source,
                       void *stream);

typedef enum fill_value { FILL_ZERO, FILL_ONE } fill_value;
rms_status memory_fill(rms_device *device, const layout *target, fill_value value, void *stream);

/* memory_copy for two layouts in host memory, where it cannot fail. */
void memory_copy_on_host(const layout *target, const layout *source);

#endif
