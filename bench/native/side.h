/* The interface of a side that runs in C. Each other file in this folder implements it for one
 * library. bench/sides/native.py loads them, mirrors the structs below, and times side_repeat. */
#ifndef BENCH_SIDE_H
#define BENCH_SIDE_H

#include <rmsnorm/types.h>

/* An operand in host memory. It has rows by width elements, or one row if it is like the weight. */
typedef struct array {
    void *data; /* NULL if the call has no such operand */
    rms_dtype dtype;
    int64_t strides[2]; /* in elements */
} array;

typedef struct problem {
    int64_t rows, width;
    double eps, weight_offset;
    rms_dtype early_rounding;
    int32_t threads;
    bool backward;
    array x, weight, residual, sum, dy, dsum, dweight;
    array out;   /* y or dx */
    array scale; /* the weight plus its offset in f32, for a library that wants that */
} problem;

typedef struct side side;

/* Does all the work that need not be timed. Returns NULL if the library lacks the case. Each file
 * says what its `variant` means, if it has any. */
RMS_EXPORT side *side_prepare(const problem *task, const char *variant);
/* Makes this many calls. Returns false if one of them failed. */
RMS_EXPORT bool side_repeat(side *prepared, int64_t times);
RMS_EXPORT void side_release(side *prepared);

#endif
