/* What the planner reads from a call's operands and options, before it decides anything. */
#ifndef CUDA_PLAN_OPERANDS_H
#define CUDA_PLAN_OPERANDS_H

#include "kernels/lists.h"

/* Whether operands can be moved in vectors, which takes every group of every row to start at a
 * multiple of VECTOR_BYTES. dweight stands apart, since add_partials can store it unaligned. */
typedef struct call_alignment {
    bool rows; /* of every operand but dweight */
    bool dweight;
} call_alignment;

call_alignment rms_cuda_alignment(const rms_call *call);

/* For a call whose buffers have no place yet: whether its rows are aligned if its buffers are. */
bool rms_cuda_strides_are_aligned(const rms_call *call);

/* Whether the call's operands have the dtypes that a tiling takes. */
bool rms_cuda_dtypes_suit(const rms_call *call, const tiling *wanted);

/* The kernels' argument, with those fields filled in that do not depend on the plan. */
norm_params rms_cuda_params_of(const rms_call *call);

static inline int64_t group_width(const rms_call *call) { return call->width / call->groups; }

#endif
