#include "core/tensor/tensor.h"

#include <inttypes.h>

#include "common/private_api.h"
#include "common/structs.h"
#include "core/device/memory.h"
#include "core/tensor/overlap.h"

typedef struct storage {
    reference_count references;
    int64_t span_start, span_end; /* views must stay between these byte offsets from the handle */
    void *allocation;             /* ours to free; NULL for wrapped memory */
    void (*release)(void *owner); /* for wrapped memory, as in rms_external; may be NULL */
    void *owner;
} storage;

/* Makes a tensor with no storage yet. A device may hold f32 even if it does not declare that dtype,
 * since gradients need it. */
static rms_status new_tensor(rms_device *device, const layout *elements, rms_tensor **tensor) {
    if (elements->dtype != RMS_F32) TRY(device_require(device, rms_dtype_feature(elements->dtype)));
    rms_tensor *made = rms_allocate(1, sizeof *made);
    if (!made) return RMS_ERROR_MEMORY;
    made->references = 1;
    made->device = device_retain(device);
    made->layout = *elements;
    *tensor = made;
    return RMS_OK;
}

static void fit_storage_to_span(rms_tensor *tensor) {
    tensor->storage->span_start = tensor->layout.buffer.offset + tensor->layout.span_start;
    tensor->storage->span_end = tensor->layout.buffer.offset + tensor->layout.span_end;
}

/* Gives a tensor new storage that covers exactly its own span, and owns no memory yet. */
static rms_status add_storage(rms_tensor *tensor) {
    tensor->storage = rms_allocate(1, sizeof *tensor->storage);
    if (!tensor->storage) return RMS_ERROR_MEMORY;
    tensor->storage->references = 1;
    fit_storage_to_span(tensor);
    return RMS_OK;
}

rms_status tensor_return(rms_tensor *made, rms_status status, rms_tensor **result) {
    if (status == RMS_OK) {
        *result = made;
    } else {
        rms_tensor_release(made);
    }
    return status;
}

rms_status tensor_placeholder(rms_device *device, rms_shape shape, rms_tensor **tensor) {
    layout elements;
    TRY(layout_init(&elements, RMS_F32, shape, NULL));
    return new_tensor(device, &elements, tensor);
}

rms_status rms_tensor_empty(rms_device *device, rms_dtype dtype, rms_shape shape,
                            rms_tensor **tensor) {
    NOT_NULL(device);
    NOT_NULL(tensor);
    layout elements;
    rms_tensor *made;
    TRY(layout_init(&elements, dtype, shape, NULL));
    TRY(new_tensor(device, &elements, &made));
    rms_status status = add_storage(made);
    if (status == RMS_OK && elements.count > 0) {
        status = memory_allocate(device, elements.span_end, &made->storage->allocation);
        made->layout.buffer.handle = made->storage->allocation;
    }
    return tensor_return(made, status, tensor);
}

static rms_status check_location(const rms_device *device, rms_location location) {
    TRY(backend_check_memory(&device->backend, location.memory));
    if (!device_is_host(device) && location.index != device->index)
        return FAIL(RMS_ERROR_ARGUMENT, "the memory is on device %d, not on %s", location.index,
                    device->name);
    return RMS_OK;
}

static rms_status check_buffer(const rms_device *device, rms_buffer buffer,
                               const layout *elements) {
    if (buffer.offset < -MAX_BYTES || buffer.offset > MAX_BYTES)
        return FAIL(RMS_ERROR_ARGUMENT, "the offset %" PRId64 " overflows the limit of 2^56 bytes",
                    buffer.offset);
    if (elements->count == 0) return RMS_OK;
    if (!buffer.handle)
        return FAIL(RMS_ERROR_ARGUMENT, "the memory for a tensor of shape %s is NULL",
                    SHAPE_TEXT(elements->shape));
    const int64_t position = buffer_position(buffer, device->backend.opaque_handles);
    if (device->backend.opaque_handles && position + elements->span_start < 0)
        return FAIL(RMS_ERROR_ARGUMENT,
                    "the tensor reaches %" PRId64 " bytes before the start of its buffer",
                    -(position + elements->span_start));
    if (position & (rms_dtype_size(elements->dtype) - 1))
        return FAIL(RMS_ERROR_ARGUMENT, "memory at %#" PRIx64 " is not aligned for %s",
                    (uint64_t)position, rms_dtype_name(elements->dtype));
    return RMS_OK;
}

rms_status rms_tensor_wrap(rms_device *device, const rms_external *external, rms_tensor **tensor) {
    NOT_NULL(device);
    NOT_NULL(tensor);
    rms_external copy;
    READ_STRUCT(rms_external, owner, external, copy);
    layout elements;
    rms_tensor *made;
    TRY(layout_init(&elements, external->dtype, external->shape, external->strides));
    TRY(check_location(device, external->location));
    TRY(check_buffer(device, external->buffer, &elements));
    elements.buffer = external->buffer;
    TRY(new_tensor(device, &elements, &made));
    TRY(tensor_return(made, add_storage(made), tensor));
    made->storage->release = external->release;
    made->storage->owner = external->owner;
    return RMS_OK;
}

