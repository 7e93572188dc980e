/* Functions that librmsnorm exports only for our other libraries and the command. This header is
 * not installed. core/private.map.in ties these symbols to one version, so the dynamic loader
 * refuses to mix libraries from different releases. common/call.h and common/structs.h declare a
 * few more of them. */
#ifndef COMMON_PRIVATE_API_H
#define COMMON_PRIVATE_API_H

#include <rmsnorm/plugin.h>
#include <rmsnorm/tensor.h>

RMS_BEGIN_DECLS

/* Returns zeroed memory from the allocator of rms_set_allocator, to be freed with rms_free. On
 * failure it returns NULL, and has set the error message. */
RMS_EXPORT void *rms_allocate(size_t count, size_t size);
RMS_EXPORT void rms_free(void *memory);

/* Makes a view of at least one and at most `most` elements, starting at row-major index `first`.
 * The view covers a range of one axis and all of every later axis, so it exists for any strides. */
RMS_EXPORT rms_status rms_tensor_view_piece(const rms_tensor *base, int64_t first, int64_t most,
                                            rms_tensor **view);

/* Points a tensor at other memory of the same device and layout, which is quicker than wrapping
 * that anew. The tensor must be from rms_tensor_wrap, with no view and no release function. */
RMS_EXPORT rms_status rms_tensor_rewrap(rms_tensor *wrapped, rms_buffer buffer);

/* Opens another device of the same backend. Past the last index it gives RMS_ERROR_NOT_FOUND. */
RMS_EXPORT rms_status rms_device_open_beside(const rms_device *open, int32_t index,
                                             rms_device **device);

/* Returns the device's vtable, in which a slot that the plugin lacks is NULL, and stores the state
 * that those slots take. The conformance suite calls slots directly through this. */
RMS_EXPORT const rms_backend *rms_device_backend(const rms_device *device, void **state);

RMS_END_DECLS

#endif
