/* The slots that copy and fill on the device, with the kernel in kernels/copy.cl.
 *
 * The core builds much on these: converting dtypes, packing operands whose layout the norm's
 * kernels do not take, and zeroing gradients. Both only queue their work. */
#ifndef OPENCL_COPY_H
#define OPENCL_COPY_H

#include <rmsnorm/plugin.h>

rms_status queue_copy(void *state, const rms_copy *copy, rms_error *error);
rms_status queue_fill(void *state, const rms_copy *copy, float value, rms_error *error);

#endif
