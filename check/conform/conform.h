/* conform.c takes a device through the cases. judge.c runs one that a `spec` describes, contract.h
 * has the others, and findings.c sums up what goes wrong. */
#ifndef CHECK_CONFORM_H
#define CHECK_CONFORM_H

#include "check/conform/contract/contract.h"

/* --- judge.c --- */

/* Sets the subject's fault and hash, unless the backend refuses. Any other error is ours. */
rms_status judge_case(subject *it, rms_device *reference, const spec *s, arrays *inputs);

/* --- findings.c --- */

/* Adds a fault of the report's latest case. `s` and `inputs` are NULL for one of the contract. */
void record_fault(rms_conform_report *report, const fault *f, const spec *s, const arrays *inputs);

#endif
