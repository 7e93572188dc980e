#include "core/device/memory.h"

/* Calls one of the backend's slots, and returns from the calling function if it fails. */
#define TRY_SLOT(device, slot, ...)                                                                \
    do {                                                                                           \
        rms_error error = {""};                                                                    \
        const rms_status status = (device)->backend.slot((device)->state, __VA_ARGS__, &error);    \
        TRY(slot_result((device)->name, status, &error));                                          \
    } while (0)

static const float constants[] = {[CONSTANT_ZERO] = 0, [CONSTANT_ONE] = 1};

rms_status memory_allocate(rms_device *device, int64_t bytes, void **handle) {
    if (device_is_host(device)) {
        *handle = host_allocate((size_t)bytes, RMS_SCRATCH_ALIGNMENT);
        return *handle ? RMS_OK : RMS_ERROR_MEMORY;
    }
    void *allocated = NULL;
    TRY_SLOT(device, allocate, bytes, &allocated);
    *handle = allocated;
    return RMS_OK;
}

void memory_free(rms_device *device, void *handle) {
    if (device_is_host(device)) {
        rms_free(handle);
    } else if (handle) {
        device->backend.free(device->state, handle);
    }
}

/* Drops dimensions of size 1, and merges neighbours that both sides step through as one. */
static rms_copy describe_copy(const layout *target, const layout *source, void *stream) {
    rms_copy copy = {.size = sizeof copy,
                     .shape = {1},
                     .source = {source->buffer, source->dtype, {1}},
                     .target = {target->buffer, target->dtype, {1}},
                     .stream = stream};
    int32_t last = -1;
    for (int32_t axis = 0; axis < target->shape.rank; axis++) {
        const int64_t size = target->shape.dims[axis];
        if (size == 1) continue;
        if (last >= 0 && copy.source.strides[last] == size * source->strides[axis] &&
            copy.target.strides[last] == size * target->strides[axis]) {
            copy.shape[last] *= size;
        } else {
            copy.shape[++last] = size;
        }
        copy.source.strides[last] = source->strides[axis];
        copy.target.strides[last] = target->strides[axis];
    }
    copy.rank = last < 0 ? 1 : last + 1;
    return copy;
}

static void copy_on_host(const layout *target, const layout *source) {
    const rms_copy copy = describe_copy(target, source, NULL);
    if (target->count > 0) host_copy(&copy);
}

rms_status memory_copy(rms_device *device, const layout *target, const layout *source,
                       void *stream) {
    if (device_is_host(device) || target->count == 0) {
        copy_on_host(target, source);
        return RMS_OK;
    }
    const rms_copy copy = describe_copy(target, source, stream);
    TRY_SLOT(device, copy, &copy);
    return RMS_OK;
}

/* A transfer moves packed bytes, so either side may need a packed twin in the device's dtype. */
typedef struct transfer {
    rms_device *owner; /* of `device_twin` */
    layout host, device;
    void *host_twin, *device_twin;
} transfer;

static rms_status transfer_begin(rms_device *device, const layout *host, const layout *remote,
                                 transfer *sides) {
    *sides = (transfer){.owner = device, .host = *host, .device = *remote};
    const int64_t bytes = remote->count * rms_dtype_size(remote->dtype);
    if (!layout_is_packed(host) || host->dtype != remote->dtype) {
        sides->host_twin = host_allocate((size_t)bytes, RMS_SCRATCH_ALIGNMENT);
        if (!sides->host_twin) return RMS_ERROR_MEMORY;
        sides->host =
            layout_packed((rms_buffer){sides->host_twin, 0}, remote->dtype, remote->shape);
    }
    if (!layout_is_packed(remote)) {
        TRY(memory_allocate(device, bytes, &sides->device_twin));
        sides->device =
            layout_packed((rms_buffer){sides->device_twin, 0}, remote->dtype, remote->shape);
    }
    return RMS_OK;
}

static void transfer_end(const transfer *sides) {
    rms_free(sides->host_twin);
    memory_free(sides->owner, sides->device_twin);
}

rms_status memory_upload(rms_device *device, const layout *target, const layout *host,
                         void *stream) {
    if (device_is_host(device) || host->count == 0)
        return memory_copy(device, target, host, stream);
    __attribute__((cleanup(transfer_end))) transfer sides;
    TRY(transfer_begin(device, host, target, &sides));
    if (sides.host_twin) copy_on_host(&sides.host, host);
    TRY_SLOT(device, upload, sides.device.buffer, rms_address(sides.host.buffer), sides.host.high,
             stream);
    if (sides.device_twin) TRY(memory_copy(device, target, &sides.device, stream));
    return rms_device_synchronize(device, stream);
}

rms_status memory_download(rms_device *device, const layout *host, const layout *source,
                           void *stream) {
    if (device_is_host(device) || host->count == 0)
        return memory_copy(device, host, source, stream);
    __attribute__((cleanup(transfer_end))) transfer sides;
    TRY(transfer_begin(device, host, source, &sides));
    if (sides.device_twin) TRY(memory_copy(device, &sides.device, source, stream));
    TRY_SLOT(device, download, rms_address(sides.host.buffer), sides.device.buffer, sides.host.high,
             stream);
    if (sides.host_twin) copy_on_host(host, &sides.host);
    return RMS_OK;
}

/* Uploaded on first use, so that merely opening a device allocates nothing on it. */
static rms_status upload_constants(rms_device *device) {
    const layout host = layout_packed((rms_buffer){(void *)constants, 0}, RMS_F32, RMS_SHAPE(2));
    layout remote = host;
    TRY(memory_allocate(device, sizeof constants, &remote.buffer.handle));
    const rms_status status = memory_upload(device, &remote, &host, NULL);
    void *none = NULL;
    if (status != RMS_OK ||
        !atomic_compare_exchange_strong(&device->constants, &none, remote.buffer.handle))
        memory_free(device, remote.buffer.handle);
    return status;
}

/* Unless the backend has a slot for it, a fill is a copy with zero strides. */
rms_status memory_fill(rms_device *device, const layout *target, constant value, void *stream) {
    if (target->count == 0) return RMS_OK;
    layout source = {.dtype = RMS_F32};
    double converted[1];
    if (device_is_host(device)) {
        rms_store(converted, target->dtype, 0, constants[value]);
        source = (layout){.buffer = {converted, 0}, .dtype = target->dtype};
    } else if (device->backend.fill) {
        const rms_copy copy = describe_copy(target, &source, stream);
        TRY_SLOT(device, fill, &copy, constants[value]);
        return RMS_OK;
    } else {
        if (!device->constants) TRY(upload_constants(device));
        source.buffer = (rms_buffer){device->constants, value * (int64_t)sizeof *constants};
    }
    return memory_copy(device, target, &source, stream);
}
