/* A trial is one run of a case on one device. It places the operands, makes the call, and reads the
 * outputs back. It notices a write where none belongs, but does not judge the outputs' values.
 *
 * run_trial does all of that. The separate steps are for a caller that makes the call in its own
 * way, such as on a stream or many times. */
#ifndef CHECK_TRIAL_TRIAL_H
#define CHECK_TRIAL_TRIAL_H

#include "check/cases/arrays.h"
#include "check/cases/spec.h"
#include "check/trial/fault.h"
#include "check/trial/placement.h"

/* `outputs` starts empty. Release it whether or not this succeeds. */
rms_status run_trial(rms_device *device, const case_spec *spec, const host_arrays *inputs,
                     host_arrays *outputs, backend_fault *fault);

/* A trial of zeros holds nothing, and may be released. */
typedef struct case_trial {
    const case_spec *spec;
    placement operands[RMS_ROLES]; /* An output that overwrites an input has none of its own. */
    placement scratch;
    norm_call call; /* This is ready for rms_call_run. */
} case_trial;

/* The spec must outlive the trial. Release the trial whether or not this succeeds. */
rms_status begin_trial(case_trial *trial, rms_device *device, const case_spec *spec,
                       const host_arrays *inputs);

/* Once the device has finished the call, this reads the outputs, and allocates the arrays that
 * `outputs` lacks. It sets a fault if an input or a guard has changed. */
rms_status collect_trial(case_trial *trial, host_arrays *outputs, backend_fault *fault);

void release_case_trial(case_trial *trial);

#endif
