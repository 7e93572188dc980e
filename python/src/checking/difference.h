// _native.compare and _native.merge_differences, which measure how far one array is from another
// with the same code as the C library's own cross-check.
#ifndef PYTHON_CHECKING_DIFFERENCE_H
#define PYTHON_CHECKING_DIFFERENCE_H

#include <rmsnorm/check.h>

#include "python/src/support/nanobind.h"

// Returns the fields of an rmsnorm.Difference.
nb::dict describe_difference(const rms_difference &difference);

void bind_difference(nb::module_ &module);

#endif
