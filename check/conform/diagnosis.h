/* Asks rms_explain why a backend's values are wrong.
 *
 * The smallest case that fails is the easiest to debug, but it has too few values to tell one cause
 * from another. So the backend also gets a probe: the same call, packed, on enough random rows. */
#ifndef CHECK_CONFORM_DIAGNOSIS_H
#define CHECK_CONFORM_DIAGNOSIS_H

#include <rmsnorm/check.h>

#include "check/cases/spec.h"

/* `failed` is a case whose values were wrong on this device. This leaves `cause` as it is unless
 * the probe fails too, and explain names a cause for some result. */
rms_status find_cause(rms_device *device, rms_device *reference, const case_spec *failed,
                      rms_finding_cause *cause);

#endif
