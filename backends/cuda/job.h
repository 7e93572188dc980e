/* What the host code and the kernels share: the list of kernels, and their one argument. */
#ifndef CUDA_JOB_H
#define CUDA_JOB_H

#include <rmsnorm/plugin.h>

RMS_BEGIN_DECLS

enum {
    WARP = 32,
    OCTET = 8,            /* threads that hold one segment */
    SEGMENT = 256,        /* elements, as in docs/numerics.md */
    SHARE = 32,           /* the most elements of a row that one thread holds */
    NARROW_SHARE = 16,    /* what it holds of a row that is at most half a segment */
    SUM_LANES = 16,       /* what is left of a sum before its fold */
    MAX_THREADS = 512,    /* the largest block, which leaves a thread 128 registers */
    HELPER_THREADS = 256, /* the block of every kernel but forward_rows and backward_rows */
    MAX_CLUSTER = 16,
    MAX_TEAMS = 32,
    MAX_BARRIER_TEAMS = 4, /* in one block, where each has several warps and so needs a barrier */
    MAX_STAGES = 8,
    COPIES_PER_THREAD = 4,
    PARTIALS_AT_ONCE = 8,
    MAX_COLUMN_THREADS = 32,
    MIN_BLOCK_ROWS = 8,
    TABLE_ENTRY_BYTES = 128 /* one warp's or block's lanes, in shared memory */
};

/* How a row is dealt to threads, as X(name, run, share, dtype, gated). A thread moves `run`
 * adjacent elements in one access, and holds `share` in all. `dtype` is that of every operand but
 * the weight, or NONE where they may differ. A call takes the first tiling that suits it. */
#define TILINGS(X)                                                                                 \
    X(NarrowBf16, 8, NARROW_SHARE, RMS_BF16, false)                                                \
    X(NarrowF16, 8, NARROW_SHARE, RMS_F16, false)                                                  \
    X(NarrowF32, 4, NARROW_SHARE, RMS_F32, false)                                                  \
    X(Bf16, 8, SHARE, RMS_BF16, false)                                                             \
    X(F16, 8, SHARE, RMS_F16, false)                                                               \
    X(F32, 4, SHARE, RMS_F32, false)                                                               \
    X(Mixed, 4, SHARE, RMS_DTYPE_NONE, false)                                                      \
    X(Unaligned, 1, SHARE, RMS_DTYPE_NONE, false)                                                  \
    X(GatedNarrowBf16, 8, NARROW_SHARE, RMS_BF16, true)                                            \
    X(GatedBf16, 8, SHARE, RMS_BF16, true)                                                         \
    X(GatedMixed, 4, SHARE, RMS_DTYPE_NONE, true)                                                  \
    X(GatedUnaligned, 1, SHARE, RMS_DTYPE_NONE, true)

enum { TILING_COUNT = 12 };

typedef struct view {
    char *data;                      /* NULL for an operand that the call lacks */
    int64_t strides[RMS_OUTER_RANK]; /* in bytes */
    rms_dtype dtype;
} view;

typedef struct row_statistic {
    double r, c;
    int64_t rescued; /* a flag, with no padding after it that would be read unwritten */
} row_statistic;

/* The sums over one slice of a row, before the fold. */
typedef struct slice_sums {
    float squares[SUM_LANES], products[SUM_LANES], overlap[SUM_LANES];
} slice_sums;

/* A team is the threads that hold a row, or a slice of it. A block's x counts a team's threads, and
 * its y the teams. To the kernels, each group of a row is a row of its own. */
typedef struct grid_shape {
    int32_t cluster;    /* blocks that add their sums together; 1 without clusters */
    uint32_t team_rows; /* consecutive rows that a team takes */
    int32_t columns;    /* of this launch: a row with more slices than a grid takes several */
    int64_t slices;     /* blocks side by side on a whole row */
} grid_shape;

typedef struct norm_job {
    uint32_t rows, outer[RMS_OUTER_RANK];
    int64_t width, full_width; /* of one group, and of all */
    double eps, inverse_width;
    float weight_offset; /* -0.0 for none: adding that changes no value, nor the sign of a zero */
    rms_dtype early_rounding;
    view x, weight, sum, y, dy, dx;
    view addend; /* forward's residual, or backward's dsum */
    view gate, dgate;
    rms_gate_order gate_order;
    rms_activation gate_activation;
    rms_dtype gate_rounding;
    grid_shape grid;

    /* Rows too wide for the chip: sum_slices writes `sums`, finish_rows makes `statistics`. */
    slice_sums *sums;          /* [groups][rows][slices] */
    row_statistic *statistics; /* [groups][rows] */

    /* A team keeps `stages` rows on their way into shared memory, after the teams' tables. */
    int32_t stages, stage_bytes, table_bytes; /* stage_bytes is for one thread */
    bool prefetch; /* with one stage, the next row travels as far as the L2 cache */

    /* dweight, which backward_rows finishes itself unless it is given `partials` or `terms`. */
    float *dweight;
    bool accumulate;
    float *partials; /* [partial_count][full_width] */
    float *terms;    /* [rows][2][full_width]: dy and xhat, for add_partials to chain */
    int32_t partial_count;
    int32_t column_threads; /* threads of add_partials on one column: a power of two */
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
    int32_t most_threads; /* its launch bound */
} kernel;

/* How CUDA's C interface names a kernel. */
static inline const void *rms_cuda_address(const kernel *entry) {
    return (const void *)(uintptr_t)entry->function;
}

extern const kernel rms_cuda_forward_rows[TILING_COUNT];
extern const kernel rms_cuda_backward_rows[TILING_COUNT];
extern const kernel rms_cuda_sum_slices[3];  /* Mixed, Unaligned and GatedUnaligned */
extern const kernel rms_cuda_finish_rows[2]; /* without a gate, and with one */
extern const kernel rms_cuda_add_partials;
extern const kernel rms_cuda_copy_elements;

RMS_END_DECLS

#endif
