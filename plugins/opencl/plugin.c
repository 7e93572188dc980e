/* A backend for any OpenCL 1.2 device, and the example of a backend with memory of its own. It is
 * written to be read and copied, and is not tuned. docs/reference/plugins.md gives an order to read
 * it in.
 *
 * This file is the vtable. <rmsnorm/plugin.h> says what the core expects of each slot. The core
 * treats three things as opaque pointers, and here they are:
 *
 *   a slot's `state`    an opencl_device, from device.h
 *   a buffer's handle   a cl_mem
 *   a stream            a cl_command_queue that runs in order */
#include <rmsnorm/plugin.h>

#include "copy.h"
#include "device.h"
#include "memory.h"
#include "norm.h"
#include "streams.h"

const rms_backend *rms_plugin_entry(uint32_t host_abi_version) {
    static const rms_backend backend = {
        .size = sizeof backend,
        .abi_version = RMS_ABI_VERSION,
        .name = "opencl",
        .description = "Any OpenCL 1.2 device; runs only when named",
        .priority = 0, /* so `auto` never chooses it */
        .memory = RMS_MEMORY_OPENCL,
        .opaque_handles = true, /* a cl_mem is no address */

        .device_count = count_devices,
        .open = open_device,
        .adopt = adopt_queue,
        .close = close_device,

        .allocate = allocate_buffer,
        .free = free_buffer,
        .upload = upload,
        .download = download,

        .synchronize = synchronize,
        .create_stream = create_stream,
        .destroy_stream = destroy_stream,
        .hold_stream = hold_stream,
        .release_hold = release_hold,

        .copy = queue_copy,
        .fill = queue_fill,

        /* The kernels check for a weight themselves, so the same functions serve without one. */
        .forward = queue_forward,
        .forward_without_affine = queue_forward,
        .backward = queue_backward,
        .backward_without_affine = queue_backward,
        .scratch_size = scratch_size,
        .takes_pieces = true,
        .rounds_dweight = true,
    };
    /* An older host would not fill in all the fields of a call that this backend reads. */
    return host_abi_version >= RMS_ABI_VERSION ? &backend : NULL;
}
