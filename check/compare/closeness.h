/* Whether a result that is within its error bounds deserves to pass.
 *
 * A bound says what rounding could do, and on some inputs that is as much as the result itself:
 * where a gradient's terms cancel, where values underflow, or where a sum is very long. So to pass,
 * a result must also be close to the exact one, and the exact one must not be all zeros. Otherwise
 * the verdict is "cannot judge". */
#ifndef CHECK_COMPARE_CLOSENESS_H
#define CHECK_COMPARE_CLOSENESS_H

#include <math.h>
#include <rmsnorm/args.h>

/* A result that is off by more than this fraction of its size never passes. */
#define MATERIAL_ERROR 0.02

/* Start from zeros, add the elements of a row, finish that row, and go on to the next. A row's size
 * is the sum of its exact magnitudes, and its error is the sum of its elements' errors. */
typedef struct closeness {
    double row_size, row_error; /* of the current row */
    double total_size;          /* of the finished rows */
    int64_t nonzero_rows;       /* the finished rows whose size is not 0 */
    double worst_error;         /* the largest error that is material to its own row */
    double worst_fraction;      /* that error, as a fraction of its row's size */
} closeness;

/* Skips infinities and NaNs, since the error bounds already require those to match. */
static inline void add_to_closeness(closeness *sums, double actual, double exact) {
    if (!isfinite(actual - exact)) return;
    sums->row_size += fabs(exact);
    sums->row_error += fabs(actual - exact);
}

void finish_row(closeness *sums);

/* Whether some row's error is material both to that row and to an average one. The second condition
 * excuses a row that cancels to nearly nothing beside rows that do not. */
bool is_materially_off(const closeness *sums);

/* Whether the result is materially off, or the exact one holds nothing but zeros. */
bool is_inconclusive(const closeness *sums);

/* For an inconclusive result: why it cannot be judged, and the inputs on which it could be. */
typedef struct doubt {
    char reason[192];
    const char *advice;
} doubt;

doubt doubt_about(const closeness *sums, rms_role result);

#endif
