/* A backend whose every text would disturb a terminal or a JSON report. It has two devices: the
 * first opens, takes only f32 and fails every call, and the second does not open. */
#include <rmsnorm/plugin.h>

/* An escape sequence, a newline, a C1 control, a change of direction, and invalid UTF-8. */
#define TEXT "\"quoted\" \x1b[2J \n \xc2\x9b \xe2\x80\xae \xff end"

static rms_status open_device(int32_t index, rms_device_info *info, void **state,
                              rms_error *error) {
    (void)state;
    if (index > 0) return rms_fail(error, RMS_ERROR_UNAVAILABLE, "%s", TEXT);
    info->features = RMS_FEATURE_F32;
    (void)snprintf(info->description, sizeof info->description, "%s", TEXT);
    return RMS_OK;
}

static rms_status count_devices(int32_t *count, rms_error *error) {
    (void)error;
    *count = 2;
    return RMS_OK;
}

static rms_status refuse(void *state, const rms_call *call, rms_error *error) {
    (void)state;
    (void)call;
    return rms_fail(error, RMS_ERROR_DEVICE, "%s", TEXT);
}

const rms_backend *rms_plugin_entry(uint32_t host_abi_version) {
    static const rms_backend backend = {.size = sizeof backend,
                                        .abi_version = RMS_ABI_VERSION,
                                        .name = "unruly",
                                        .description = TEXT,
                                        .memory = RMS_MEMORY_HOST,
                                        .open = open_device,
                                        .forward = refuse,
                                        .backward = refuse,
                                        .device_count = count_devices};
    (void)host_abi_version;
    return &backend;
}
