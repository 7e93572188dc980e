#include "core/device/open_devices.h"

#include "common/private_api.h"
#include "common/status.h"
#include "core/device/lock.h"
#include "core/device/memory.h"
#include "core/device/scratch.h"
#include "core/runtime/text.h"

#define OR_FEATURE(dtype, name, long_name, fraction, feature) | (feature)
enum { DTYPE_FEATURES = 0 RMS_DTYPES(OR_FEATURE) };

/* The list changes only under the lock, and each change is one store of a finished device. So the
 * child of a fork finds a whole list, even if another thread held the lock at that moment. */
static _Atomic(rms_device *) open_devices;

rms_status device_count(const plugin *loaded, int32_t *count) {
    const rms_backend *backend = &loaded->backend;
    int32_t found = 1;
    if (backend->device_count) {
        rms_error error = {""};
        const bool locked = device_lock();
        const rms_status status = backend->device_count(&found, &error);
        device_unlock(locked);
        TRY(slot_result(backend->name, status, &error));
    }
    if (found < 1) return FAIL(RMS_ERROR_UNAVAILABLE, "%s has no device", backend->name);
    *count = found;
    return RMS_OK;
}

static rms_device *find_open(const plugin *loaded, int32_t index) {
    rms_device *device = open_devices;
    while (device && (device->identity != loaded->identity || device->index != index))
        device = device->next;
    return device;
}

/* Completes what the plugin has declared. If that is of no use, this closes the plugin's state. */
static rms_status accept_info(rms_device *device) {
    rms_device_info *info = &device->info;
    /* The plugin may have overwritten the size, or left the description without a terminator. */
    info->size = sizeof *info;
    info->description[sizeof info->description - 1] = '\0';
    info->features &= ~(uint64_t)RMS_FEATURE_BACKWARD;
    if (device->backend.backward) info->features |= RMS_FEATURE_BACKWARD;
    if (info->features & DTYPE_FEATURES) return RMS_OK;
    if (device->backend.close) device->backend.close(device->state);
    return FAIL(RMS_ERROR_UNAVAILABLE,
                "%s declares no dtype, so it can take no call: its `open` must set info->features "
                "to RMS_FEATURE_F32, or to those of the dtypes that it has",
                device->name);
}

/* Opens a device and adds it to the list. The caller holds the lock. */
static rms_status open_new(const plugin *loaded, int32_t index, void *adopted_stream,
                           rms_device **result) {
    rms_device *device = rms_allocate(1, sizeof *device);
    if (!device) return RMS_ERROR_MEMORY;
    device->backend = loaded->backend;
    device->identity = loaded->identity;
    device->index = index;
    device->references = 1;
    device->info.size = sizeof device->info;
    append(device->name, sizeof device->name, "%s", device->backend.name);
    if (index != 0 || !device_is_host(device))
        append(device->name, sizeof device->name, ":%d", index);

    rms_error error = {""};
    rms_status status =
        adopted_stream
            ? device->backend.adopt(adopted_stream, &device->info, &device->state, &error)
            : device->backend.open(index, &device->info, &device->state, &error);
    status = status == RMS_OK ? accept_info(device) : slot_failure(device->name, status, &error);
    if (status != RMS_OK) {
        rms_free(device);
        return status;
    }
    device->next = open_devices;
    open_devices = device;
    *result = device;
    return RMS_OK;
}

rms_status device_open(const plugin *loaded, int32_t index, rms_device **device) {
    int32_t count;
    TRY(device_count(loaded, &count));
    if (index < 0 || index >= count)
        return FAIL(RMS_ERROR_NOT_FOUND, "%s has no device %d: it has %d, numbered from 0",
                    loaded->backend.name, index, count);
    const bool locked = device_lock();
    rms_device *shared = find_open(loaded, index);
    if (shared) *device = device_retain(shared);
    const rms_status status = shared ? RMS_OK : open_new(loaded, index, NULL, device);
    device_unlock(locked);
    return status;
}

rms_status rms_device_open_beside(const rms_device *open, int32_t index, rms_device **device) {
    NOT_NULL(open);
    NOT_NULL(device);
    return device_open(&(plugin){open->identity, open->backend}, index, device);
}

rms_status device_adopt(const plugin *loaded, void *stream, rms_device **device) {
    if (!loaded->backend.adopt)
        return FAIL(RMS_ERROR_UNSUPPORTED,
                    "%s adopts no context: open it, and pass your stream to each call",
                    loaded->backend.name);
    int32_t index; /* the first free one after those of the ordinary devices */
    TRY(device_count(loaded, &index));
    const bool locked = device_lock();
    while (find_open(loaded, index)) index++;
    const rms_status status = open_new(loaded, index, stream, device);
    device_unlock(locked);
    return status;
}

/* The caller holds the lock. */
static void close_device(rms_device *device) {
    _Atomic(rms_device *) *link = &open_devices;
    while (*link != device) link = &(*link)->next;
    *link = device->next;
    scratch_free_all(device);
    memory_free(device, device->constants);
    if (device->backend.close) device->backend.close(device->state);
    rms_free(device);
}

void rms_device_release(rms_device *device) {
    if (!device) return;
    /* A slow open may be holding the lock, so take it only to drop the last reference. */
    for (int64_t count = device->references; count > 1;) {
        if (atomic_compare_exchange_weak(&device->references, &count, count - 1)) return;
    }
    const bool locked = device_lock();
    if (reference_drop(&device->references)) close_device(device);
    device_unlock(locked);
}
