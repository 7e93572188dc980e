/* Getting values into and out of tensors. */
#include <fenv.h>
#include <inttypes.h>
#include <math.h>

#include "core/device/memory.h"
#include "core/tensor/overlap.h"
#include "core/tensor/tensor.h"

static rms_status new_filled(rms_device *device, rms_dtype dtype, rms_shape shape, constant value,
                             rms_tensor **tensor) {
    NOT_NULL(tensor);
    rms_tensor *made;
    TRY(rms_tensor_empty(device, dtype, shape, &made));
    rms_status status = memory_fill(device, &made->layout, value, NULL);
    if (status == RMS_OK) status = rms_device_synchronize(device, NULL);
    return tensor_finish(made, status, tensor);
}

rms_status rms_tensor_zeros(rms_device *device, rms_dtype dtype, rms_shape shape,
                            rms_tensor **tensor) {
    return new_filled(device, dtype, shape, CONSTANT_ZERO, tensor);
}

rms_status rms_tensor_ones(rms_device *device, rms_dtype dtype, rms_shape shape,
                           rms_tensor **tensor) {
    return new_filled(device, dtype, shape, CONSTANT_ONE, tensor);
}

/* SplitMix64's output function. */
static uint64_t mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* In (0, 1]. */
static double uniform(uint64_t seed, int64_t index) {
    const uint64_t bits = mix(mix(seed) + (uint64_t)(index + 1) * UINT64_C(0x9e3779b97f4a7c15));
    return (double)((bits >> 11) + 1) * 0x1p-53;
}

/* Box and Muller's method, on the host for every backend, so that all get the same values. */
static void draw_normal(void *values, rms_dtype dtype, int64_t count, uint64_t seed) {
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    for (int64_t i = 0; i < count; i += 2) {
        const double radius = sqrt(-2 * log(uniform(seed, i)));
        const double angle = 2 * M_PI * uniform(seed, i + 1);
        rms_store(values, dtype, i, radius * cos(angle));
        if (i + 1 < count) rms_store(values, dtype, i + 1, radius * sin(angle));
    }
    fesetenv(&callers);
}

/* Packed host memory of a tensor's shape and dtype. Its handle is NULL on failure. */
static layout host_twin(const layout *of) {
    void *memory =
        host_allocate((size_t)(of->count * rms_dtype_size(of->dtype)), RMS_SCRATCH_ALIGNMENT);
    return layout_packed((rms_buffer){memory, 0}, of->dtype, of->shape);
}

static rms_status fill_normal(const rms_tensor *tensor, uint64_t seed) {
    const layout *elements = &tensor->layout;
    if (device_is_host(tensor->device)) {
        draw_normal(elements->buffer.handle, elements->dtype, elements->count, seed);
        return RMS_OK;
    }
    const layout host = host_twin(elements);
    if (!host.buffer.handle) return RMS_ERROR_MEMORY;
    draw_normal(host.buffer.handle, host.dtype, host.count, seed);
    const rms_status status = memory_upload(tensor->device, elements, &host, NULL);
    rms_free(host.buffer.handle);
    return status;
}

rms_status rms_tensor_randn(rms_device *device, rms_dtype dtype, rms_shape shape, uint64_t seed,
                            rms_tensor **tensor) {
    NOT_NULL(tensor);
    rms_tensor *made;
    TRY(rms_tensor_empty(device, dtype, shape, &made));
    return tensor_finish(made, fill_normal(made, seed), tensor);
}

static rms_status copy_across(const rms_tensor *target, const rms_tensor *source) {
    if (target->device == source->device) {
        TRY(memory_copy(target->device, &target->layout, &source->layout, NULL));
        return rms_device_synchronize(target->device, NULL);
    }
    if (device_is_host(source->device))
        return memory_upload(target->device, &target->layout, &source->layout, NULL);
    if (device_is_host(target->device))
        return memory_download(source->device, &target->layout, &source->layout, NULL);
    const layout host = host_twin(&target->layout);
    if (!host.buffer.handle) return RMS_ERROR_MEMORY;
    rms_status status = memory_download(source->device, &host, &source->layout, NULL);
    if (status == RMS_OK) status = memory_upload(target->device, &target->layout, &host, NULL);
    rms_free(host.buffer.handle);
    return status;
}

rms_status rms_tensor_to(const rms_tensor *source, rms_device *device, rms_dtype dtype,
                         rms_tensor **copy) {
    TRY(tensor_check_has_values(source, "source"));
    NOT_NULL(copy);
    rms_tensor *made;
    TRY(rms_tensor_empty(device ? device : source->device, dtype ? dtype : source->layout.dtype,
                         source->layout.shape, &made));
    return tensor_finish(made, copy_across(made, source), copy);
}

static rms_status check_writable(const rms_tensor *tensor) {
    if (!layout_overlaps_itself(&tensor->layout)) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT, "cannot write to a view of shape %s that overlaps itself",
                SHAPE_TEXT(tensor->layout.shape));
}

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
    return memory_upload(tensor->device, &tensor->layout, &host, stream);
}

rms_status rms_tensor_read(const rms_tensor *tensor, void *values, rms_dtype dtype, int64_t count,
                           void *stream) {
    layout host;
    TRY(describe_values(tensor, values, dtype, count, &host));
    return memory_download(tensor->device, &host, &tensor->layout, stream);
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
