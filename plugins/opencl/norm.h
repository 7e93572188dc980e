/* The slots for forward and backward. Each turns an rms_call into a kernel's arguments, and queues
 * the kernel on the call's stream. The core has already checked the call.
 *
 * A slot must neither allocate nor wait. So the memory that backward needs for dweight and dbias
 * comes from the core, which asks scratch_size beforehand. */
#ifndef OPENCL_NORM_H
#define OPENCL_NORM_H

#include <rmsnorm/plugin.h>

rms_status queue_forward(void *state, const rms_call *call, rms_error *error);
rms_status queue_backward(void *state, const rms_call *call, rms_error *error);
int64_t scratch_size(void *state, const rms_call *call);

#endif
