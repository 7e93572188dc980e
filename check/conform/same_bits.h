/* Compares two runs of a case whose outputs must have the same bits. All NaNs count as one. */
#ifndef CHECK_CONFORM_SAME_BITS_H
#define CHECK_CONFORM_SAME_BITS_H

#include "check/cases/arrays.h"
#include "check/cases/spec.h"
#include "check/trial/fault.h"

/* Sets a fault of this kind at the first element that differs. `other_run` says where `other` came
 * from, to complete the sentence "y[0, 0] is 1, but ... gives 2". */
void require_same_bits(const case_spec *spec, const host_arrays *actual, const host_arrays *other,
                       const char *other_run, fault_kind kind, backend_fault *fault);

/* Enough decimal digits to tell any two values of a dtype apart. */
static inline int significant_digits(rms_dtype dtype) { return dtype == RMS_F64 ? 17 : 9; }

#endif
