// Python strings from C strings.
#ifndef PYTHON_SUPPORT_STRINGS_H
#define PYTHON_SUPPORT_STRINGS_H

#include "python/src/support/nanobind.h"

// Decodes as os.fsdecode does, because paths and a plugin's text need not be UTF-8. NULL is None.
inline nb::object decode(const char *bytes) {
    if (!bytes) return nb::none();
    PyObject *decoded = PyUnicode_DecodeFSDefault(bytes);
    if (!decoded) throw nb::python_error();
    return nb::steal(decoded);
}

// Returns a string that is never freed. Keep it in a static variable: an attribute is looked up
// several times as fast by such a string as by a C string.
inline nb::handle interned(const char *name) { return PyUnicode_InternFromString(name); }

#endif
