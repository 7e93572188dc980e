/* A call as schedule.c has planned it, and the kernels that compute it. docs/architecture.md has a
 * picture, and explains the words. */
#ifndef CPU_JOB_H
#define CPU_JOB_H

#include <math.h>
#include <rmsnorm/plugin.h>

/* Inlining is what specializes the kernel. Builds that are slow anyway skip it, to compile fast. */
#ifdef UNSPECIALIZED
#define INLINE static inline
#else
#define INLINE static inline __attribute__((always_inline))
#endif
#define OUT_OF_LINE static __attribute__((noinline))

/* The sizes that docs/numerics.md fixes. */
#define LANES INT64_C(16)
#define CHAIN_STRIDE INT64_C(64)
#define SEGMENT INT64_C(256)

enum { MOST_BATCH_ROWS = 32 };

typedef struct cpu_job {
    const rms_call *call;
    int shares;
    bool in_f64;
    bool from_memory; /* the operands do not fit in the cache */
    int64_t batch_rows;
    int64_t block_rows, blocks; /* of dweight, over all pieces of the call */

    /* Each share's scratch, in this order and in bytes. */
    int64_t stack_bytes; /* partial rows of dweight, each of `partial_bytes` */
    int64_t scale_bytes; /* the weight as f32, with its offset */
    int64_t copy_bytes;  /* two batches of the sum, if that is streamed past the cache */
    int64_t partial_bytes;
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

INLINE char *scratch_of(const cpu_job *job, int index) {
    const int64_t bytes = job->stack_bytes + job->scale_bytes + job->copy_bytes;
    return (char *)((uintptr_t)job->call->scratch.handle +
                    (uintptr_t)(job->call->scratch.offset + index * bytes));
}

#endif
