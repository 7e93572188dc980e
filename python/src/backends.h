// _native.backends, which describes every backend and its devices. It opens those devices in this
// process, so rmsnorm.backends calls it in another one.
#ifndef PYTHON_BACKENDS_H
#define PYTHON_BACKENDS_H

#include "python/src/support/nanobind.h"

void bind_backends(nb::module_ &module);

#endif
