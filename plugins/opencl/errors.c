#include "errors.h"

/* A caller may recover from these by freeing something, or by asking for less. */
static bool is_out_of_memory(cl_int result) {
    return result == CL_MEM_OBJECT_ALLOCATION_FAILURE || result == CL_OUT_OF_HOST_MEMORY ||
           result == CL_OUT_OF_RESOURCES || result == CL_INVALID_BUFFER_SIZE;
}

rms_status status_of(cl_int result, const char *action, rms_error *error) {
    if (result == CL_SUCCESS) return RMS_OK;
    const rms_status status = is_out_of_memory(result) ? RMS_ERROR_MEMORY : RMS_ERROR_DEVICE;
    return rms_fail(error, status, "cannot %s: OpenCL error %d", action, result);
}
