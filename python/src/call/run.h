// Runs a call on its backend, without the GIL.
//
// The backend normally works on the arrays where they lie. Only if the user names a device backend
// for host arrays are they copied to that device, and the outputs back.
#ifndef PYTHON_CALL_RUN_H
#define PYTHON_CALL_RUN_H

#include <rmsnorm/args.h>

#include "python/src/call/python_call.h"

struct call_devices {
    rms_device *computing; // the device that runs the call
    rms_device *holding;   // the device whose tensors the arrays become, which is usually the same
};

// `backend` is a name, a path or None, and `location` is where x lies.
call_devices choose_devices(nb::handle backend, rms_location location);

// On the default queue, the call has finished on return. On any other, it is enqueued on that
// stream, and its scratch comes from that queue's allocator.
void run_call(rms_args &args, call_devices devices, const stream_queue &queue);

// Wraps the operands of a call that holds all of its outputs, and runs it on the default backend.
void run_held_tensors(python_call &call, const stream_queue &queue);

#endif
