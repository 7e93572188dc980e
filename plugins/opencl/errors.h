/* Turns OpenCL's errors into the status and the message that a slot returns. */
#ifndef OPENCL_ERRORS_H
#define OPENCL_ERRORS_H

#include <CL/cl.h>
#include <rmsnorm/plugin.h>

/* Returns RMS_OK for CL_SUCCESS. Any other result gets the message "cannot ACTION: ...". */
rms_status status_of(cl_int result, const char *action, rms_error *error);

#endif
