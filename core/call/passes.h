/* Splits a backward with a bias into passes whose operands a backend can take together.
 *
 * A backend sums dweight and dbias over the same rows. If the weight and the bias have different
 * leading dimensions, as [C] and [B, 1, C] do, dbias needs a pass of its own. That pass comes
 * first, since dx may overwrite its inputs.
 *
 * Without an activation, dbias does not depend on the weight, and no other gradient depends on the
 * bias. So a pass leaves out the one that it does not need, which could only divide its samples. */
#ifndef CORE_CALL_PASSES_H
#define CORE_CALL_PASSES_H

#include "common/call.h"

typedef struct call_passes {
    int count;
    norm_call calls[2];
} call_passes;

static inline bool may_need_passes(const norm_call *call) {
    return call->direction == RMS_BACKWARD && call->tensors[RMS_BIAS];
}

/* Makes all checks of lower.h on the whole call first. */
rms_status split_into_passes(const norm_call *call, call_passes *passes);

#endif
