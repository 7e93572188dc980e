/* What the code that computes a row is given. */
#ifndef CPU_ROW_H
#define CPU_ROW_H

#include "../plan.h"

/* One row's operands. X is what is normalized: with a residual, the sum of the two addends.
 * WEIGHTED is xhat * scale, which backward stores if dgate needs it. */
enum { X, ADDEND, RESIDUAL, SUM, DY, DSUM, OUT, WEIGHTED, WEIGHT, SLOTS };

typedef struct row {
    uintptr_t at[SLOTS];
} row;

/* An f64 partial row has a second half, for terms so large that they are counted in this unit. */
#define LARGE_TERM_UNIT 0x1p200

/* Computes a row of an f64 call whose squares or products could leave f64's range. */
void compute_extreme_row(const rms_call *call, const row *r, const rms_dtype dtypes[SLOTS],
                         double *partial, double *large_partial);

#endif
