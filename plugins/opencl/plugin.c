/* A backend for any OpenCL 1.2 device, and the example of one with memory of its own. This file has
 * the vtable, and the slots for memory and streams. docs/plugins.md walks through it. */
#include "device.h"

static rms_status allocate(void *state, int64_t bytes, void **handle, rms_error *error) {
    const device *on = state;
    cl_int result;
    *handle = clCreateBuffer(on->context, CL_MEM_READ_WRITE, (size_t)bytes, NULL, &result);
    return status_of(result, "allocate a buffer", error);
}

/* OpenCL keeps the buffer for as long as queued work uses it. */
static void release(void *state, void *handle) {
    (void)state;
    clReleaseMemObject(handle);
}

static rms_status upload(void *state, rms_buffer target, const void *host, int64_t bytes,
                         void *stream, rms_error *error) {
    return status_of(clEnqueueWriteBuffer(queue_of(state, stream), target.handle, CL_TRUE,
                                          (size_t)target.offset, (size_t)bytes, host, 0, NULL,
                                          NULL),
                     "upload", error);
}

static rms_status download(void *state, void *host, rms_buffer source, int64_t bytes, void *stream,
                           rms_error *error) {
    return status_of(clEnqueueReadBuffer(queue_of(state, stream), source.handle, CL_TRUE,
                                         (size_t)source.offset, (size_t)bytes, host, 0, NULL, NULL),
                     "download", error);
}

static rms_status synchronize(void *state, void *stream, rms_error *error) {
    return status_of(clFinish(queue_of(state, stream)), "finish the queue's work", error);
}

static rms_status create_stream(void *state, void **stream, rms_error *error) {
    const device *on = state;
    cl_int result;
    *stream = clCreateCommandQueue(on->context, on->id, 0, &result);
    return status_of(result, "create a queue", error);
}

static void destroy_stream(void *state, void *stream) {
    (void)state;
    clReleaseCommandQueue(stream);
}

static rms_status hold_stream(void *state, void *stream, void **hold, rms_error *error) {
    const device *on = state;
    cl_int result;
    cl_event released = *hold = clCreateUserEvent(on->context, &result);
    if (!result) result = clEnqueueBarrierWithWaitList(queue_of(on, stream), 1, &released, NULL);
    if (result && released) clReleaseEvent(released);
    return status_of(result, "hold the queue", error);
}

static void release_hold(void *state, void *hold) {
    (void)state;
    clSetUserEventStatus(hold, CL_COMPLETE);
    clReleaseEvent(hold);
}

const rms_backend *rms_plugin_entry(uint32_t host_abi_version) {
    static const rms_backend backend = {
        .size = sizeof backend,
        .abi_version = RMS_ABI_VERSION,
        .name = "opencl",
        .description = "Any OpenCL 1.2 device; runs only when named",
        .priority = 0,
        .memory = RMS_MEMORY_OPENCL,
        .opaque_handles = true,

        .device_count = count_devices,
        .open = open_device,
        .adopt = adopt_queue,
        .close = close_device,

        .forward = queue_norm,
        .backward = queue_norm,
        .forward_without_affine = queue_norm,
        .backward_without_affine = queue_norm,
        .scratch_size = scratch_size,
        .copy = queue_copy,
        .fill = queue_fill,

        .allocate = allocate,
        .free = release,
        .upload = upload,
        .download = download,

        .synchronize = synchronize,
        .create_stream = create_stream,
        .destroy_stream = destroy_stream,
        .hold_stream = hold_stream,
        .release_hold = release_hold,
    };
    return host_abi_version >= RMS_ABI_VERSION ? &backend : NULL;
}
