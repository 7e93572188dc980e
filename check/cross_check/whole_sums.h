/* Computes a sweep's reduced outputs in one call on all rows, for sums that are too long for a
 * piece. Their bits depend on the number of rows, so no sum of partial results can stand in.
 *
 * The device reads the caller's tensors where they lie if it can, and otherwise gets a copy. */
#ifndef CHECK_CROSS_CHECK_WHOLE_SUMS_H
#define CHECK_CROSS_CHECK_WHOLE_SUMS_H

#include "check/cross_check/side.h"
#include "check/cross_check/sweep.h"

/* Backward without the outputs that have x's shape, and without the inputs that only those need. */
case_spec with_only_reduced_outputs(case_spec backward);

/* Gives each side's reduced outputs. `outputs` start empty. Release them whether or not this
 * succeeds. */
rms_status compute_whole_sums(const call_sweep *sweep, rms_device *const devices[SIDES],
                              host_arrays outputs[SIDES]);

#endif
