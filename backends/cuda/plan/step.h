/* A step is one kernel's work on a call. It is usually one launch, but takes several if its grid
 * has more slices or groups than the GPU allows. */
#ifndef CUDA_PLAN_STEP_H
#define CUDA_PLAN_STEP_H

#include "kernels/lists.h"
#include "plan/gpu_limits.h"

typedef struct step {
    const kernel *kernel;
    kernel_params params;
    /* In blocks. GridIndex in tiling.cuh says what each counts, but add_partials has its outputs
     * along y. Those are two at most, so they are never cut into parts. */
    int64_t grid_x, grid_y, grid_z;
    int32_t block_x, block_y; /* in threads */
    int32_t cluster_blocks, shared_bytes;
} step;

/* Returns as large a part of a norm's step as one launch can take, from this slice and this group
 * on. The part's pointers are moved there, so that its kernel can count from 0. */
step rms_cuda_part_of_step(const step *whole, int64_t first_slice, int64_t first_group,
                           const gpu_limits *limits);

#endif
