/* What the host code and the kernels share: the list of kernels, and the one argument that each of
 * them takes. docs/cuda.md describes the design, and docs/numerics.md the order of operations. */
#ifndef CUDA_JOB_H
#define CUDA_JOB_H

#include <rmsnorm/plugin.h>

RMS_BEGIN_DECLS

/* The order of a sum, from docs/numerics.md. A "lane" is always one of the sum's, never a thread.
 */
enum {
    SEGMENT = 256,         /* elements */
    SEGMENT_LANES = 64,    /* each adds up a chain of elements */
    CHAIN_LINKS = 4,       /* the elements in one chain */
    FOLD_LANES = 16,       /* what is left of a row before the last step, the fold */
    ROW_BLOCK_MIN_ROWS = 8 /* the fewest rows in one row block of dweight */
};

enum {
    WARP = 32,
    VECTOR_BYTES = 16,    /* the widest access, and so the alignment that most tilings need */
    MAX_THREADS = 512,    /* the largest block of forward_rows and backward_rows */
    HELPER_THREADS = 256, /* the block of every other kernel */
    MAX_CLUSTER = 16,
    PORTABLE_CLUSTER = 8, /* a larger one needs permission, and waits longer for room */
    /* The most teams in a block, where each has several warps and so needs a barrier of its own. */
    MAX_FORWARD_BARRIERS = 2,
    MAX_BACKWARD_BARRIERS = 8,
    COPIES_PER_THREAD = 4,  /* in copy_elements */
    PARTIALS_AT_ONCE = 8,   /* that a thread of add_partials loads together */
    TABLE_ENTRY_BYTES = 128 /* the FOLD_LANES sums of one warp or block, in shared memory */
};

/* What a kernel can do beyond the plainest call. Each costs instructions in every row, so the most
 * common calls have kernels that go without. */
enum {
    PLAIN = 0,
    GATED = 1 << 0,      /* it needs a gate, and a kernel without this takes none */
    OUTER_AXES = 1 << 1, /* rows need not be evenly spaced */
    SLICES = 1 << 2,     /* several blocks may share a row */
    GENERAL = OUTER_AXES | SLICES
};

/* How a kernel deals a row to threads, and which calls it takes. */
typedef struct tiling {
    int32_t lanes; /* of a segment, that one thread holds */
    int32_t links; /* of each lane's chain; fewer than CHAIN_LINKS suit only narrow rows */
    int32_t run;   /* adjacent elements in one access; with 1, operands need no alignment */
    rms_dtype dtype, weight_dtype; /* of all other operands, and of the weight; or ANY_DTYPE */
    int32_t abilities;
} tiling;

#define ANY_DTYPE RMS_DTYPE_NONE

/* Divides any number under 2^31 by a constant: the quotient is number * multiplier >> shift. */
typedef struct divisor {
    uint32_t multiplier, shift;
} divisor;

/* An operand. Rows are numbered across the call's three outer axes, and row r starts at
 *
 *     data + r * stride_deltas[2] + r / outer[2] * stride_deltas[1] + r / outer[2] / outer[1] *
 * stride_deltas[0]
 *
 * Each delta is that axis's stride in bytes, minus the span of the axis inside it. */
typedef struct view {
    char *data; /* NULL for an operand that the call lacks */
    int64_t stride_deltas[RMS_OUTER_RANK];
    rms_dtype dtype;
} view;

typedef struct row_statistic {
    double rstd, mean_g_xhat; /* r and c of docs/numerics.md */
    int64_t rescued; /* a flag, so wide that the struct has no padding to leave unwritten */
} row_statistic;

/* The sums over one slice of a row, before the fold. */
typedef struct slice_sums {
    float squares[FOLD_LANES], products[FOLD_LANES], both_nonzero[FOLD_LANES];
} slice_sums;

/* A team is the threads of one block that hold a row, or a slice of it. threadIdx.x counts a team's
 * threads, and threadIdx.y the teams. To the kernels, each group of a row is a row of its own. */
typedef struct grid_shape {
    int32_t cluster;    /* blocks that add their sums together; 1 without clusters */
    uint32_t team_rows; /* consecutive rows that a team takes; 1 in forward */
    int32_t columns;    /* of this launch: a row with more slices than a grid holds takes several */
    int64_t slices;     /* blocks side by side on a whole row */
} grid_shape;

/* Each 64 bytes of this struct that a kernel reads cost it a cache miss, which a small call feels.
 * So fields stand beside those that are read with them. */
typedef struct norm_job {
    uint32_t rows;
    /* -0.0 for none, since adding that changes no value, nor the sign of a zero. Without a weight
     * it is 1, and the kernels add it to zeros. */
    float weight_offset;
    int64_t width; /* of one group */
    double eps, inverse_width;
    rms_dtype early_rounding;
    grid_shape grid;
    view x, weight, y, residual, dy, dx, dsum;

    /* Backward's shared memory holds the teams' tables, and then the rows that are staged. */
    int32_t table_bytes;
    int32_t staged_bytes; /* of one row's inputs, for each thread */
    int32_t buffers;      /* the rows that a team stages: 2 if there is room, else 1 */

    /* backward_rows stores dweight itself, unless it leaves `partials` or `terms` for add_partials.
     */
    int32_t partial_count;
    int32_t thread_partials; /* that one thread of add_partials adds: a power of two */
    bool accumulate;
    int64_t full_width; /* of all groups */
    float *partials;    /* [partial_count][full_width] */
    float *terms;       /* [rows][2][full_width]: dy and xhat */
    view dweight;

    view sum, gate, dgate;
    rms_dtype gate_rounding;
    rms_gate_order gate_order;
    rms_activation gate_activation;

    divisor inner_axis, middle_axis; /* outer[2] and outer[1] */
    uint32_t prefetch_distance;      /* in forward: how many rows ahead to prefetch, or 0 */

    /* Rows too wide for the chip: sum_slices writes `sums`, and finish_rows `statistics`. */
    slice_sums *sums;          /* [groups][rows][slices] */
    row_statistic *statistics; /* [groups][rows] */
} norm_job;

typedef struct copy_side {
    char *data;
    int64_t strides[RMS_MAX_RANK]; /* in bytes */
    rms_dtype dtype;
} copy_side;

typedef struct copy_job {
    int32_t rank;
    int64_t count, shape[RMS_MAX_RANK];
    copy_side source, target;
    float value; /* stands for every element of an f32 source without data */
} copy_job;

typedef union kernel_job {
    norm_job norm;
    copy_job copy;
} kernel_job;

typedef struct kernel {
    const char *name;
    void (*function)(kernel_job job);
    int32_t max_threads; /* its launch bound */
    tiling tiling;       /* of the kernels that are compiled for one */
} kernel;

/* How CUDA's C interface names a kernel. */
static inline const void *rms_cuda_address(const kernel *entry) {
    return (const void *)(uintptr_t)entry->function;
}

/* Each list ends with an entry that has no name. A call takes the first kernel of a list that suits
 * it and that can hold its rows on the chip. */
extern const kernel rms_cuda_forward_rows[], rms_cuda_backward_rows[], rms_cuda_add_partials[],
    rms_cuda_sum_slices[], rms_cuda_finish_rows[], rms_cuda_copy_elements[];

#define KERNEL_LISTS                                                                               \
    rms_cuda_forward_rows, rms_cuda_backward_rows, rms_cuda_add_partials, rms_cuda_sum_slices,     \
        rms_cuda_finish_rows, rms_cuda_copy_elements

RMS_END_DECLS

#endif
