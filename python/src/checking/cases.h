// _native.visit_cases, which hands the conformance cases to a Python function as NumPy arrays.
#ifndef PYTHON_CHECKING_CASES_H
#define PYTHON_CHECKING_CASES_H

#include "python/src/support/nanobind.h"

void bind_cases(nb::module_ &module);

#endif
