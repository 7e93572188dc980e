#include "native.h"

static PyObject *exception_type(rms_status status) {
    switch (status) {
    case RMS_ERROR_ARGUMENT:
    case RMS_ERROR_NOT_FOUND: return PyExc_ValueError;
    case RMS_ERROR_UNSUPPORTED: return PyExc_NotImplementedError;
    case RMS_ERROR_MEMORY: return PyExc_MemoryError;
    default: return PyExc_RuntimeError;
    }
}

void raise_error(rms_status status, const char *argument) {
    if (argument) rms_set_error(status, "%s: %s", argument, rms_last_error());
    PyErr_SetObject(exception_type(status), text(rms_last_error()).ptr());
    throw nb::python_error();
}

nb::object text(const char *bytes) {
    if (!bytes) return nb::none();
    PyObject *decoded = PyUnicode_DecodeFSDefault(bytes);
    if (!decoded) throw nb::python_error();
    return nb::steal(decoded);
}
