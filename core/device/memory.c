#include "core/device/memory.h"

#include "common/status.h"
#include "core/device/host_copy.h"
#include "core/runtime/allocator.h"

static const float fill_values[] = {[FILL_ZERO] = 0, [FILL_ONE] = 1};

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

/* Describes a copy with as few axes as possible. It drops axes of size 1, and merges neighbouring
 * axes that both sides step through as through one. A single element is left with one axis. */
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

void memory_copy_on_host(const layout *target, const layout *source) {
    if (target->count == 0) return;
    const rms_copy copy = describe_copy(target, source, NULL);
    host_copy(&copy);
}

rms_status memory_copy(rms_device *device, const layout *target, const layout *source,
                       void *stream) {
    if (device_is_host(device)) {
        memory_copy_on_host(target, source);
    } else if (target->count > 0) {
        const rms_copy copy = describe_copy(target, source, stream);
        TRY_SLOT(device, copy, &copy);
    }
    return RMS_OK;
}

static rms_status upload_and_wait(rms_device *device, void *handle) {
    const rms_buffer target = {handle, 0};
    TRY_SLOT(device, upload, target, fill_values, sizeof fill_values, NULL);
    return rms_device_synchronize(device, NULL);
}

/* This waits until the first fill, so that merely opening a device allocates nothing on it. If two
 * threads get here at once, the slower one frees its copy. */
static rms_status upload_fill_values(rms_device *device) {
    void *handle = NULL, *none = NULL;
    TRY(memory_allocate(device, sizeof fill_values, &handle));
    const rms_status status = upload_and_wait(device, handle);
    if (status != RMS_OK || !atomic_compare_exchange_strong(&device->constants, &none, handle))
        memory_free(device, handle);
    return status;
}

/* Unless the backend has a slot for it, a fill is a copy from a source whose strides are all 0. */
rms_status memory_fill(rms_device *device, const layout *target, fill_value value, void *stream) {
    if (target->count == 0) return RMS_OK;
    layout source = {.dtype = RMS_F32};
    double element; /* has room for any dtype */
    if (device_is_host(device)) {
        rms_store(&element, target->dtype, 0, fill_values[value]);
        source = (layout){.buffer = {&element, 0}, .dtype = target->dtype};
    } else if (device->backend.fill) {
        const rms_copy copy = describe_copy(target, &source, stream);
        TRY_SLOT(device, fill, &copy, fill_values[value]);
        return RMS_OK;
    } else {
        if (!device->constants) TRY(upload_fill_values(device));
        source.buffer = (rms_buffer){device->constants, value * (int64_t)sizeof *fill_values};
    }
    return memory_copy(device, target, &source, stream);
}
