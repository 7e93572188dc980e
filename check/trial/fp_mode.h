/* Makes a call while the thread is in another floating-point mode than the default one. */
#ifndef CHECK_TRIAL_FP_MODE_H
#define CHECK_TRIAL_FP_MODE_H

#include "check/cases/spec.h"
#include "check/trial/fault.h"

/* Sets a fault if the call changes the mode. In any event, the thread ends in the mode that it had
 * before. */
rms_status run_in_mode(const norm_call *call, fp_mode mode, backend_fault *fault);

#endif
