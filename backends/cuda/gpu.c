#include "gpu.h"

#include <stdlib.h>

rms_status rms_cuda_status(cudaError_t result, rms_error *error, const char *action, ...) {
    if (result == cudaSuccess) return RMS_OK;
    char text[128];
    va_list arguments;
    va_start(arguments, action);
    (void)vsnprintf(text, sizeof text, action, arguments);
    va_end(arguments);
    return rms_fail(
        error, result == cudaErrorMemoryAllocation ? RMS_ERROR_MEMORY : RMS_ERROR_DEVICE,
        "cannot %s: %s (%s)", text, cudaGetErrorString(result), cudaGetErrorName(result));
}

cudaError_t rms_cuda_enter(const gpu *device, context_switch *callers) {
    *callers = (context_switch){0};
    /* The driver's codes for what can go wrong here are the runtime's too. */
    cudaError_t result = (cudaError_t)device->get_context(&callers->context);
    int current = -1;
    if (result == cudaSuccess && callers->context) result = cudaGetDevice(&current);
    if (result != cudaSuccess || current == device->index) return result;
    callers->switched = true;
    return cudaSetDevice(device->index);
}

cudaError_t rms_cuda_leave(const gpu *device, const context_switch *callers, cudaError_t result) {
    if (!callers->switched) return result;
    const cudaError_t restored = (cudaError_t)device->set_context(callers->context);
    return result != cudaSuccess ? result : restored;
}

static rms_status explain_driver(rms_error *error) {
    int version = 0;
    if (cudaDriverGetVersion(&version) != cudaSuccess || version == 0)
        return rms_fail(error, RMS_ERROR_UNAVAILABLE,
                        "no NVIDIA driver is installed (libcuda.so.1 cannot be loaded)");
    return rms_fail(
        error, RMS_ERROR_UNAVAILABLE,
        "the NVIDIA driver is too old: it runs CUDA %d.%d, and this was built with %d.%d",
        version / 1000, version % 1000 / 10, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
}

rms_status rms_cuda_count(int32_t *count, rms_error *error) {
    const cudaError_t result = cudaGetDeviceCount(count);
    if (result == cudaErrorInsufficientDriver) return explain_driver(error);
    if (result == cudaErrorNoDevice || (result == cudaSuccess && *count == 0))
        return rms_fail(error, RMS_ERROR_UNAVAILABLE, "the NVIDIA driver finds no GPU%s",
                        secure_getenv("CUDA_VISIBLE_DEVICES") ? " (CUDA_VISIBLE_DEVICES is set)"
                                                              : "");
    return rms_cuda_status(result, error, "start CUDA") ? RMS_ERROR_UNAVAILABLE : RMS_OK;
}

static cudaError_t find_driver_function(const char *name, void *function) {
    void *address = NULL;
    const cudaError_t result =
        cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault, NULL);
    memcpy(function, &address, sizeof address);
    return result == cudaSuccess && !address ? cudaErrorSymbolNotFound : result;
}

/* Loads the kernel now, since a first launch could otherwise wait, and lifts its limits. */
static cudaError_t prepare(limits *limit, const kernel *entry) {
    const void *function = rms_cuda_address(entry);
    struct cudaFuncAttributes attributes;
    cudaError_t result = cudaFuncGetAttributes(&attributes, function);
    if (result != cudaSuccess) return result;
    /* A new GPU may be running code compiled from older PTX. */
    limit->ptx_version = attributes.ptxVersion;
    if (attributes.ptxVersion < 90) limit->cluster = 1;
    result = cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  limit->block_shared_bytes);
    if (result != cudaSuccess || limit->cluster <= PORTABLE_CLUSTER) return result;
    if (cudaFuncSetAttribute(function, cudaFuncAttributeNonPortableClusterSizeAllowed, 1))
        limit->cluster = PORTABLE_CLUSTER;
    return cudaSuccess;
}

/* Asks about a block that has a multiprocessor to itself: any other then fits too. Clusters only
 * add speed, so a GPU that cannot answer goes without them. */
static void measure_clusters(limits *limit) {
    const cudaLaunchConfig_t largest = {.gridDim = {MAX_CLUSTER, 1, 1},
                                        .blockDim = {MAX_THREADS, 1, 1},
                                        .dynamicSmemBytes = (size_t)limit->block_shared_bytes};
    const void *function = rms_cuda_address(rms_cuda_backward_rows);
    int size;
    if (cudaOccupancyMaxPotentialClusterSize(&size, function, &largest) != cudaSuccess) size = 1;
    while (limit->cluster > 1 && limit->cluster > size) limit->cluster /= 2;
}

static cudaError_t start(gpu *device) {
    static const kernel *const lists[] = {KERNEL_LISTS};
    context_switch callers;
    cudaError_t result = rms_cuda_enter(device, &callers);
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++)
        for (const kernel *entry = lists[i]; !result && entry->name; entry++)
            result = prepare(&device->limits, entry);
    if (!result && device->limits.cluster > 1) measure_clusters(&device->limits);
    return rms_cuda_leave(device, &callers, result);
}

static limits limits_of(const struct cudaDeviceProp *properties) {
    return (limits){.multiprocessors = properties->multiProcessorCount,
                    .block_shared_bytes = (int32_t)properties->sharedMemPerBlockOptin,
                    .cluster = properties->clusterLaunch ? MAX_CLUSTER : 1,
                    .grid_height = properties->maxGridSize[1],
                    .grid_depth = properties->maxGridSize[2]};
}

rms_status rms_cuda_open(int32_t index, rms_device_info *info, void **state, rms_error *error) {
    struct cudaDeviceProp properties = {0};
    cudaError_t result = cudaGetDeviceProperties(&properties, index);
    gpu device = {.index = index, .limits = limits_of(&properties)};
    if (!result) result = find_driver_function("cuCtxGetCurrent", &device.get_context);
    if (!result) result = find_driver_function("cuCtxSetCurrent", &device.set_context);
    if (!result) result = start(&device);
    if (result == cudaErrorNoKernelImageForDevice)
        return rms_fail(error, RMS_ERROR_UNAVAILABLE,
                        "this build has no code for %s: add %d%d to CMAKE_CUDA_ARCHITECTURES",
                        properties.name, properties.major, properties.minor);
    const rms_status status = rms_cuda_status(result, error, "open the GPU");
    if (status != RMS_OK) return status == RMS_ERROR_MEMORY ? status : RMS_ERROR_UNAVAILABLE;

    gpu *kept = malloc(sizeof *kept);
    if (!kept) return rms_fail(error, RMS_ERROR_MEMORY, "cannot allocate the device's state");
    *kept = device;
    *state = kept;
    info->promises = RMS_PROMISE_ACCURATE | RMS_PROMISE_FULL_RANGE | RMS_PROMISE_SAME_BITS;
    info->features = RMS_FEATURE_F32 | RMS_FEATURE_F16 | RMS_FEATURE_BF16 |
                     RMS_FEATURE_MIXED_DTYPES | RMS_FEATURE_EARLY_ROUNDING |
                     RMS_FEATURE_WEIGHT_OFFSET | RMS_FEATURE_RESIDUAL | RMS_FEATURE_GATE |
                     RMS_FEATURE_GROUPS;
    (void)snprintf(info->description, sizeof info->description,
                   "%.64s, sm_%d%d, %d multiprocessors", properties.name, properties.major,
                   properties.minor, properties.multiProcessorCount);
    return RMS_OK;
}
