/* Reads, writes, fills and copies the elements of tensors, and gives them gradients. A function
 * here that takes no stream uses the default one, and waits for it. */
#include <inttypes.h>

#include "common/private_api.h"
#include "common/status.h"
#include "core/device/memory.h"
#include "core/device/transfer.h"
#include "core/runtime/dtypes.h"
#include "core/tensor/overlap.h"
#include "core/tensor/tensor.h"

static rms_status new_filled(rms_device *device, rms_dtype dtype, rms_shape shape, fill_value value,
                             rms_tensor **tensor) {
    NOT_NULL(tensor);
    rms_tensor *made;
    TRY(rms_tensor_empty(device, dtype, shape, &made));
    rms_status status = memory_fill(device, &made->layout, value, NULL);
    if (status == RMS_OK) status = rms_device_synchronize(device, NULL);
    return tensor_return(made, status, tensor);
}

rms_status rms_tensor_zeros(rms_device *device, rms_dtype dtype, rms_shape shape,
                            rms_tensor **tensor) {
    return new_filled(device, dtype, shape, FILL_ZERO, tensor);
}

rms_status rms_tensor_ones(rms_device *device, rms_dtype dtype, rms_shape shape,
                           rms_tensor **tensor) {
    return new_filled(device, dtype, shape, FILL_ONE, tensor);
}

/* Copies between tensors on any two devices, through the host if neither is the host. */
static rms_status copy_between_devices(const rms_tensor *target, const rms_tensor *source) {
    if (target->device == source->device) {
        TRY(memory_copy(target->device, &target->layout, &source->layout, NULL));
        return rms_device_synchronize(target->device, NULL);
    }
    if (device_is_host(source->device))
        return upload(target->device, &target->layout, &source->layout, NULL);
    if (device_is_host(target->device))
        return download(source->device, &target->layout, &source->layout, NULL);
    layout staging;
    TRY(allocate_host_staging(&target->layout, &staging));
    rms_status status = download(source->device, &staging, &source->layout, NULL);
    if (status == RMS_OK) status = upload(target->device, &target->layout, &staging, NULL);
    rms_free(staging.buffer.handle);
    return status;
}

rms_status rms_tensor_to(const rms_tensor *source, rms_device *device, rms_dtype dtype,
                         rms_tensor **copy) {
    TRY(tensor_check_has_values(source, "source"));
    NOT_NULL(copy);
    rms_tensor *made;
    TRY(rms_tensor_empty(device ? device : source->device, dtype ? dtype : source->layout.dtype,
                         source->layout.shape, &made));
    return tensor_return(made, copy_between_devices(made, source), copy);
}

static rms_status check_writable(const rms_tensor *tensor) {
    if (!layout_overlaps_itself(&tensor->layout)) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT, "cannot write to a view of shape %s that overlaps itself",
                SHAPE_TEXT(tensor->layout.shape));
}

/* Checks the caller's array against the tensor, and gives its layout. */
static rms_status describe_values(const rms_tensor *tensor, const void *values, rms_dtype dtype,
                                  int64_t count, layout *host) {
    TRY(tensor_check_has_values(tensor, "tensor"));
    TRY(layout_init(host, dtype, tensor->layout.shape, NULL));
    if (count != host->count)
        return FAIL(RMS_ERROR_ARGUMENT, "%" PRId64 " values do not match a tensor of shape %s",
                    count, SHAPE_TEXT(host->shape));
    if (count > 0 && !values) return FAIL(RMS_ERROR_ARGUMENT, "values is NULL");
    host->buffer.handle = (void *)values;
    if (device_is_host(tensor->device) && layouts_overlap(host, &tensor->layout, false))
        return FAIL(RMS_ERROR_ARGUMENT, "the values overlap the tensor");
    return RMS_OK;
}

rms_status rms_tensor_write(rms_tensor *tensor, const void *values, rms_dtype dtype, int64_t count,
                            void *stream) {
    layout host;
    TRY(describe_values(tensor, values, dtype, count, &host));
    TRY(check_writable(tensor));
    return upload(tensor->device, &tensor->layout, &host, stream);
}

rms_status rms_tensor_read(const rms_tensor *tensor, void *values, rms_dtype dtype, int64_t count,
                           void *stream) {
    layout host;
    TRY(describe_values(tensor, values, dtype, count, &host));
    return download(tensor->device, &host, &tensor->layout, stream);
}

rms_status rms_tensor_copy(rms_tensor *target, const rms_tensor *source, void *stream) {
    TRY(tensor_check_has_values(target, "target"));
    TRY(tensor_check_has_values(source, "source"));
    if (target->device != source->device)
        return FAIL(RMS_ERROR_ARGUMENT, "target is on %s and source on %s: use rms_tensor_to",
                    target->device->name, source->device->name);
    if (!shape_equal(&target->layout.shape, &source->layout.shape))
        return FAIL(RMS_ERROR_ARGUMENT, "target has shape %s, but source has %s",
                    SHAPE_TEXT(target->layout.shape), SHAPE_TEXT(source->layout.shape));
    TRY(check_writable(target));
    if (layouts_overlap(&target->layout, &source->layout, target->device->backend.opaque_handles))
        return FAIL(RMS_ERROR_ARGUMENT, "target overlaps source");
    return memory_copy(target->device, &target->layout, &source->layout, stream);
}

rms_status rms_tensor_set_requires_grad(rms_tensor *tensor, bool requires_grad) {
    NOT_NULL(tensor);
    if (!requires_grad) {
        rms_tensor_release(tensor->grad);
        tensor->grad = NULL;
    } else if (tensor->storage && !tensor->grad) {
        TRY(rms_tensor_zeros(tensor->device, gradient_dtype(tensor->layout.dtype),
                             tensor->layout.shape, &tensor->grad));
    }
    tensor->requires_grad = requires_grad;
    return RMS_OK;
}
