/* Runs a case on one of the two sides of a cross-check.
 *
 * A cross-check compares values, and has no findings. So here a fault, such as a write outside a
 * row, is an error whose message names the device and the case. */
#ifndef CHECK_CROSS_CHECK_SIDE_H
#define CHECK_CROSS_CHECK_SIDE_H

#include "check/cases/arrays.h"
#include "check/cases/spec.h"
#include "check/trial/fault.h"

enum { SIDES = 2 };

/* `outputs` starts empty. Release it whether or not this succeeds. */
rms_status run_side(rms_device *device, const case_spec *spec, const host_arrays *inputs,
                    host_arrays *outputs);

/* For a call that run_side cannot make: turns its status and its fault into such an error. */
rms_status side_status(const rms_device *device, const case_spec *spec, rms_status status,
                       const backend_fault *fault);

/* Backward takes the sum that forward stored as its x. So if `outputs` has a sum, this moves it
 * into `inputs`, in place of x. */
void use_sum_as_x(host_arrays *inputs, host_arrays *outputs);

#endif
