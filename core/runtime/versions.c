#include "core/runtime/versions.h"

/* No struct will grow this large, so a larger size means that the caller left the field unset. */
enum { LARGEST_STRUCT = 4096 };

const char *rms_version(void) { return RMS_VERSION; }

rms_status refuse_newer(const char *type) {
    return FAIL(RMS_ERROR_UNSUPPORTED, "%s uses an option that rmsnorm %s does not have", type,
                RMS_VERSION);
}

rms_status rms_struct_read(const char *type, size_t first_size, const void *given,
                           size_t given_size, void *current, size_t current_size) {
    if (given_size < first_size || given_size > LARGEST_STRUCT)
        return FAIL(RMS_ERROR_ARGUMENT, "%s.size is %zu, but sizeof(%s) is %zu", type, given_size,
                    type, current_size);
    for (size_t i = current_size; i < given_size; i++)
        if (((const char *)given)[i]) return refuse_newer(type);
    memset(current, 0, current_size);
    memcpy(current, given, given_size < current_size ? given_size : current_size);
    return RMS_OK;
}
