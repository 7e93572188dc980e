// A prepared call repeats a call on PyTorch tensors that Python has already checked and run once.
//
// It records the arguments of some Python function, and the call of the C library that they led to.
// When that function gets arguments that are alike, the prepared call allocates the outputs and
// runs at once. Two lists of arguments are alike if their tensors pass a test that Python supplies,
// and all their other items are equal. rmsnorm/torch/_ops/prepared.py explains why that is enough.
#ifndef PYTHON_CALL_PREPARED_H
#define PYTHON_CALL_PREPARED_H

#include "python/src/support/nanobind.h"

// _native.pyi describes the arguments of these two.
nb::capsule prepare_call(const nb::tuple &constants, const nb::dict &operand_positions,
                         nb::object accepts_tensors, const nb::list &outputs, nb::bytes options,
                         nb::object queue_of);
nb::object run_prepared(nb::handle calls, nb::handle arguments);

#endif
