/* Runs a call: decides how many threads it deserves, plans it, and runs the kernels on its shares.
 * A call cannot fail. Where threads are not to be had, the calling thread computes all of it. */
#ifndef CPU_RUN_H
#define CPU_RUN_H

#include "device.h"

/* The scratch that run_call needs, whether or not it gets its threads. */
int64_t scratch_bytes_for_call(const cpu_device *device, const rms_call *call);

void run_call(const cpu_device *device, const rms_call *call);

#endif
