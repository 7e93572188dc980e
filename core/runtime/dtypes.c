#include "core/runtime/dtypes.h"

#include <strings.h>

#include "common/status.h"

#define NAMES_OF(dtype, name, long_name, ...) {dtype, name, long_name},
static const struct {
    rms_dtype dtype;
    const char *name, *long_name;
} dtypes[] = {RMS_DTYPES(NAMES_OF)};
enum { DTYPE_COUNT = sizeof dtypes / sizeof *dtypes };

const char *rms_dtype_name(rms_dtype dtype) {
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (dtypes[i].dtype == dtype) return dtypes[i].name;
    return dtype == RMS_DTYPE_NONE ? "none" : "unknown";
}

rms_dtype rms_dtype_named(const char *name) {
    for (int i = 0; name && i < DTYPE_COUNT; i++) {
        if (strcasecmp(name, dtypes[i].name) == 0 || strcasecmp(name, dtypes[i].long_name) == 0)
            return dtypes[i].dtype;
    }
    return RMS_DTYPE_NONE;
}

const char *rms_feature_name(uint64_t feature) {
    static const char *const names[] = {RMS_FEATURE_NAMES};
    for (size_t bit = 0; bit < sizeof names / sizeof *names; bit++)
        if (feature == UINT64_C(1) << bit) return names[bit];
    return "unknown";
}

rms_status check_dtype(rms_dtype dtype) {
    if (rms_dtype_feature(dtype)) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT, "dtype %#x is not f32, f16, bf16 or f64", (unsigned)dtype);
}
