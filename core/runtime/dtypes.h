/* Rules about dtypes that several parts of the core share. dtypes.c also has the public functions
 * that name dtypes and features. */
#ifndef CORE_RUNTIME_DTYPES_H
#define CORE_RUNTIME_DTYPES_H

#include <rmsnorm/types.h>

/* Gives RMS_ERROR_ARGUMENT unless the value is one of RMS_DTYPES. */
rms_status check_dtype(rms_dtype dtype);

/* The narrowest dtype that holds the values of both. For f16 and bf16, that is f32. */
static inline rms_dtype wider_dtype(rms_dtype a, rms_dtype b) {
    if (a == b) return a;
    return a == RMS_F64 || b == RMS_F64 ? RMS_F64 : RMS_F32;
}

/* A parameter's gradient is a long sum, so it has at least 32 bits. */
static inline rms_dtype gradient_dtype(rms_dtype parameter) {
    return parameter == RMS_F64 ? RMS_F64 : RMS_F32;
}

#endif
