// _native.visit_cases and _native.revealing_inputs, which give inputs for an engine as NumPy
// arrays.
#ifndef PYTHON_CHECKING_CASES_H
#define PYTHON_CHECKING_CASES_H

#include "python/src/support/nanobind.h"

void bind_cases(nb::module_ &module);

#endif
