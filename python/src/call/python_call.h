// One call from Python, on its way to becoming an rms_args. It is filled in by these steps:
//
//   keywords.h   reads the options, and notes which array was given for each role
//   operands.h   holds those arrays, and wraps them as tensors once the device is known
//   outputs.h    allocates the outputs that the caller did not give
//   run.h        runs the call
//
// prepared.h repeats a call on PyTorch tensors, and needs no keywords for that.
//
// The steps follow the tables of <rmsnorm/args.h>, so a new operand or option needs no change here.
#ifndef PYTHON_CALL_PYTHON_CALL_H
#define PYTHON_CALL_PYTHON_CALL_H

#include <array>
#include <optional>

#include <rmsnorm/args.h>

#include "python/src/arrays/held_array.h"
#include "python/src/arrays/library.h"

struct python_call {
    // A constructor of our own keeps compilers from clearing all of `held` for every call.
    python_call() : args(rms_args_defaults()) {}

    rms_args args;
    // By role. These are borrowed from the caller's arguments, and null where it gave none.
    std::array<nb::handle, RMS_ROLES> given;
    std::array<held_array, RMS_ROLES> held;
    // Empty if x was held without the help of its library.
    std::optional<array_library> x_library;
};

#endif
