/* An open OpenCL device. A buffer's handle is a cl_mem, and a stream is a cl_command_queue. */
#ifndef OPENCL_DEVICE_H
#define OPENCL_DEVICE_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <pthread.h>
#include <rmsnorm/plugin.h>

typedef enum kernel_name { FORWARD, BACKWARD, FINISH_DWEIGHT, COPY, KERNELS } kernel_name;

typedef struct device {
    cl_device_id id;
    cl_context context;
    cl_command_queue queue; /* the default stream */
    size_t group_size;
    cl_kernel kernels[KERNELS];
    pthread_mutex_t launching; /* a cl_kernel holds its arguments, and all threads share it */
} device;

static inline cl_command_queue queue_of(const device *on, void *stream) {
    return stream ? stream : on->queue;
}

/* Turns OpenCL's result into a slot's. `doing` completes "cannot ...". */
rms_status status_of(cl_int result, const char *doing, rms_error *error);

/* --- device.c --- */

rms_status count_devices(int32_t *count, rms_error *error);
rms_status open_device(int32_t index, rms_device_info *info, void **state, rms_error *error);
rms_status adopt_queue(void *queue, rms_device_info *info, void **state, rms_error *error);
void close_device(void *state);

/* --- launch.c --- */

rms_status queue_norm(void *state, const rms_call *call, rms_error *error);
int64_t scratch_size(void *state, const rms_call *call);
rms_status queue_copy(void *state, const rms_copy *copy, rms_error *error);
rms_status queue_fill(void *state, const rms_copy *copy, float value, rms_error *error);

#endif
