// _native.check, which is rms_check on Python's arrays, with the report as a dict.
#ifndef PYTHON_CHECKING_CHECK_H
#define PYTHON_CHECKING_CHECK_H

#include "python/src/support/nanobind.h"

void bind_check(nb::module_ &module);

#endif
