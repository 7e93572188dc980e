#ifndef TESTS_CHECK_FIXTURES_H
#define TESTS_CHECK_FIXTURES_H

#include "common/call.h"
#include "common/shapes.h"
#include "suite.h"

/* The path of a backend that is built from faulty.c. */
#define PLUGIN(name) FAULTY "/rmsnorm-" name ".so"

static inline rms_tensor *random_tensor(rms_dtype dtype, rms_shape shape, uint64_t seed) {
    rms_device *device;
    rms_tensor *tensor;
    OK(rms_device_open("reference", &device));
    OK(rms_tensor_randn(device, dtype, shape, seed, &tensor));
    rms_device_release(device);
    return tensor;
}

#endif
