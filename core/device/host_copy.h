/* What a device backend's `copy` slot does, for host memory: a copy between any two layouts and
 * dtypes. Conversions round to nearest even, whatever the thread's floating-point mode is. */
#ifndef CORE_DEVICE_HOST_COPY_H
#define CORE_DEVICE_HOST_COPY_H

#include <rmsnorm/plugin.h>

void host_copy(const rms_copy *copy);

#endif
