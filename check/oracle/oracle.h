/* The oracle says which results of a call are right. It takes exact values from the `reference`
 * backend, and puts the error bounds of docs/numerics.md around them.
 *
 * oracle.c is the only file of the cross-check and the conformance suite that knows the formula. A
 * new operand or option gets its error bound there. */
#ifndef CHECK_ORACLE_ORACLE_H
#define CHECK_ORACLE_ORACLE_H

#include "check/cases/arrays.h"
#include "check/cases/spec.h"
#include "check/oracle/bounds.h"

/* Fills `expected` for a device that makes these promises.
 *
 * A call with a residual normalizes the sum as it stored it, so that is taken from the device's
 * `outputs`. Judge the sum first, since y's bounds mean little if it is wrong.
 *
 * For a case in pieces, give the pieces in order and with the same expectation. After the last one,
 * it holds the reduced outputs of the whole case. */
rms_status expect_results(rms_device *reference, const case_spec *spec, const host_arrays *inputs,
                          const host_arrays *outputs, uint32_t promises, expectation *expected);

#endif
