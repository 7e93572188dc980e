#include "streams.h"

#include "device.h"
#include "errors.h"

rms_status synchronize(void *state, void *stream, rms_error *error) {
    return status_of(clFinish(queue_of(state, stream)), "finish the queue's work", error);
}

rms_status create_stream(void *state, void **stream, rms_error *error) {
    const opencl_device *device = state;
    cl_int result;
    *stream = clCreateCommandQueue(device->context, device->id, 0, &result);
    return status_of(result, "create a queue", error);
}

void destroy_stream(void *state, void *stream) {
    (void)state;
    clReleaseCommandQueue(stream);
}

/* A hold is a user event, which a barrier in the queue waits for. */
rms_status hold_stream(void *state, void *stream, void **hold, rms_error *error) {
    const opencl_device *device = state;
    cl_int result;
    cl_event event = clCreateUserEvent(device->context, &result);
    if (result != CL_SUCCESS) return status_of(result, "create an event", error);
    result = clEnqueueBarrierWithWaitList(queue_of(device, stream), 1, &event, NULL);
    if (result != CL_SUCCESS) {
        clReleaseEvent(event);
        return status_of(result, "hold the queue", error);
    }
    *hold = event;
    return RMS_OK;
}

void release_hold(void *state, void *hold) {
    (void)state;
    clSetUserEventStatus(hold, CL_COMPLETE);
    clReleaseEvent(hold);
}
