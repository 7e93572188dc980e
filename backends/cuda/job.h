/* What the host code and the kernels share: the list of kernels, and their one argument. */
#ifndef CUDA_JOB_H
#define CUDA_JOB_H

#include <rmsnorm/plugin.h>

RMS_BEGIN_DECLS

enum {
    WARP = 32,
    OCTET = 8,              /* threads that hold one segment */
    SEGMENT = 256,          /* elements, as in docs/numerics.md */
    SHARE = 32,             /* the most elements of a row that one thread holds */
    NARROW_WIDTH = 128,     /* up to here a thread holds half as many */
    SUM_LANES = 16,         /* what is left of a sum before its fold */
    FORWARD_THREADS = 1024, /* the largest block, which leaves a thread 64 registers */
    BACKWARD_THREADS = 512, /* likewise, 128 */
    HELPER_THREADS = 256,   /* the block of every other kernel */
    WHOLE_BLOCK = 10,       /* the team_shift of a team that is a block */
    MAX_CLUSTER = 16,
    MAX_TEAMS = 16,
    MAX_STAGES = 4,
    COPIES_PER_THREAD = 4,
    PARTIALS_AT_ONCE = 8,
    MAX_COLUMN_THREADS = 32,
    MIN_BLOCK_ROWS = 8,
    TABLE_ENTRY_BYTES = 128 /* one warp's or block's lanes, in shared memory */
};

/* How a row is dealt to threads: in runs of adjacent elements, each moved by one access. */
typedef enum layout {
    RUNS_OF_8,        /* 16 bytes of f16 or bf16, and two such accesses for f32 beside them */
    RUNS_OF_4,        /* 16 bytes of f32 */
    RUNS_OF_1,        /* any width and alignment */
    NARROW_RUNS_OF_8, /* rows up to NARROW_WIDTH */
    NARROW_RUNS_OF_4,
    LAYOUT_COUNT,
    WIDE_LAYOUT_COUNT = NARROW_RUNS_OF_8
} layout;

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

/* A team is the threads that hold a row, or a slice of it: part of a warp, or a whole block. */
typedef struct grid_shape {
    int32_t teams;         /* in one block */
    int32_t team_shift;    /* a thread's index, shifted right by this, is its team */
    int32_t cluster;       /* blocks that add their sums together; 1 without clusters */
    int32_t cluster_shift; /* its logarithm */
    int32_t slice_width;
    uint32_t team_rows; /* consecutive rows that a team takes */
    int32_t columns;    /* of this launch: a row with more slices than a grid takes several */
    int64_t slices;     /* blocks side by side on a whole row */
} grid_shape;

typedef struct norm_job {
    uint32_t rows, outer[RMS_OUTER_RANK];
    int64_t width;
    double eps, inverse_width;
    float weight_offset; /* -0.0 for none: adding that changes no value, nor the sign of a zero */
    rms_dtype early_rounding;
    view x, weight, residual, sum, y, dy, dsum, dx;
    grid_shape grid;

    /* Rows too wide for the chip: sum_slices writes `sums`, finish_rows makes `statistics`. */
    slice_sums *sums;
    row_statistic *statistics;

    /* Backward keeps `stages` rows on their way into shared memory, after the teams' tables. */
    int32_t stages, stage_bytes, table_bytes; /* stage_bytes is for one thread */

    /* dweight, which backward_rows finishes itself unless it is given `partials` or `terms`. */
    float *dweight;
    bool accumulate;
    float *partials; /* [partial_count][width] */
    float *terms;    /* [rows][2][width]: dy and xhat, for add_partials to chain */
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

extern const kernel rms_cuda_forward_rows[LAYOUT_COUNT];
extern const kernel rms_cuda_backward_rows[LAYOUT_COUNT];
/* Wide and narrow runs of 8 where all but the weight is bf16, with no branch on dtypes. */
extern const kernel rms_cuda_backward_bf16[2];
extern const kernel rms_cuda_sum_slices[WIDE_LAYOUT_COUNT];
extern const kernel rms_cuda_finish_rows;
extern const kernel rms_cuda_add_partials;
extern const kernel rms_cuda_copy_elements;

RMS_END_DECLS

#endif
