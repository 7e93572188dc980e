/* The slots that list, open and close devices.
 *
 * Opening a device does all the slow work, which is building the kernels. It also tells the core
 * what the device can compute, and promises only those numeric rules that its hardware can keep. */
#ifndef OPENCL_DEVICE_H
#define OPENCL_DEVICE_H

#include <CL/cl.h>
#include <rmsnorm/plugin.h>

#include "program.h"

/* The state of an open device. It holds a reference to its context and to its default queue. */
typedef struct opencl_device {
    cl_device_id id;
    cl_context context;
    cl_command_queue default_queue;
    program program;
} opencl_device;

/* Devices are numbered across all platforms, with the GPUs first. */
rms_status count_devices(int32_t *count, rms_error *error);

/* Opens a device in a new context. */
rms_status open_device(int32_t index, rms_device_info *info, void **state, rms_error *error);

/* Opens the device of an application's queue, in that queue's context. */
rms_status adopt_queue(void *queue, rms_device_info *info, void **state, rms_error *error);

void close_device(void *state);

/* The queue for the stream of a call, in which NULL stands for the default one. */
cl_command_queue queue_of(const opencl_device *device, void *stream);

#endif
