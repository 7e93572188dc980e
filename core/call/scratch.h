/* Finds the scratch for a call: the caller's own, a buffer from the device's cache, or else one
 * that is allocated for this call alone. */
#ifndef CORE_CALL_SCRATCH_H
#define CORE_CALL_SCRATCH_H

#include "common/call.h"
#include "core/device/scratch.h"

typedef struct scratch_need {
    int64_t bytes;        /* a multiple of RMS_SCRATCH_ALIGNMENT */
    int64_t packed_bytes; /* how many of them are for packed copies */
} scratch_need;

typedef struct call_scratch {
    rms_buffer buffer; /* aligned */
    int64_t bytes;
    cached_scratch *borrowed; /* or NULL */
    bool is_temporary;
} call_scratch;

/* A caller's scratch need not be aligned, so it must be large enough for us to align it. */
static inline int64_t bytes_from_caller(int64_t bytes) {
    return bytes ? bytes + RMS_SCRATCH_ALIGNMENT - 1 : 0;
}

/* For a call that has been checked. If this succeeds, release_scratch must follow. */
rms_status find_scratch(const norm_call *call, scratch_need need, call_scratch *scratch);
void release_scratch(const norm_call *call, const call_scratch *scratch);

#endif
