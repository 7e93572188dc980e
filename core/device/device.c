#include "core/device/device.h"

#include "common/private_api.h"
#include "common/status.h"
#include "core/runtime/text.h"

rms_status slot_failure(const char *backend, rms_status status, const rms_error *error) {
    /* A plugin may return any number, and need not end its message with a zero. */
    if ((unsigned)status > RMS_ERROR_FORMAT) status = RMS_ERROR_DEVICE;
    return rms_set_error(status, "%s: %.*s", backend, (int)sizeof error->message,
                         *error->message ? error->message : rms_status_name(status));
}

const char *rms_device_name(const rms_device *device) { return device->name; }

rms_location rms_device_location(const rms_device *device) {
    return (rms_location){device->backend.memory, device->index};
}

const rms_device_info *rms_device_get_info(const rms_device *device) { return &device->info; }

rms_status rms_device_synchronize(rms_device *device, void *stream) {
    NOT_NULL(device);
    if (!device_is_host(device)) TRY_SLOT(device, synchronize, stream);
    return RMS_OK;
}

const rms_backend *rms_device_backend(const rms_device *device, void **state) {
    *state = device->state;
    return &device->backend;
}

rms_status rms_stream_create(rms_device *device, void **stream) {
    NOT_NULL(device);
    NOT_NULL(stream);
    void *made = NULL;
    if (!device_is_host(device)) {
        if (!device->backend.create_stream)
            return FAIL(RMS_ERROR_UNSUPPORTED, "%s cannot create a stream", device->name);
        TRY_SLOT(device, create_stream, &made);
    }
    *stream = made;
    return RMS_OK;
}

/* This waits for the stream first. A later stream may get the same handle, and with it the cached
 * scratch that this stream's work is still using. */
void rms_stream_destroy(rms_device *device, void *stream) {
    if (!stream) return;
    rms_error ignored;
    (void)device->backend.synchronize(device->state, stream, &ignored);
    device->backend.destroy_stream(device->state, stream);
}

rms_status device_require(const rms_device *device, uint64_t features) {
    const uint64_t missing = features & ~device->info.features;
    if (!missing) return RMS_OK;
    if (missing & RMS_FEATURE_BACKWARD)
        return FAIL(RMS_ERROR_UNSUPPORTED,
                    "%s does not support backward: it is a forward-only backend, so compute "
                    "gradients on another one, such as cpu",
                    device->name);
    char names[256] = "";
    for (uint64_t bit = 1; bit; bit <<= 1) {
        if (missing & bit)
            append(names, sizeof names, "%s%s", *names ? ", " : "", rms_feature_name(bit));
    }
    return FAIL(RMS_ERROR_UNSUPPORTED, "%s does not support %s", device->name, names);
}

rms_status backend_check_memory(const rms_backend *backend, rms_memory memory) {
    if (backend->memory == memory) return RMS_OK;
    if (memory == RMS_MEMORY_HOST)
        return FAIL(RMS_ERROR_ARGUMENT,
                    "%s cannot use host memory: choose a host backend or \"auto\", or copy the "
                    "data to the device first (rms_tensor_to)",
                    backend->name);
    return FAIL(RMS_ERROR_ARGUMENT,
                "%s cannot use memory of DLPack device type %d: choose that device's backend or "
                "\"auto\", or copy the data first (rms_tensor_to)",
                backend->name, memory);
}
