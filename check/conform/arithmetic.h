/* Judges one case of arithmetic on one device. It stops at the first of these that fails:
 *
 *   1. The call succeeds, and changes nothing but its outputs.
 *   2. Every element of every output is within the oracle's bounds.
 *   3. A second call gives the same bits. If the device promises cpu's bits, that call is cpu's.
 *   4. With that promise, one row gives the same bits alone as it does in the batch. */
#ifndef CHECK_CONFORM_ARITHMETIC_H
#define CHECK_CONFORM_ARITHMETIC_H

#include "check/cases/arrays.h"
#include "check/cases/spec.h"
#include "check/conform/subject.h"

/* Sets the subject's hash, and its fault if there is one. A failed call of the subject is a fault,
 * and its refusal is RMS_ERROR_UNSUPPORTED. Any other error means that the oracle failed. */
rms_status judge_arithmetic(test_subject *subject, rms_device *reference, const case_spec *spec,
                            const host_arrays *inputs);

#endif
