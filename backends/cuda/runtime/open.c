#include "runtime/open.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/lists.h"
#include "runtime/context.h"
#include "runtime/errors.h"

/* CUDA writes version 12.5 as 12050. */
static int major_of(int version) { return version / 1000; }
static int minor_of(int version) { return version % 1000 / 10; }

/* The runtime gives the same error for a missing driver and for an old one. */
static rms_status fail_for_driver(rms_error *error) {
    int version = 0;
    if (cudaDriverGetVersion(&version) != cudaSuccess || version == 0)
        return rms_fail(error, RMS_ERROR_UNAVAILABLE,
                        "no NVIDIA driver is installed (libcuda.so.1 cannot be loaded)");
    return rms_fail(error, RMS_ERROR_UNAVAILABLE,
                    "the NVIDIA driver is too old: it runs CUDA %d.%d, and this was built with "
                    "%d.%d. Update the driver, or build with an older toolkit",
                    major_of(version), minor_of(version), major_of(CUDART_VERSION),
                    minor_of(CUDART_VERSION));
}

rms_status rms_cuda_device_count(int32_t *count, rms_error *error) {
    const cudaError_t result = cudaGetDeviceCount(count);
    if (result == cudaErrorInsufficientDriver) return fail_for_driver(error);
    if (result == cudaErrorNoDevice || (result == cudaSuccess && *count == 0)) {
        const bool may_be_hidden = secure_getenv("CUDA_VISIBLE_DEVICES") != NULL;
        return rms_fail(error, RMS_ERROR_UNAVAILABLE, "the NVIDIA driver finds no GPU%s",
                        may_be_hidden ? " (CUDA_VISIBLE_DEVICES is set)" : "");
    }
    const rms_status status = rms_cuda_status(result, error, "start CUDA");
    return status == RMS_OK ? RMS_OK : RMS_ERROR_UNAVAILABLE;
}

/* `function` points to a function pointer. Asking the runtime saves linking against the driver. */
static cudaError_t find_driver_function(const char *name, void *function) {
    enum { AS_IN_CUDA_12 = 12000 };
    void *address = NULL;
    const cudaError_t result =
        cudaGetDriverEntryPointByVersion(name, &address, AS_IN_CUDA_12, cudaEnableDefault, NULL);
    memcpy(function, &address, sizeof address);
    return result == cudaSuccess && !address ? cudaErrorSymbolNotFound : result;
}

/* Loads a kernel, and allows it all of a block's shared memory and the largest cluster. Where the
 * kernel cannot have what the GPU offers, this lowers the limits. */
static cudaError_t load_kernel(const kernel *entry, gpu_limits *limits) {
    const void *function = kernel_address(entry);
    struct cudaFuncAttributes attributes;
    cudaError_t result = cudaFuncGetAttributes(&attributes, function);
    if (result != cudaSuccess) return result;
    /* A new GPU may be running code that was compiled from older PTX. */
    limits->ptx_version = attributes.ptxVersion;
    if (attributes.ptxVersion < PTX_HOPPER) limits->cluster_blocks = 1;

    result = cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  limits->block_shared_bytes);
    if (result != cudaSuccess || limits->cluster_blocks <= PORTABLE_CLUSTER_BLOCKS) return result;
    result = cudaFuncSetAttribute(function, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
    if (result != cudaSuccess) limits->cluster_blocks = PORTABLE_CLUSTER_BLOCKS;
    return cudaSuccess;
}

static cudaError_t load_all_kernels(gpu_limits *limits) {
    static const kernel *const lists[] = {KERNEL_LISTS};
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++) {
        for (const kernel *entry = lists[i]; entry->name; entry++) {
            const cudaError_t result = load_kernel(entry, limits);
            if (result != cudaSuccess) return result;
        }
    }
    return cudaSuccess;
}

/* Asks how many blocks a cluster can have if each takes a whole multiprocessor, since any other
 * block then fits too. Clusters only add speed, so a GPU that cannot answer goes without them. */
static void measure_largest_cluster(gpu_limits *limits) {
    const cudaLaunchConfig_t largest = {.gridDim = {MAX_CLUSTER_BLOCKS, 1, 1},
                                        .blockDim = {MAX_BLOCK_THREADS, 1, 1},
                                        .dynamicSmemBytes = (size_t)limits->block_shared_bytes};
    const void *function = kernel_address(rms_cuda_backward_rows);
    int blocks;
    if (cudaOccupancyMaxPotentialClusterSize(&blocks, function, &largest) != cudaSuccess)
        blocks = 1;
    while (limits->cluster_blocks > 1 && limits->cluster_blocks > blocks)
        limits->cluster_blocks /= 2;
}

static cudaError_t start_gpu(gpu *device, struct cudaDeviceProp *properties) {
    cudaError_t result = cudaGetDeviceProperties(properties, device->index);
    if (result == cudaSuccess)
        result = find_driver_function("cuCtxGetCurrent", &device->get_context);
    if (result == cudaSuccess)
        result = find_driver_function("cuCtxSetCurrent", &device->set_context);
    if (result != cudaSuccess) return result;

    gpu_limits *limits = &device->limits;
    *limits = (gpu_limits){.multiprocessors = properties->multiProcessorCount,
                           .block_shared_bytes = (int32_t)properties->sharedMemPerBlockOptin,
                           .cluster_blocks = properties->clusterLaunch ? MAX_CLUSTER_BLOCKS : 1,
                           .grid_y = properties->maxGridSize[1],
                           .grid_z = properties->maxGridSize[2]};
    saved_context saved;
    result = rms_cuda_enter(device, &saved);
    if (result == cudaSuccess) result = load_all_kernels(limits);
    if (result == cudaSuccess && limits->cluster_blocks > 1) measure_largest_cluster(limits);
    return rms_cuda_leave(device, &saved, result);
}

static void describe_gpu(const struct cudaDeviceProp *properties, rms_device_info *info) {
    info->promises = RMS_PROMISE_ACCURATE | RMS_PROMISE_FULL_RANGE | RMS_PROMISE_SAME_BITS;
    info->features = RMS_FEATURE_F32 | RMS_FEATURE_F16 | RMS_FEATURE_BF16 |
                     RMS_FEATURE_MIXED_DTYPES | RMS_FEATURE_EARLY_ROUNDING |
                     RMS_FEATURE_WEIGHT_OFFSET | RMS_FEATURE_RESIDUAL | RMS_FEATURE_GATE |
                     RMS_FEATURE_GROUPS | RMS_FEATURE_BIAS | RMS_FEATURE_L2 | RMS_FEATURE_FACTOR |
                     RMS_FEATURE_ACTIVATION | RMS_FEATURE_CHANNELS_FIRST | RMS_FEATURE_MODULATION |
                     RMS_FEATURE_EXACT_SUM;
    (void)snprintf(info->description, sizeof info->description,
                   "%.64s, sm_%d%d, %d multiprocessors", properties->name, properties->major,
                   properties->minor, properties->multiProcessorCount);
}

rms_status rms_cuda_open(int32_t index, rms_device_info *info, void **state, rms_error *error) {
    gpu device = {.index = index};
    struct cudaDeviceProp properties = {0};
    const cudaError_t result = start_gpu(&device, &properties);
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
    describe_gpu(&properties, info);
    return RMS_OK;
}

/* The GPU's context stays, since the application may be using it too. */
void rms_cuda_close(void *state) { free(state); }
