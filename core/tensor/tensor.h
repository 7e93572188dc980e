/* A tensor is a layout over storage on one device. Views share their base's storage, which is freed
 * when the last of them is released. A placeholder has a shape but no storage yet.
 *
 * tensor.c makes, views and releases tensors. values.c reads and writes their elements. */
#ifndef CORE_TENSOR_TENSOR_H
#define CORE_TENSOR_TENSOR_H

#include "core/device/device.h"
#include "core/tensor/layout.h"

struct rms_tensor {
    reference_count references;
    bool requires_grad;
    rms_device *device;
    struct storage *storage; /* NULL for a placeholder */
    rms_tensor *grad;        /* NULL unless it requires grad and has storage */
    layout layout;
};

/* Makes an f32 placeholder. */
rms_status tensor_placeholder(rms_device *device, rms_shape shape, rms_tensor **tensor);

/* Exchanges the device, storage, layout and gradient of two tensors. A parameter gets new contents
 * in this way, so that the handles to it stay valid. */
void tensor_swap(rms_tensor *a, rms_tensor *b);

/* Gives RMS_ERROR_ARGUMENT for NULL and for a placeholder. The message calls the tensor `name`. */
rms_status tensor_check_has_values(const rms_tensor *tensor, const char *name);

/* Ends a function that makes a tensor. If `status` is RMS_OK it stores `made` in `result`, and
 * otherwise it releases `made`. Returns `status`. */
rms_status tensor_return(rms_tensor *made, rms_status status, rms_tensor **result);

#endif
