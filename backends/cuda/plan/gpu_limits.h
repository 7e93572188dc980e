/* All that the planner knows about a GPU. runtime/open.c finds it out when the GPU is opened. */
#ifndef CUDA_PLAN_GPU_LIMITS_H
#define CUDA_PLAN_GPU_LIMITS_H

#include <stdint.h>

/* The first PTX version that has clusters and programmatic dependent launch. */
enum { PTX_HOPPER = 90 };

typedef struct gpu_limits {
    int32_t multiprocessors;
    int32_t block_shared_bytes; /* the most that one block may ask for */
    int32_t cluster_blocks;     /* of the largest cluster: a power of two, and 1 without clusters */
    int32_t grid_y, grid_z;     /* the most blocks along those axes */
    int32_t ptx_version;        /* of the code that runs, which may be older than the GPU */
} gpu_limits;

#endif
