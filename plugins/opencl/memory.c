#include "memory.h"

#include "device.h"
#include "errors.h"

rms_status allocate_buffer(void *state, int64_t bytes, void **handle, rms_error *error) {
    const opencl_device *device = state;
    cl_int result;
    *handle = clCreateBuffer(device->context, CL_MEM_READ_WRITE, (size_t)bytes, NULL, &result);
    return status_of(result, "allocate a buffer", error);
}

/* Queued work may still use the buffer. OpenCL keeps it for that long, so this need not wait. */
void free_buffer(void *state, void *handle) {
    (void)state;
    clReleaseMemObject(handle);
}

rms_status upload(void *state, rms_buffer target, const void *host, int64_t bytes, void *stream,
                  rms_error *error) {
    const cl_int result =
        clEnqueueWriteBuffer(queue_of(state, stream), target.handle, /*blocking_write=*/CL_TRUE,
                             (size_t)target.offset, (size_t)bytes, host, 0, NULL, NULL);
    return status_of(result, "upload", error);
}

rms_status download(void *state, void *host, rms_buffer source, int64_t bytes, void *stream,
                    rms_error *error) {
    const cl_int result =
        clEnqueueReadBuffer(queue_of(state, stream), source.handle, /*blocking_read=*/CL_TRUE,
                            (size_t)source.offset, (size_t)bytes, host, 0, NULL, NULL);
    return status_of(result, "download", error);
}
