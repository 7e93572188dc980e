// Imports the Python modules that stand beside this one. It does not assume that the package is
// called rmsnorm, because bench/run loads a second version of it under another name.
#ifndef PYTHON_SUPPORT_PACKAGE_H
#define PYTHON_SUPPORT_PACKAGE_H

#include "python/src/support/nanobind.h"

// rmsnorm._native itself. module.cpp sets this, and never releases it.
inline nb::handle native_module;

inline nb::module_ import_from_package(const char *name) {
    return nb::module_::import_(nb::str("{}.{}").format(native_module.attr("__package__"), name));
}

#endif
