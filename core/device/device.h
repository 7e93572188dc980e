/* An open device. select.c picks one, and open_devices.c keeps the open ones. */
#ifndef CORE_DEVICE_H
#define CORE_DEVICE_H

#include "core/loader/plugin.h"

struct rms_device {
    rms_backend backend;
    void *state;
    rms_device_info info;
    const rms_backend *identity;
    int32_t index;
    char name[NAME_CAPACITY + 12];
    reference_count references;
    _Atomic(rms_device *) next;
    _Atomic(struct cached_scratch *) scratch; /* see scratch.c */
    _Atomic(void *) constants;                /* see memory.c */
};

rms_status device_count(const plugin *loaded, int32_t *count);
rms_status device_open(const plugin *loaded, int32_t index, rms_device **device);
rms_status device_adopt(const plugin *loaded, void *stream, rms_device **device);

static inline rms_device *device_retain(rms_device *device) {
    reference_add(&device->references);
    return device;
}

static inline bool device_is_host(const rms_device *device) {
    return device->backend.memory == RMS_MEMORY_HOST;
}

/* RMS_ERROR_UNSUPPORTED, naming what is missing, unless the device has all these features. */
rms_status device_require(const rms_device *device, uint64_t features);

/* RMS_ERROR_ARGUMENT, naming the fix, unless the backend works on this kind of memory. */
rms_status backend_check_memory(const rms_backend *backend, rms_memory memory);

/* Turns a slot's failure into ours. The slot was given `error` with an empty message. */
rms_status slot_failure(const char *backend, rms_status status, const rms_error *error);

static inline rms_status slot_result(const char *backend, rms_status status, rms_error *error) {
    return status == RMS_OK ? RMS_OK : slot_failure(backend, status, error);
}

#endif
