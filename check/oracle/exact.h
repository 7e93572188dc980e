/* Exact results, which are those of the `reference` backend with f64 outputs. */
#ifndef CHECK_ORACLE_EXACT_H
#define CHECK_ORACLE_EXACT_H

#include "check/cases/arrays.h"
#include "check/cases/spec.h"

/* Computes each output of a plain case into its array of doubles in `results`.
 *
 * In a piece that continues its sums, a reduced output is added to what its array holds. The
 * reference adds row by row, so pieces give the bits of one call. If the case accumulates, the old
 * values in `inputs` are added last. */
rms_status compute_exact(rms_device *reference, const case_spec *spec, const host_arrays *inputs,
                         host_arrays results);

#endif
