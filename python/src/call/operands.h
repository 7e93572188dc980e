// Turns the arrays that a call was given into the tensors of its rms_args. That takes two steps,
// because the device is chosen by where x turns out to lie: first hold them, and then wrap them.
#ifndef PYTHON_CALL_OPERANDS_H
#define PYTHON_CALL_OPERANDS_H

#include "python/src/call/python_call.h"

// Holds arrays of any library. `output_access` is `write` for a call that will run, and `read` if
// the outputs are another engine's results that are to be judged.
void hold_arrays(python_call &call, access_mode output_access);

// Holds PyTorch tensors that the caller has already found fit for use, with no call into Python.
// Only an input that is not aligned needs one, to copy it.
void hold_torch_tensors(python_call &call);

// These need the arrays to be held.
inline rms_location location_of_x(const python_call &call) { return call.held[RMS_X].location(); }
stream_queue queue_of_x(const python_call &call);
void wrap_operands(python_call &call, rms_device *device);

// The name under which the public functions take an array to write this output into.
const char *destination_name(rms_role output);

#endif
