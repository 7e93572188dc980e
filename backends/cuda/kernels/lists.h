/* The lists of kernels, through which the host code knows them. Each .cu file defines its lists.
 *
 * A kernel template is compiled once for each of several tilings. The planner goes down a list, and
 * takes the first kernel whose tiling suits the call and can hold its rows on the chip. */
#ifndef CUDA_KERNELS_LISTS_H
#define CUDA_KERNELS_LISTS_H

#include "kernels/params.h"

RMS_BEGIN_DECLS

/* What a kernel can do beyond the plainest call. Each capability costs instructions in every row,
 * so the most common calls have kernels that go without. */
enum {
    PLAIN = 0,
    GATED = 1 << 0,      /* it takes only calls with a gate, which no other kernel takes */
    OUTER_AXES = 1 << 1, /* rows need not be evenly spaced */
    SLICES = 1 << 2,     /* several blocks may share a row */
    MODULATED = 1 << 3,  /* each sample may have its own weight and bias */
    EPILOGUE = 1 << 4,   /* a factor, a bias, an activation, and the exact sum */
    GENERAL = OUTER_AXES | SLICES
};

/* In a tiling, says that the kernel reads the dtype from its params. */
#define ANY_DTYPE RMS_DTYPE_NONE

/* How a kernel divides a row among threads, and which calls it takes. kernels/sizes.h defines the
 * words, and tile/tiling.cuh has an example. */
typedef struct tiling {
    int32_t chains;         /* of a segment's 64, those that one thread holds */
    int32_t links;          /* of each chain; fewer than CHAIN_LINKS suit only narrow rows */
    int32_t vector_size;    /* in elements; with 1, operands need no alignment */
    rms_dtype dtype;        /* of every operand that has x's shape */
    rms_dtype weight_dtype; /* and the bias's */
    int32_t capabilities;
} tiling;

typedef struct kernel {
    const char *name;
    void (*function)(kernel_params params);
    int32_t max_threads; /* its launch bound */
    tiling tiling;       /* all zeros for a kernel that is no template */
} kernel;

/* Each list ends with an entry that has no name. */
extern const kernel rms_cuda_forward_rows[], rms_cuda_backward_rows[], rms_cuda_add_partials[],
    rms_cuda_sum_slices[], rms_cuda_finish_rows[], rms_cuda_forward_pixels[],
    rms_cuda_backward_pixels[], rms_cuda_copy_elements[];

/* All of the lists, for an initializer. */
#define KERNEL_LISTS                                                                               \
    rms_cuda_forward_rows, rms_cuda_backward_rows, rms_cuda_add_partials, rms_cuda_sum_slices,     \
        rms_cuda_finish_rows, rms_cuda_forward_pixels, rms_cuda_backward_pixels,                   \
        rms_cuda_copy_elements

/* The pointer by which CUDA's C interface knows a kernel. */
static inline const void *kernel_address(const kernel *entry) {
    return (const void *)(uintptr_t)entry->function;
}

static inline bool has_capability(const kernel *entry, int32_t capability) {
    return (entry->tiling.capabilities & capability) != 0;
}

static inline int32_t elements_per_thread(const kernel *entry) {
    return entry->tiling.chains * entry->tiling.links;
}

RMS_END_DECLS

#endif
