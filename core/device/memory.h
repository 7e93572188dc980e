/* A device's memory. The core does this work for host backends, and asks the others' slots. */
#ifndef CORE_MEMORY_H
#define CORE_MEMORY_H

#include "core/device/device.h"
#include "core/tensor/layout.h"

rms_status memory_allocate(rms_device *device, int64_t bytes, void **handle);
void memory_free(rms_device *device, void *handle);

/* Between layouts of one shape that share no element. These two are queued on the stream. */
rms_status memory_copy(rms_device *device, const layout *target, const layout *source,
                       void *stream);
typedef enum constant { CONSTANT_ZERO, CONSTANT_ONE } constant;
rms_status memory_fill(rms_device *device, const layout *target, constant value, void *stream);

/* Between a layout on the device and one of its shape in host memory. These two wait. */
rms_status memory_upload(rms_device *device, const layout *target, const layout *host,
                         void *stream);
rms_status memory_download(rms_device *device, const layout *host, const layout *source,
                           void *stream);

/* What a backend's copy slot does, for host memory. */
void host_copy(const rms_copy *copy);

#endif
