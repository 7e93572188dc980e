// _native.explain, which is rms_explain on Python's arrays, with the explanation as a dict.
#ifndef PYTHON_CHECKING_EXPLAIN_H
#define PYTHON_CHECKING_EXPLAIN_H

#include "python/src/support/nanobind.h"

void bind_explain(nb::module_ &module);

#endif
