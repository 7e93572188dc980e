/* A backend takes rows of adjacent elements, with at most RMS_OUTER_RANK strides between them. An
 * operand that is not like that is packed: the backend sees a stand-in in the scratch, which is
 * copied from it before the call or into it after. */
#ifndef CORE_PACKING_H
#define CORE_PACKING_H

#include "request.h"

/* Sets the call's outer axes, and what the backend sees of each operand but for the place of a
 * stand-in. Returns the bytes of the stand-ins. */
int64_t packing_plan(request *work);

/* Places the stand-ins from `base` on, and fills those that the backend reads. */
rms_status packing_begin(request *work, rms_buffer base);
rms_status packing_end(const request *work);

static inline int64_t scratch_padded(int64_t bytes) {
    return (bytes + RMS_SCRATCH_ALIGNMENT - 1) & -(int64_t)RMS_SCRATCH_ALIGNMENT;
}

#endif
