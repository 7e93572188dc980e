/* Packing gives a backend the simple layouts that the plugin ABI promises: rows of adjacent
 * elements, which lie along at most RMS_OUTER_RANK axes.
 *
 * Most operands are already like that, once neighbouring axes are merged, and are used where they
 * lie. Any other operand is packed: the backend gets a packed copy in the scratch, which is filled
 * from the operand before the call, or written back to it afterwards. An output that the backend
 * computes in another dtype than the caller's is converted in the same way. */
#ifndef CORE_CALL_PACKING_H
#define CORE_CALL_PACKING_H

#include "core/call/lower.h"

/* Decides which operands to pack, and sets the rms_call's outer axes and its operands' strides.
 * Returns the bytes of scratch that the packed copies need.
 *
 * A row that an input repeats through a zero stride is copied only once, unless that would leave
 * too many axes. In that case every strided operand is packed in full. */
int64_t packing_plan(lowered_call *lowered);

/* Does the same, but leaves channels-first operands where they lie. It returns false if some other
 * operand of x's shape needs packing. packing_plan must then be called again. */
bool packing_plan_channels_first(lowered_call *lowered, int64_t *bytes);

/* Places the packed copies from `scratch` on, and fills those that the backend reads. */
rms_status packing_begin(lowered_call *lowered, rms_buffer scratch);

/* Writes the packed outputs back to their tensors. */
rms_status packing_end(const lowered_call *lowered);

/* Rounds a size up, so that whatever follows it in the scratch is aligned. */
static inline int64_t scratch_padded(int64_t bytes) {
    return (bytes + RMS_SCRATCH_ALIGNMENT - 1) & -(int64_t)RMS_SCRATCH_ALIGNMENT;
}

#endif
