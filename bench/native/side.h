/* One contestant that is called from C. native_sides.py loads these, and times `side_repeat`. */
#ifndef BENCH_SIDE_H
#define BENCH_SIDE_H

#include <rmsnorm/types.h>

/* Host memory: rows by width, or one row for the weight and its kin. */
typedef struct array {
    void *data; /* NULL if the call has no such operand */
    rms_dtype dtype;
    int64_t strides[2];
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

/* Builds all that can be built ahead. NULL if the library lacks the case. */
RMS_EXPORT side *side_prepare(const problem *task, const char *variant);
/* False if a call failed. */
RMS_EXPORT bool side_repeat(side *prepared, int64_t times);
RMS_EXPORT void side_release(side *prepared);

#endif
