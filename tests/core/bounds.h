/* The error bounds of docs/numerics.md, written out apart from the conformance suite's. */
#ifndef TESTS_BOUNDS_H
#define TESTS_BOUNDS_H

#include "fixtures.h"

/* Each counts the elements of a finished call's outputs that are out of bounds. Its inputs must be
 * intact, and none f64. `old_dweight` is what dweight held before. */
int64_t forward_violations(const rms_forward_args *call, int64_t width);
int64_t backward_violations(const rms_backward_args *call, int64_t width,
                            const double *old_dweight);

#endif
