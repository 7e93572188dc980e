#include "core/device/transfer.h"

#include "common/status.h"
#include "core/device/memory.h"
#include "core/runtime/allocator.h"

rms_status allocate_host_staging(const layout *like, layout *staging) {
    const int64_t bytes = like->count * rms_dtype_size(like->dtype);
    void *memory = host_allocate((size_t)bytes, RMS_SCRATCH_ALIGNMENT);
    *staging = layout_packed((rms_buffer){memory, 0}, like->dtype, like->shape);
    return memory ? RMS_OK : RMS_ERROR_MEMORY;
}

/* The slots move plain bytes, so both ends must be packed and have the device's dtype. An end that
 * is not like that goes through a staging buffer. */
typedef struct transfer {
    rms_device *device;
    layout on_host, on_device; /* the ends that the slot gets */
    bool stages_on_host, stages_on_device;
    int64_t bytes;
} transfer;

static rms_status transfer_begin(rms_device *device, const layout *on_host, const layout *on_device,
                                 transfer *ends) {
    *ends = (transfer){.device = device,
                       .on_host = *on_host,
                       .on_device = *on_device,
                       .bytes = on_device->count * rms_dtype_size(on_device->dtype)};
    if (!layout_is_packed(on_host) || on_host->dtype != on_device->dtype) {
        TRY(allocate_host_staging(on_device, &ends->on_host));
        ends->stages_on_host = true;
    }
    if (!layout_is_packed(on_device)) {
        rms_buffer staging = {0};
        TRY(memory_allocate(device, ends->bytes, &staging.handle));
        ends->on_device = layout_packed(staging, on_device->dtype, on_device->shape);
        ends->stages_on_device = true;
    }
    return RMS_OK;
}

static void transfer_end(const transfer *ends) {
    if (ends->stages_on_host) rms_free(ends->on_host.buffer.handle);
    if (ends->stages_on_device) memory_free(ends->device, ends->on_device.buffer.handle);
}

rms_status upload(rms_device *device, const layout *target, const layout *host, void *stream) {
    if (device_is_host(device) || host->count == 0)
        return memory_copy(device, target, host, stream);
    __attribute__((cleanup(transfer_end))) transfer ends;
    TRY(transfer_begin(device, host, target, &ends));
    if (ends.stages_on_host) memory_copy_on_host(&ends.on_host, host);
    TRY_SLOT(device, upload, ends.on_device.buffer, rms_address(ends.on_host.buffer), ends.bytes,
             stream);
    if (ends.stages_on_device) TRY(memory_copy(device, target, &ends.on_device, stream));
    return rms_device_synchronize(device, stream);
}

rms_status download(rms_device *device, const layout *host, const layout *source, void *stream) {
    if (device_is_host(device) || host->count == 0)
        return memory_copy(device, host, source, stream);
    __attribute__((cleanup(transfer_end))) transfer ends;
    TRY(transfer_begin(device, host, source, &ends));
    if (ends.stages_on_device) TRY(memory_copy(device, &ends.on_device, source, stream));
    TRY_SLOT(device, download, rms_address(ends.on_host.buffer), ends.on_device.buffer, ends.bytes,
             stream);
    if (ends.stages_on_host) memory_copy_on_host(host, &ends.on_host);
    return RMS_OK;
}
