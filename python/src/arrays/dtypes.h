// Converts an rms_dtype to the forms that Python and DLPack use, and back.
#ifndef PYTHON_ARRAYS_DTYPES_H
#define PYTHON_ARRAYS_DTYPES_H

#include <dlpack/dlpack.h>
#include <rmsnorm/types.h>

#include "python/src/support/strings.h"

// For messages.
#define SUPPORTED_DTYPES "float16, bfloat16, float32 or float64"

// The name that array libraries use, such as "bfloat16". It is NULL for RMS_DTYPE_NONE.
inline const char *long_dtype_name(rms_dtype dtype) {
#define NAME_IF_EQUAL(value, name, long_name, ...)                                                 \
    if (dtype == (value)) return long_name;
    RMS_DTYPES(NAME_IF_EQUAL)
#undef NAME_IF_EQUAL
    return nullptr;
}

// That name as a string, or None.
inline nb::object dtype_to_python(rms_dtype dtype) { return decode(long_dtype_name(dtype)); }

// The low byte of an rms_dtype is DLPack's type code, and the next byte is its number of bits.
inline DLDataType dtype_to_dlpack(rms_dtype dtype) {
    DLDataType converted;
    converted.code = static_cast<uint8_t>(dtype & 0xff);
    converted.bits = static_cast<uint8_t>(dtype >> 8);
    converted.lanes = 1;
    return converted;
}

inline bool is_supported(DLDataType dtype) {
    const auto candidate = static_cast<rms_dtype>(dtype.code | dtype.bits << 8);
    return dtype.lanes == 1 && rms_dtype_feature(candidate) != 0;
}

#endif
