// Turns a failure of the C library into a Python exception. docs/reference/python.md lists the
// exceptions.
#ifndef PYTHON_SUPPORT_ERRORS_H
#define PYTHON_SUPPORT_ERRORS_H

#include <rmsnorm/runtime.h>

#include "python/src/support/strings.h"

inline PyObject *exception_type(rms_status status) {
    switch (status) {
    case RMS_ERROR_ARGUMENT:
    case RMS_ERROR_NOT_FOUND: return PyExc_ValueError;
    case RMS_ERROR_UNSUPPORTED: return PyExc_NotImplementedError;
    case RMS_ERROR_MEMORY: return PyExc_MemoryError;
    default: return PyExc_RuntimeError;
    }
}

// Raises rms_last_error(). If one argument is to blame, the message starts with its name.
[[noreturn, gnu::cold]] inline void raise_error(rms_status status, const char *argument = nullptr) {
    if (argument) rms_set_error(status, "%s: %s", argument, rms_last_error());
    PyErr_SetObject(exception_type(status), decode(rms_last_error()).ptr());
    throw nb::python_error();
}

inline void require_ok(rms_status status, const char *argument = nullptr) {
    if (status != RMS_OK) raise_error(status, argument);
}

// Takes a format and its arguments, as printf does.
#define RAISE_VALUE_ERROR(...) raise_error(rms_set_error(RMS_ERROR_ARGUMENT, __VA_ARGS__))

#endif
