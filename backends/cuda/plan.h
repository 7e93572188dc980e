/* Which kernels run a call, and on which grids. This is pure arithmetic, with no CUDA call, and a
 * plan changes only speed, never bits. */
#ifndef CUDA_PLAN_H
#define CUDA_PLAN_H

#include "job.h"

#define MAX_ROWS INT32_MAX

typedef struct limits {
    int32_t multiprocessors;
    int32_t block_shared_bytes; /* the most that one block may ask for */
    int32_t cluster;            /* the largest, a power of two; 1 without clusters */
    int32_t grid_height, grid_depth;
    int32_t ptx_version; /* of the code that runs, which may be older than the GPU */
} limits;

/* One kernel's work. It takes several launches if its grid is larger than the GPU allows. */
typedef struct step {
    const kernel *kernel;
    kernel_job job;
    int64_t grid_width, grid_height, grid_depth; /* in blocks */
    int32_t threads, teams;                      /* a block's x and y */
    int32_t cluster, shared_bytes;
} step;

typedef struct plan {
    int32_t count;
    step steps[4];
    int64_t scratch_bytes;
} plan;

/* A call has at most MAX_ROWS rows. */
void rms_cuda_plan_call(const limits *device, const rms_call *call, plan *result);
int64_t rms_cuda_scratch_size(const limits *device, const rms_call *call);
/* With a `value`, that takes the source's place. */
step rms_cuda_plan_copy(const rms_copy *copy, const float *value);

/* The part of a step whose grid starts at `slice` and `group`, as large as the device allows. */
step rms_cuda_launch_of(const step *whole, int64_t slice, int64_t group, const limits *device);

#endif
