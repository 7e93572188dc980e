/* One contestant that is called from C. measure.py loads these and times `side_repeat`. */
#ifndef BENCH_SIDE_H
#define BENCH_SIDE_H

#include <rmsnorm/types.h>

/* Packed host arrays, all of `dtype` but dweight, which is f32. */
typedef struct problem {
    int64_t rows, width;
    double eps;
    rms_dtype dtype;
    int32_t threads;
    bool backward;
    void *x, *weight, *dy;
    void *out; /* y or dx */
    float *dweight;
    float *weight_f32; /* the same values, for a library that is faster with these */
} problem;

typedef struct side side;

/* Builds all that can be built ahead. NULL if the library lacks the case. */
RMS_EXPORT side *side_prepare(const problem *task, const char *variant);
/* False if a call failed. */
RMS_EXPORT bool side_repeat(side *prepared, int64_t times);
RMS_EXPORT void side_release(side *prepared);

#endif
