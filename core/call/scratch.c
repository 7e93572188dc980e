#include "core/call/scratch.h"

#include <inttypes.h>

#include "common/status.h"
#include "core/device/memory.h"
#include "core/tensor/overlap.h"
#include "core/tensor/tensor.h"

/* A larger scratch is freed after the call where that is possible: see is_worth_caching. */
#define MOST_CACHED_BYTES (INT64_C(64) << 20)

static rms_device *device_of(const norm_call *call) { return call->tensors[RMS_X]->device; }

static rms_status take_callers_scratch(const norm_call *call, int64_t bytes, rms_buffer *aligned) {
    if (call->scratch_size < bytes_from_caller(bytes))
        return FAIL(RMS_ERROR_ARGUMENT,
                    "the scratch has %" PRId64 " bytes, but the call needs %" PRId64,
                    call->scratch_size, bytes_from_caller(bytes));
    const bool opaque = device_of(call)->backend.opaque_handles;
    *aligned = call->scratch;
    aligned->offset += -buffer_position(*aligned, opaque) & (RMS_SCRATCH_ALIGNMENT - 1);

    /* The overlap test takes layouts, so describe the bytes in use as 16-bit elements. */
    const layout used = layout_packed(*aligned, RMS_F16, RMS_SHAPE(bytes / 2));
    EACH_ROLE (r) {
        const rms_tensor *tensor = call->tensors[r];
        if (tensor && takes_role(call->direction, r) &&
            layouts_overlap(&used, &tensor->layout, opaque))
            return FAIL(RMS_ERROR_ARGUMENT, "the scratch overlaps %s", role_name(r));
    }
    return RMS_OK;
}

/* Freeing device memory waits for the device, which is worth it only after a large packing. It is
 * also safe only on the default stream, since a graph that was captured on another stream may still
 * point into the scratch. */
static bool is_worth_caching(const norm_call *call, scratch_need need) {
    if (device_is_host(device_of(call))) return need.bytes <= MOST_CACHED_BYTES;
    return call->stream || need.packed_bytes <= MOST_CACHED_BYTES;
}

rms_status find_scratch(const norm_call *call, scratch_need need, call_scratch *scratch) {
    *scratch = (call_scratch){.bytes = need.bytes};
    if (need.bytes == 0) return RMS_OK;
    if (call->scratch.handle) return take_callers_scratch(call, need.bytes, &scratch->buffer);
    if (is_worth_caching(call, need))
        return scratch_borrow(device_of(call), need.bytes, call->stream, &scratch->borrowed,
                              &scratch->buffer);
    scratch->is_temporary = true;
    return memory_allocate(device_of(call), need.bytes, &scratch->buffer.handle);
}

void release_scratch(const norm_call *call, const call_scratch *scratch) {
    if (scratch->borrowed) scratch_return(scratch->borrowed);
    if (scratch->is_temporary) memory_free(device_of(call), scratch->buffer.handle);
}
