/* A GPU backend with two devices, which notes each call that would start a driver as "PID SLOT" in
 * the file that RECORDER_LOG names. It computes nothing. */
#undef rms_plugin_entry
#include <rmsnorm/plugin.h>
#include <stdlib.h>
#include <unistd.h>

#include "mock.h"

static void record(const char *slot) {
    FILE *log = fopen(getenv("RECORDER_LOG"), "a");
    if (!log || fprintf(log, "%d %s\n", (int)getpid(), slot) < 0 || fclose(log) != 0) abort();
}

static rms_status count_devices(int32_t *count, rms_error *error) {
    (void)error;
    record("device_count");
    printf("[a driver's greeting, with no newline");
    (void)fflush(stdout);
    *count = 2;
    return RMS_OK;
}

static rms_status open_device(int32_t index, rms_device_info *info, void **state,
                              rms_error *error) {
    (void)state, (void)error;
    record("open");
    if (getenv("RECORDER_CRASHES")) abort();
    info->features = RMS_FEATURE_F32 | RMS_FEATURE_BF16;
    info->promises = RMS_PROMISE_ACCURATE;
    (void)snprintf(info->description, sizeof info->description, "card %d \xff", index);
    return RMS_OK;
}

const rms_backend *rms_plugin_entry(uint32_t host_abi_version) {
    static rms_backend backend;
    backend = *pretend_entry(host_abi_version);
    backend.name = "recorder";
    backend.priority = 1000;
    backend.device_count = count_devices;
    backend.open = open_device;
    backend.close = NULL;
    return &backend;
}
