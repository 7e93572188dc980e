/* Sums up the faults of a run. One bug fails hundreds of cases, so each kind of fault becomes one
 * finding. That shows the first case to have it, which is also the smallest, or else the first
 * whose cause is known. It also lists what all of its cases have in common. */
#ifndef CHECK_CONFORM_FINDINGS_H
#define CHECK_CONFORM_FINDINGS_H

#include <rmsnorm/check.h>

#include "check/cases/arrays.h"
#include "check/cases/spec.h"
#include "check/trial/fault.h"

/* Whether a kind of fault is about values, and no finding has given its cause yet. */
bool needs_cause(rms_conform_report *report, fault_kind kind);

/* Adds a fault of the case that the report names as its current one. `spec` and `inputs` are NULL
 * unless that is a case of arithmetic. */
void record_fault(rms_conform_report *report, const backend_fault *fault, const case_spec *spec,
                  const host_arrays *inputs);

#endif
