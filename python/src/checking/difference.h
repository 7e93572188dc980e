// _native.RunningDifference, which measures how far arrays are from each other, over any number of
// cases. It merges the cases as the C library's own cross-check does.
#ifndef PYTHON_CHECKING_DIFFERENCE_H
#define PYTHON_CHECKING_DIFFERENCE_H

#include <rmsnorm/check.h>

#include "python/src/support/nanobind.h"

// Returns the fields of an rmsnorm.Difference.
nb::dict describe_difference(const rms_difference &difference);

void bind_difference(nb::module_ &module);

#endif
