// What the C library knows about operands, options, dtypes and model conventions, as plain Python
// data. Python code reads these in place of keeping lists of its own. _native.pyi describes them.
#ifndef PYTHON_TABLES_H
#define PYTHON_TABLES_H

#include "python/src/support/nanobind.h"

void bind_tables(nb::module_ &module);

#endif
