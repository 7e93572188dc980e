/* Moves values between host memory and a device. The two layouts have the same shape, and may have
 * any strides and dtypes. A transfer takes its turn on the stream, and is done when it returns. */
#ifndef CORE_DEVICE_TRANSFER_H
#define CORE_DEVICE_TRANSFER_H

#include "core/device/device.h"
#include "core/tensor/layout.h"

rms_status upload(rms_device *device, const layout *target, const layout *host, void *stream);
rms_status download(rms_device *device, const layout *host, const layout *source, void *stream);

/* Allocates packed host memory with the shape and dtype of `like`. Free the buffer's handle with
 * rms_free. */
rms_status allocate_host_staging(const layout *like, layout *staging);

#endif
