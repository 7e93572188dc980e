/* The device of tests/check/remote.c as a plugin. With REMOTE_WAITS set, each forward takes until
 * standard input ends, so that a test decides how long the work is. */
#undef rms_plugin_entry
#include <stdlib.h>

#include "../check/remote.h"

static rms_status waiting_forward(void *state, const rms_call *call, rms_error *error) {
    while (getchar() != EOF) continue;
    return remote_entry(RMS_ABI_VERSION)->forward(state, call, error);
}

const rms_backend *rms_plugin_entry(uint32_t host_abi_version) {
    static rms_backend backend;
    backend = *remote_entry(host_abi_version);
    if (getenv("REMOTE_WAITS")) backend.forward = waiting_forward;
    return &backend;
}
