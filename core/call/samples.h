/* Counts how a modulated call's rows share the rows of its weight, its bias and their gradients.
 *
 * Each count is the product of the last few of x's leading axes, in the order of axes.h. So the
 * call's rows fall into equal runs of that length. */
#ifndef CORE_CALL_SAMPLES_H
#define CORE_CALL_SAMPLES_H

#include "core/call/lower.h"

typedef struct row_runs {
    int64_t in_sample; /* none of those operands changes within so many rows */
    int64_t in_sum;    /* so many go into one row of a reduced output; all, if there is none */
    int64_t in_call;   /* the backend can take so many at once */
} row_runs;

/* This must come before the call is narrowed to a piece. */
row_runs count_runs(const lowered_call *lowered);

#endif
