/* A plan is the list of kernels that run a call, with their grids and their scratch:
 *
 *     sum_slices, finish_rows          only for rows that are too wide for the chip. Backward
 *                                      through an activation runs them twice.
 *     forward_rows or backward_rows    the main kernel. A channels-first call has forward_pixels or
 *                                      backward_pixels instead.
 *     add_partials                     for dweight and dbias, if the main kernel cannot finish them
 *
 * Planning is pure arithmetic, with no CUDA call. A plan changes only speed, never bits. */
#ifndef CUDA_PLAN_PLAN_H
#define CUDA_PLAN_PLAN_H

#include "plan/step.h"

/* The kernels number rows in 31 bits. The functions below must not be given a call with more. */
#define MAX_ROWS INT32_MAX

enum { MAX_STEPS = 6 };

typedef struct plan {
    int32_t step_count;
    step steps[MAX_STEPS];
    int64_t scratch_bytes;
} plan;

void rms_cuda_plan_call(const gpu_limits *limits, const rms_call *call, plan *result);

/* The most scratch that the call's plan can take, wherever its buffers turn out to lie. */
int64_t rms_cuda_plan_scratch_bytes(const gpu_limits *limits, const rms_call *call);

#endif
