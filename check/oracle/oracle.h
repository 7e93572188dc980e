/* The oracle says which results of a call are right. It takes exact values from the `reference`
 * backend, and puts the error bounds of docs/reference/numerics.md around them.
 *
 * This folder is the only part of the cross-check and the conformance suite that knows the formula.
 * A new step of it gets its error bound in forward_bounds.c and in backward_bounds.c. */
#ifndef CHECK_ORACLE_ORACLE_H
#define CHECK_ORACLE_ORACLE_H

#include "check/cases/arrays.h"
#include "check/cases/spec.h"
#include "check/oracle/bounds.h"

/* Fills `expected` for a device that makes these promises.
 *
 * Where the formula leaves a device a choice, the oracle follows the device's `outputs`. One is the
 * stored sum that a call with a residual normalizes, so judge the sum first: y's bounds mean little
 * if it is wrong. The other is the side on which a row at the clamp falls.
 *
 * For a case in pieces, give the pieces in order and with the same expectation. It holds the rows
 * of a reduced output after the piece that ends their sums. */
rms_status expect_results(rms_device *reference, const case_spec *spec, const host_arrays *inputs,
                          const host_arrays *outputs, uint32_t promises, expectation *expected);

/* Whether two devices with these promises get the same expectation, whatever their outputs are. */
bool expects_the_same(const case_spec *spec, uint32_t promises, uint32_t other_promises);

#endif
