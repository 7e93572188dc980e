// The module's functions that run forward and backward. _native.pyi describes them.
#ifndef PYTHON_FUNCTIONS_H
#define PYTHON_FUNCTIONS_H

#include "python/src/support/nanobind.h"

void bind_functions(nb::module_ &module);

#endif
