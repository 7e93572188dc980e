/* rms_tensor_randn. The values are always drawn on the host, and each depends only on the seed and
 * its index, so every backend gets the same ones. */
#include <fenv.h>
#include <math.h>

#include "common/private_api.h"
#include "common/status.h"
#include "core/device/transfer.h"
#include "core/tensor/tensor.h"

/* The output function of SplitMix64. */
static uint64_t mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* Returns a value in (0, 1], so that its logarithm is finite. */
static double uniform(uint64_t seed, int64_t index) {
    const uint64_t bits = mix(mix(seed) + (uint64_t)(index + 1) * UINT64_C(0x9e3779b97f4a7c15));
    return (double)((bits >> 11) + 1) * 0x1p-53;
}

/* Fills packed host memory by the Box-Muller method. It runs in the default floating-point mode,
 * since the caller's rounding mode would change the values. */
static void draw_normal(const layout *host, uint64_t seed) {
    fenv_t callers_mode;
    fegetenv(&callers_mode);
    fesetenv(FE_DFL_ENV);
    void *values = host->buffer.handle;
    for (int64_t i = 0; i < host->count; i += 2) {
        const double radius = sqrt(-2 * log(uniform(seed, i)));
        const double angle = 2 * M_PI * uniform(seed, i + 1);
        rms_store(values, host->dtype, i, radius * cos(angle));
        if (i + 1 < host->count) rms_store(values, host->dtype, i + 1, radius * sin(angle));
    }
    fesetenv(&callers_mode);
}

static rms_status fill_normal(const rms_tensor *tensor, uint64_t seed) {
    if (device_is_host(tensor->device)) {
        draw_normal(&tensor->layout, seed);
        return RMS_OK;
    }
    layout staging;
    TRY(allocate_host_staging(&tensor->layout, &staging));
    draw_normal(&staging, seed);
    const rms_status status = upload(tensor->device, &tensor->layout, &staging, NULL);
    rms_free(staging.buffer.handle);
    return status;
}

rms_status rms_tensor_randn(rms_device *device, rms_dtype dtype, rms_shape shape, uint64_t seed,
                            rms_tensor **tensor) {
    NOT_NULL(tensor);
    rms_tensor *made;
    TRY(rms_tensor_empty(device, dtype, shape, &made));
    return tensor_return(made, fill_normal(made, seed), tensor);
}
