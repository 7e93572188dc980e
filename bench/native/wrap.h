#ifndef BENCH_WRAP_H
#define BENCH_WRAP_H

#include <rmsnorm/rmsnorm.h>

static inline bool wrap(rms_device *device, void *data, rms_dtype dtype, rms_shape shape,
                        rms_tensor **tensor) {
    const rms_external memory = {.size = sizeof memory,
                                 .location = {RMS_MEMORY_HOST, 0},
                                 .buffer = {data, 0},
                                 .dtype = dtype,
                                 .shape = shape};
    return rms_tensor_wrap(device, &memory, tensor) == RMS_OK;
}

#endif
