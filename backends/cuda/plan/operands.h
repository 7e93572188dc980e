/* What the planner reads from a call's operands and options, before it decides anything. */
#ifndef CUDA_PLAN_OPERANDS_H
#define CUDA_PLAN_OPERANDS_H

#include "kernels/lists.h"

/* Whether operands can be moved in vectors, which takes every group of every row to start at a
 * multiple of VECTOR_BYTES. In a channels-first call, it takes whole vectors of adjacent pixels.
 *
 * The reduced outputs, dweight and dbias, stand apart, since add_partials can store them unaligned.
 * Modulated ones count among the rows, since that detour could take a scratch larger than x. */
typedef struct call_alignment {
    bool rows;
    bool reduced;
} call_alignment;

call_alignment rms_cuda_alignment(const rms_call *call);

/* For a call whose buffers have no place yet: whether its rows are aligned if its buffers are. */
bool rms_cuda_strides_are_aligned(const rms_call *call);

/* Whether the call's operands have the dtypes that a tiling takes. */
bool rms_cuda_dtypes_suit(const rms_call *call, const tiling *wanted);

/* Whether any operand's rows are not adjacent elements. */
bool rms_cuda_is_channels_first(const rms_call *call);

/* Whether a tensor_ref can hold the element stride of each operand. */
bool rms_cuda_element_strides_fit(const rms_call *call);

/* The capabilities that a kernel needs for the call's options and axes. */
int32_t rms_cuda_needed_capabilities(const rms_call *call);

/* Describes a grid with this many tiles in each of the call's samples. */
sample_params rms_cuda_samples_of(const rms_call *call, int64_t tiles);

/* The kernels' argument, with those fields filled in that do not depend on the plan. */
norm_params rms_cuda_params_of(const rms_call *call);

static inline int64_t group_width(const rms_call *call) { return call->width / call->groups; }
static inline bool is_modulated(const rms_call *call) { return call->sample_rows < call->rows; }
static inline int64_t sample_count(const rms_call *call) {
    return is_modulated(call) ? call->rows / call->sample_rows : 1;
}
static inline bool has_reduced_output(const rms_call *call) { return call->dweight || call->dbias; }

#endif