rms_status rms_tensor_rewrap(rms_tensor *wrapped, rms_buffer buffer) {
    TRY(check_buffer(wrapped->device, buffer, &wrapped->layout));
    wrapped->layout.buffer = buffer;
    fit_storage_to_span(wrapped);
    return RMS_OK;
}

rms_status rms_tensor_view(const rms_tensor *base, rms_shape shape, const int64_t *strides,
                           int64_t offset, rms_tensor **view) {
    TRY(tensor_check_has_values(base, "base"));
    NOT_NULL(view);
    layout elements;
    TRY(layout_init(&elements, base->layout.dtype, shape, strides));
    elements.buffer = base->layout.buffer;
    if (elements.count > 0) {
        const bool is_within_limit = offset >= -MAX_BYTES && offset <= MAX_BYTES;
        if (is_within_limit) elements.buffer.offset += offset * rms_dtype_size(elements.dtype);
        if (!is_within_limit ||
            elements.buffer.offset + elements.span_start < base->storage->span_start ||
            elements.buffer.offset + elements.span_end > base->storage->span_end)
            return FAIL(RMS_ERROR_ARGUMENT,
                        "a view of shape %s at offset %" PRId64 " reaches outside the %" PRId64
                        " bytes of its base",
                        SHAPE_TEXT(shape), offset,
                        base->storage->span_end - base->storage->span_start);
    }
    TRY(new_tensor(base->device, &elements, view));
    (*view)->storage = base->storage;
    reference_add(&base->storage->references);
    return RMS_OK;
}

rms_status rms_tensor_view_piece(const rms_tensor *base, int64_t first, int64_t most,
                                 rms_tensor **view) {
    NOT_NULL(base);
    if (first < 0 || first >= base->layout.count || most < 1)
        return FAIL(RMS_ERROR_ARGUMENT, "shape %s has no piece of %" PRId64 " from index %" PRId64,
                    SHAPE_TEXT(base->layout.shape), most, first);
    const layout piece = layout_piece(&base->layout, first, most);
    const int64_t bytes = piece.buffer.offset - base->layout.buffer.offset;
    return rms_tensor_view(base, piece.shape, piece.strides, bytes / rms_dtype_size(piece.dtype),
                           view);
}

rms_tensor *rms_tensor_retain(rms_tensor *tensor) {
    if (tensor) reference_add(&tensor->references);
    return tensor;
}

void rms_tensor_release(rms_tensor *tensor) {
    if (!tensor || !reference_drop(&tensor->references)) return;
    storage *memory = tensor->storage;
    if (memory && reference_drop(&memory->references)) {
        if (memory->release) memory->release(memory->owner);
        memory_free(tensor->device, memory->allocation);
        rms_free(memory);
    }
    rms_tensor_release(tensor->grad);
    rms_device_release(tensor->device);
    rms_free(tensor);
}

static void take_contents(rms_tensor *to, const rms_tensor *from) {
    to->device = from->device;
    to->storage = from->storage;
    to->grad = from->grad;
    to->layout = from->layout;
}

void tensor_swap(rms_tensor *a, rms_tensor *b) {
    rms_tensor held;
    take_contents(&held, a);
    take_contents(a, b);
    take_contents(b, &held);
}

rms_status tensor_check_has_values(const rms_tensor *tensor, const char *name) {
    if (!tensor) return FAIL(RMS_ERROR_ARGUMENT, "%s is NULL", name);
    if (tensor->storage) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT,
                "%s is a placeholder with no values: fill it with rms_norm_set_weight or "
                "rms_module_load_state_dict",
                name);
}

rms_device *rms_tensor_device(const rms_tensor *tensor) { return tensor->device; }
rms_dtype rms_tensor_dtype(const rms_tensor *tensor) { return tensor->layout.dtype; }
rms_shape rms_tensor_shape(const rms_tensor *tensor) { return tensor->layout.shape; }
const int64_t *rms_tensor_strides(const rms_tensor *tensor) { return tensor->layout.strides; }
int64_t rms_tensor_count(const rms_tensor *tensor) { return tensor->layout.count; }
rms_buffer rms_tensor_buffer(const rms_tensor *tensor) { return tensor->layout.buffer; }
bool rms_tensor_requires_grad(const rms_tensor *tensor) { return tensor->requires_grad; }
rms_tensor *rms_tensor_grad(const rms_tensor *tensor) { return tensor->grad; }

void *rms_tensor_data(const rms_tensor *tensor) {
    const bool has_address =
        tensor->layout.buffer.handle && !tensor->device->backend.opaque_handles;
    return has_address ? rms_address(tensor->layout.buffer) : NULL;
}
