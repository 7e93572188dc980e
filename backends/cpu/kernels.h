/* Between schedule.c, which cuts a call into runs of rows, and the code that computes a run. */
#ifndef CPU_KERNELS_H
#define CPU_KERNELS_H

#include <math.h>
#include <rmsnorm/plugin.h>

#define INLINE static inline __attribute__((always_inline))

/* The sizes that docs/numerics.md fixes. */
#define LANES INT64_C(16)
#define CHAIN_STRIDE INT64_C(64)
#define SEGMENT INT64_C(256)

/* Where `pairs` splits a list of two or more items: the largest power of two below their count. */
INLINE int64_t lower_half(int64_t count) {
    return INT64_C(1) << (63 - __builtin_clzll((uint64_t)count - 1));
}

/* Evenly spaced rows of one operand. All zero where the call lacks it. */
typedef struct row_set {
    char *data;
    int64_t stride; /* in bytes */
    rms_dtype dtype;
} row_set;

INLINE char *row_at(const row_set *of, int64_t row) {
    return of->data ? of->data + row * of->stride : NULL;
}

/* Consecutive rows for one thread. */
typedef struct run {
    int64_t count, width;
    double inverse_width, eps, weight_offset;
    rms_dtype early_rounding;
    bool in_f64;
    bool stream; /* store past the cache; the output's rows are aligned to 16 bytes */
    row_set x, weight, dy;
    row_set addend; /* the residual, or dsum */
    row_set out;    /* y, dx, or the sum of x and the residual */
    row_set kept;   /* where `add` stores its sum a second time, in the cache */
    void *partial;  /* the row of dweight that backward adds into, padded to whole vectors */
    bool fresh;     /* it counts as zero so far */
} run;

typedef struct kernels {
    void (*forward)(const run *work);
    void (*backward)(const run *work);
    void (*add)(const run *work);
    /* into += from, over whole vectors */
    void (*add_partial)(float *into, const float *from, int64_t count);
} kernels;

extern const kernels portable_kernels, avx2_kernels, avx512_kernels, neon_kernels, f64_kernels;

/* One row in f64: a rescued one, or any row of an f64 call. */
void wide_forward(const run *work, int64_t row);
void wide_backward(const run *work, int64_t row);

/* Whether g and x are both nonzero anywhere in the row. */
bool row_has_products(const run *work, int64_t row);

#endif
