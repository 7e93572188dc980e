/* The cuda backend's vtable. docs/internals/cuda.md describes the design, which has three parts:
 *
 *   runtime/   the slots, which are the vtable's functions, and every call of the CUDA runtime
 *   plan/      which kernels run a call, and on which grids
 *   kernels/   the code that runs on the GPU
 *
 * The build supplies the name and the priority, since the tests build the same sources a second
 * time as `cuda-emulated`. Functions that cross files start with rms_cuda_, so that a program can
 * link the backend statically. */
#include <rmsnorm/plugin.h>

#include "runtime/launch.h"
#include "runtime/memory.h"
#include "runtime/open.h"
#include "runtime/streams.h"

const rms_backend *rms_plugin_entry(uint32_t host_abi_version) {
    static const rms_backend backend = {
        .size = sizeof backend,
        .abi_version = RMS_ABI_VERSION,
        .name = BACKEND_NAME,
        .description = BACKEND_DESCRIPTION,
        .priority = BACKEND_PRIORITY,
        .memory = RMS_MEMORY_CUDA,
        .rounds_dweight = true,

        .device_count = rms_cuda_device_count,
        .open = rms_cuda_open,
        .close = rms_cuda_close,

        .forward = rms_cuda_norm,
        .backward = rms_cuda_norm,
        .forward_without_affine = rms_cuda_norm,
        .backward_without_affine = rms_cuda_norm,
        .scratch_size = rms_cuda_scratch_size,
        .takes_channels_first = rms_cuda_takes_channels_first,
        .copy = rms_cuda_copy,
        .fill = rms_cuda_fill,

        .allocate = rms_cuda_allocate,
        .free = rms_cuda_free,
        .upload = rms_cuda_upload,
        .download = rms_cuda_download,

        .synchronize = rms_cuda_synchronize,
        .create_stream = rms_cuda_create_stream,
        .destroy_stream = rms_cuda_destroy_stream,
        .hold_stream = rms_cuda_hold_stream,
        .release_hold = rms_cuda_release_hold,
    };
    return host_abi_version >= RMS_ABI_VERSION ? &backend : NULL;
}
