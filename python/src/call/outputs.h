// Allocates the outputs that a call was not given, and hands all outputs back to Python.
//
// Each output takes its shape from one input, its `like`, and a call has that output only if it has
// that input: with a weight, backward has a dweight. A new output is an array of that input's
// library. NumPy and PyTorch allocate it themselves. For any other library we allocate it, and the
// library adopts it through DLPack once it is written.
//
// A new output is packed in row-major order, except that with a channel axis, one that has x's
// shape also has x's layout.
#ifndef PYTHON_CALL_OUTPUTS_H
#define PYTHON_CALL_OUTPUTS_H

#include <bitset>
#include <vector>

#include "python/src/call/python_call.h"

class call_outputs {
  public:
    // Adds the missing outputs to a call whose operands are already tensors of this device.
    call_outputs(python_call &call, rms_device *device);

    // Returns a tuple of all the outputs of the call's direction, in the order of their roles, with
    // None for those that it lacks. The call must have finished, since adopting may copy.
    nb::object finish();

  private:
    nb::object allocate(rms_role role, rms_device *device);
    nb::object adopt(rms_role role, nb::handle memory) const;

    python_call &call_;
    const std::vector<rms_role> &roles_; // of the outputs of its direction
    std::array<nb::object, RMS_ROLES> arrays_;
    std::bitset<RMS_ROLES> needs_adoption_;
};

#endif
