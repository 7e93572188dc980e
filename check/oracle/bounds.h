/* What the oracle expects of a call: for each element of each output, the exact value and a range.
 *
 * A result is right if it is the nearest value of its dtype to some real number in that range.
 * Stating it that way needs no special case for overflow, or for outputs of 16 bits. */
#ifndef CHECK_ORACLE_BOUNDS_H
#define CHECK_ORACLE_BOUNDS_H

#include <math.h>

#include "check/cases/spec.h"
#include "check/compare/column_sum.h"
#include "common/scoped.h"

/* Each array has a value for each element of the output. */
typedef struct expected_output {
    double *exact, *low, *high;
    column_sum *terms; /* Only a reduced output has these. They cover all rows so far. */
} expected_output;

/* Start from zeros, and declare it as SCOPED(expectation). */
typedef struct expectation {
    expected_output of[RMS_ROLES];
} expectation;

/* Allocates the arrays for a case's outputs. If the case is a piece that continues the sums of a
 * reduced output, then its exact values and its terms carry over from the piece before. */
rms_status prepare_expectation(const case_spec *spec, expectation *expected);

void release_expectation(expectation *expected);

/* Makes the range reach this far on each side of the exact value. */
static inline void allow_error(expected_output *output, int64_t index, double error) {
    output->low[index] = output->exact[index] - error;
    output->high[index] = output->exact[index] + error;
}

/* For an element that docs/reference/numerics.md does not bound, since a value on the way to it is
 * out of range. The element may then be anything, even a NaN. */
static inline void allow_anything(expected_output *output, int64_t index) {
    output->low[index] = -INFINITY;
    output->high[index] = INFINITY;
}

static inline bool allows_anything(const expected_output *output, int64_t index) {
    return output->low[index] == -INFINITY && output->high[index] == INFINITY;
}

/* A NaN is right only where the exact value is one, or where anything is. */
bool is_within_bounds(const expected_output *output, int64_t index, rms_dtype dtype, double actual);

#endif
