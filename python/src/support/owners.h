// Smart pointers for the C library's objects.
#ifndef PYTHON_SUPPORT_OWNERS_H
#define PYTHON_SUPPORT_OWNERS_H

#include <memory>

#include <rmsnorm/tensor.h>

struct release_reference {
    void operator()(rms_device *device) const { rms_device_release(device); }
    void operator()(rms_tensor *tensor) const { rms_tensor_release(tensor); }
};

using owned_device = std::unique_ptr<rms_device, release_reference>;
using owned_tensor = std::unique_ptr<rms_tensor, release_reference>;

#endif
