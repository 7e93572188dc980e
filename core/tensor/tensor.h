#ifndef CORE_TENSOR_H
#define CORE_TENSOR_H

#include "core/device/device.h"
#include "core/tensor/layout.h"

struct rms_tensor {
    reference_count references;
    bool requires_grad;
    rms_device *device;
    struct storage *storage; /* shared with views; NULL for a placeholder */
    rms_tensor *grad;
    layout layout;
};

/* An f32 tensor with a shape and no memory. */
rms_status tensor_placeholder(rms_device *device, rms_shape shape, rms_tensor **tensor);

/* Exchanges device, memory, layout and gradient, so that a handle can take on new contents. */
void tensor_swap(rms_tensor *a, rms_tensor *b);

/* RMS_ERROR_ARGUMENT for NULL and for a placeholder. `name` is the tensor's, for the message. */
rms_status tensor_check_has_values(const rms_tensor *tensor, const char *name);

/* Hands `made` to the caller if `status` is success, and else releases it. */
rms_status tensor_finish(rms_tensor *made, rms_status status, rms_tensor **tensor);

static inline rms_dtype gradient_dtype(rms_dtype dtype) {
    return dtype == RMS_F64 ? RMS_F64 : RMS_F32;
}

#endif
