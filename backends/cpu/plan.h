/* A call as schedule.c has planned it, and the kernels that compute it. docs/architecture.md has a
 * picture, and explains the words. */
#ifndef CPU_JOB_H
#define CPU_JOB_H

#include <math.h>
#include <rmsnorm/plugin.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Inlining is what specializes the kernel. Builds that are slow anyway skip it, to compile fast. */
#ifdef UNSPECIALIZED
#define INLINE static inline
#else
#define INLINE ALWAYS_INLINE
#endif
#define OUT_OF_LINE static __attribute__((noinline))

/* The sizes that docs/numerics.md fixes. */
#define LANES INT64_C(16)
#define CHAIN_STRIDE INT64_C(64)
#define SEGMENT INT64_C(256)

/* Not 32: narrow rows would be loaded a multiple of 4096 bytes ahead of the stores, and wait. */
enum { MOST_BATCH_ROWS = 28 };

/* Batches of rows in the scratch, through which a gate and the norm hand each other values. */
enum { GATED, ACTIVATION, SLOPE, PLANES };

typedef struct cpu_job {
    const rms_call *whole; /* as the backend got it */
    /* The plain norm within that: each group is a row, and some operands may be planes.
     * As a rule this is `whole` itself. Find a row with row_start. */
    const rms_call *call;
    const rms_operand *weighted; /* a plane for xhat * scale, which dgate may need */
    int shares;
    bool in_f64;
    bool from_memory; /* the operands do not fit in the cache */
    int64_t batch_rows;
    int64_t even_rows;          /* so many rows at a time are evenly spaced in every operand */
    int64_t block_rows, blocks; /* of dweight, over all pieces of the call */

    /* Each share's scratch, in this order and in bytes. */
    int64_t stack_bytes; /* partial rows of dweight, each of `partial_bytes` */
    int64_t scale_bytes; /* the weight as f32, with its offset */
    int64_t copy_bytes;  /* two batches of the sum, if that is streamed past the cache */
    int64_t plane_bytes; /* two batches of each plane */
    int64_t partial_bytes, group_bytes; /* of a partial row, and of one group's part of it */
    int64_t plane_pitch;                /* from row to row */

    rms_call norm; /* what `call` may point to */
    rms_operand planes[PLANES];
} cpu_job;

/* Each runs once for every share. The second starts when the first is done, if there is a dweight.
 */
typedef struct kernels {
    void (*compute_share)(const cpu_job *job, int index);
    void (*finish_dweight)(const cpu_job *job, int index);
} kernels;

extern const kernels portable_kernels, avx2_kernels, avx512_kernels, neon_kernels,
    neon_bf16_kernels;

INLINE int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t round_up(int64_t a, int64_t step) { return (a + step - 1) / step * step; }
INLINE rms_dtype dtype_of(const rms_operand *operand) {
    return operand ? operand->dtype : RMS_DTYPE_NONE;
}

/* Where part `index` of `count` items starts. */
INLINE int64_t part_start(int64_t count, int index, int parts) {
    if (index == 0 || index == parts) return index ? count : 0;
    return count / parts * index + min(index, count % parts);
}

INLINE int64_t share_bytes(const cpu_job *job) {
    return job->stack_bytes + job->scale_bytes + job->copy_bytes + job->plane_bytes;
}

INLINE char *scratch_of(const cpu_job *job, int index) {
    return (char *)((uintptr_t)job->call->scratch.handle +
                    (uintptr_t)(job->call->scratch.offset + index * share_bytes(job)));
}

INLINE bool is_plane(const cpu_job *job, const rms_operand *operand) {
    return (uintptr_t)operand - (uintptr_t)job->planes < sizeof job->planes;
}

/* The address of one of `call`'s rows, and the bytes from there to the next. 0 for no operand. */
INLINE uintptr_t row_start(const cpu_job *job, const rms_operand *operand, int64_t row) {
    if (!operand || is_plane(job, operand)) return 0;
    const int64_t groups = job->whole->groups;
    if (groups == 1) return (uintptr_t)rms_row(job->whole, operand, row);
    return (uintptr_t)rms_row(job->whole, operand, row / groups) +
           (uintptr_t)(row % groups * job->call->width * rms_dtype_size(operand->dtype));
}

INLINE uintptr_t row_stride(const cpu_job *job, const rms_operand *operand) {
    if (!operand) return 0;
    if (is_plane(job, operand)) return (uintptr_t)job->plane_pitch;
    const int64_t elements =
        job->whole->groups > 1 ? job->call->width : operand->strides[RMS_OUTER_RANK - 1];
    return (uintptr_t)(elements * rms_dtype_size(operand->dtype));
}

/* An ordinary store first reads its line from memory, and a streaming store does not. An output
 * that lies over an input has been read anyway. */
static inline bool gains_by_streaming(const cpu_job *job, const rms_operand *output) {
    if (!job->from_memory || !output || is_plane(job, output)) return false;
    const rms_call *whole = job->whole;
    const rms_operand *const inputs[] = {whole->x, whole->residual, whole->gate, whole->dy,
                                         whole->dsum};
    uintptr_t starts = row_start(job, output, 0);
    for (size_t i = 0; i < sizeof inputs / sizeof(void *); i++)
        if (row_start(job, inputs[i], 0) == starts) return false;
    for (int axis = 0; axis < RMS_OUTER_RANK; axis++)
        starts |= (uintptr_t)(output->strides[axis] * rms_dtype_size(output->dtype));
    return (starts | row_stride(job, output)) % 16 == 0;
}

#endif
