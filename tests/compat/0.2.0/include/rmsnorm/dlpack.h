/* To and from DLPack, with no copy. The rules in rmsnorm.h apply.
 *
 * It is all here in the header, over your <dlpack/dlpack.h> (0.6 or later), so librmsnorm itself
 * needs none. DLPack carries no stream: order the producer's work and ours yourself. */
#ifndef RMSNORM_DLPACK_H
#define RMSNORM_DLPACK_H

#include <string.h>

#include <dlpack/dlpack.h>

#include "runtime.h"
#include "tensor.h"

/* For rms_device_open_for. Pinned memory is the host's, and managed memory is CUDA's. */
static inline rms_location rms_dlpack_location(DLDevice device) {
    rms_location location = {(rms_memory)device.device_type, device.device_id};
    if (device.device_type == kDLCUDAHost || device.device_type == kDLROCMHost)
        location.memory = RMS_MEMORY_HOST;
    if (device.device_type == kDLCUDAManaged) location.memory = RMS_MEMORY_CUDA;
    return location;
}

/* A tensor over `source`'s memory, as rms_tensor_wrap makes one: `release`, if not NULL, gets
 * `owner` once the last view is gone, and never after a failure. For a managed tensor, give it a
 * function that calls the deleter. Do not use memory that is flagged read-only as an output. */
static inline rms_status rms_tensor_from_dlpack(rms_device *device, const DLTensor *source,
                                                void (*release)(void *owner), void *owner,
                                                rms_tensor **tensor) {
    if (!source) return rms_set_error(RMS_ERROR_ARGUMENT, "source is NULL");
    if (source->ndim < 0 || source->ndim > RMS_MAX_RANK)
        return rms_set_error(RMS_ERROR_ARGUMENT, "the DLTensor has %d dimensions, not 0 to %d",
                             source->ndim, RMS_MAX_RANK);
    if (source->ndim > 0 && !source->shape)
        return rms_set_error(RMS_ERROR_ARGUMENT, "the DLTensor's shape is NULL");
    const int dtype = source->dtype.code | source->dtype.bits << 8;
    if (source->dtype.lanes != 1 || !rms_dtype_feature((rms_dtype)dtype))
        return rms_set_error(RMS_ERROR_ARGUMENT,
                             "the DLTensor's dtype (code %d, %d bits, %d lanes) is not f32, f16, "
                             "bf16 or f64",
                             source->dtype.code, source->dtype.bits, source->dtype.lanes);

    rms_external external;
    memset(&external, 0, sizeof external);
    external.size = sizeof external;
    external.location = rms_dlpack_location(source->device);
    external.buffer.handle = source->data;
    external.buffer.offset = (int64_t)source->byte_offset;
    external.dtype = (rms_dtype)dtype;
    external.shape.rank = source->ndim;
    for (int axis = 0; axis < source->ndim; axis++) external.shape.dims[axis] = source->shape[axis];
    external.strides = source->strides;
    external.release = release;
    external.owner = owner;
    return rms_tensor_wrap(device, &external, tensor);
}

/* A DLTensor and the arrays that it points to. Do not move or copy it while it is in use. */
typedef struct rms_dlpack_view {
    DLTensor dl_tensor;
    int64_t shape[RMS_MAX_RANK], strides[RMS_MAX_RANK];
} rms_dlpack_view;

/* Describes `tensor`, which must outlive every use of `view`. To hand it to another library, keep
 * the view and a reference from rms_tensor_retain in the manager_ctx of a managed tensor. */
static inline rms_status rms_tensor_to_dlpack(const rms_tensor *tensor, rms_dlpack_view *view) {
    if (!tensor || !view)
        return rms_set_error(RMS_ERROR_ARGUMENT, "%s is NULL", tensor ? "view" : "tensor");
    const rms_buffer buffer = rms_tensor_buffer(tensor);
    if (!buffer.handle && rms_tensor_count(tensor) > 0)
        return rms_set_error(RMS_ERROR_ARGUMENT, "the tensor is a placeholder with no values");

    /* An address needs no offset, which many consumers ignore. An opaque handle keeps its own. */
    void *address = rms_tensor_data(tensor);
    const rms_location location = rms_device_location(rms_tensor_device(tensor));
    const rms_shape shape = rms_tensor_shape(tensor);
    DLTensor *described = &view->dl_tensor;
    described->data = address ? address : buffer.handle;
    described->byte_offset = address || !buffer.handle ? 0 : (uint64_t)buffer.offset;
    described->device.device_type = (DLDeviceType)location.memory;
    described->device.device_id = location.memory == RMS_MEMORY_HOST ? 0 : location.index;
    described->dtype.code = (uint8_t)(rms_tensor_dtype(tensor) & 0xff);
    described->dtype.bits = (uint8_t)(rms_tensor_dtype(tensor) >> 8);
    described->dtype.lanes = 1;
    described->ndim = shape.rank;
    described->shape = view->shape;
    described->strides = view->strides;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        view->shape[axis] = shape.dims[axis];
        view->strides[axis] = rms_tensor_strides(tensor)[axis];
    }
    return RMS_OK;
}

#endif
