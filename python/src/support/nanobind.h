// nanobind, under the short name that its own documentation uses.
#ifndef PYTHON_SUPPORT_NANOBIND_H
#define PYTHON_SUPPORT_NANOBIND_H

#include <nanobind/nanobind.h>

namespace nb = nanobind;

#endif
