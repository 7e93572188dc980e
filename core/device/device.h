/* An open device: one backend's vtable, with the state that its `open` slot returned.
 *
 * A *slot* is one function pointer of that vtable.
 *
 * Tensors and modules each hold a reference, so a device stays open while anything is on it. The
 * fields that are not atomic never change after it opens, and any thread may read them. */
#ifndef CORE_DEVICE_DEVICE_H
#define CORE_DEVICE_DEVICE_H

#include <rmsnorm/device.h>

#include "core/loader/plugin.h"
#include "core/runtime/references.h"

struct rms_device {
    rms_backend backend;
    void *state;
    rms_device_info info;
    const rms_backend *identity; /* the plugin's own vtable, whose address tells plugins apart */
    int32_t index;
    char name[NAME_CAPACITY + sizeof ":2147483647"];
    reference_count references;
    _Atomic(rms_device *) next;               /* in the list of open_devices.c */
    _Atomic(struct cached_scratch *) scratch; /* the list that scratch.c keeps */
    _Atomic(void *) constants; /* the values that memory_fill copies from, once uploaded */
};

static inline rms_device *device_retain(rms_device *device) {
    reference_add(&device->references);
    return device;
}

static inline bool device_is_host(const rms_device *device) {
    return device->backend.memory == RMS_MEMORY_HOST;
}

/* Unless the device declares all of these features, gives RMS_ERROR_UNSUPPORTED and names those
 * that it lacks. */
rms_status device_require(const rms_device *device, uint64_t features);

/* Unless the backend works on this kind of memory, gives RMS_ERROR_ARGUMENT and says what to do. */
rms_status backend_check_memory(const rms_backend *backend, rms_memory memory);

/* Makes a slot's message the thread's error message, with the backend's name before it. The slot
 * must have been given `error` with an empty message, since it may fail without writing one. */
rms_status slot_failure(const char *backend, rms_status status, const rms_error *error);

static inline rms_status slot_result(const char *backend, rms_status status, rms_error *error) {
    return status == RMS_OK ? RMS_OK : slot_failure(backend, status, error);
}

/* Calls one of a device's slots with its state, these arguments and an rms_error. If the slot
 * fails, returns from the calling function. */
#define TRY_SLOT(device, slot, ...)                                                                \
    do {                                                                                           \
        rms_error error = {""};                                                                    \
        const rms_status status = (device)->backend.slot((device)->state, __VA_ARGS__, &error);    \
        if (status != RMS_OK) return slot_failure((device)->name, status, &error);                 \
    } while (0)

#endif
