/* Between schedule.c, which deals a call's rows to threads, and the code that computes them. */
#ifndef CPU_KERNELS_H
#define CPU_KERNELS_H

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

INLINE int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }

/* A call's dtypes and options. RMS_DTYPE_NONE stands for an operand that it lacks. */
typedef struct format {
    rms_dtype x;          /* what is normalized: with a residual, the sum */
    rms_dtype addends[2]; /* of that sum */
    rms_dtype weight, dy, dsum;
    rms_dtype out; /* y or dx */
    rms_dtype early_rounding;
    bool offset, dweight;
} format;

INLINE rms_dtype if_present(bool present, rms_dtype dtype) {
    return present ? dtype : RMS_DTYPE_NONE;
}

INLINE bool has_one_dtype(const format *f) {
    const rms_dtype others[] = {f->addends[0], f->addends[1], f->dy, f->dsum, f->early_rounding};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        if (others[i] && others[i] != f->x) return false;
    }
    return f->out == f->x;
}

INLINE bool is_plain(const format *f) {
    return f->weight == f->x && f->out == f->x && f->dy == if_present(f->dweight, f->x) &&
           !f->offset && !f->addends[0] && !f->dsum && !f->early_rounding;
}

/* Narrow rows go several to a batch, so that their square roots and divisions overlap. */
#define MOST_ROWS 16
#define BATCH_ELEMENTS 4096

INLINE int64_t batch_rows(int64_t width) {
    int64_t rows = 1;
    while (rows < MOST_ROWS && rows * width < BATCH_ELEMENTS) rows *= 2;
    return rows;
}

/* A share's workspace, if it is to be prepared (recipes.h): a scale, then copies of two batches.
 * f16 converts slowly enough that a few rows repay converting the weight ahead. */
#define PREPARED_WIDTH 8192

INLINE int64_t whole_vectors(int64_t width) { return (width + LANES - 1) / LANES * LANES; }

INLINE int64_t workspace_bytes(const format *f, int64_t rows, int64_t width) {
    const bool repays = !is_plain(f) || (f->x == RMS_F16 && rows >= 4);
    const bool in_f64 = f->x == RMS_F64 || f->weight == RMS_F64;
    if (!repays || !has_one_dtype(f) || in_f64 || width > PREPARED_WIDTH) return 0;
    return (1 + 2 * batch_rows(width)) * whole_vectors(width) * (int64_t)sizeof(float);
}

/* Where one row of each of those operands lies. */
typedef struct row_set {
    char *x, *addends[2], *dy, *dsum, *out;
} row_set;

/* One thread's rows. */
typedef struct share {
    const rms_call *call;
    format format;
    const char *weight;
    int64_t first, end;
    float *workspace; /* aligned to a vector; NULL if workspace_bytes is 0 */
    double inverse_width;
    bool in_f64;
    bool prefetch;               /* the inputs come from memory */
    bool stream_out, stream_sum; /* store past the cache; these rows are aligned to 16 bytes */
    bool downwards;              /* write each segment from its end */
    struct partials *dweight;    /* see dweight.h */
} share;

typedef struct kernels {
    void (*run)(const share *work);
    void (*add)(float *into, const float *from, int64_t count); /* whole vectors */
} kernels;

extern const kernels portable_kernels, avx2_kernels, avx512_kernels, neon_kernels;

INLINE row_set rows_at(const rms_call *call, int64_t row) {
    return (row_set){
        .x = rms_row(call, call->sum ? call->sum : call->x, row),
        .addends = {rms_row(call, call->sum ? call->x : NULL, row),
                    rms_row(call, call->residual, row)},
        .dy = rms_row(call, call->dy, row),
        .dsum = rms_row(call, call->dsum, row),
        .out = rms_row(call, call->dy ? call->dx : call->y, row),
    };
}

#endif
