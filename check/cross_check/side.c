#include "check/cross_check/side.h"

#include "check/cases/describe.h"
#include "check/trial/trial.h"
#include "common/private_api.h"
#include "common/status.h"

rms_status side_status(const rms_device *device, const case_spec *spec, rms_status status,
                       const backend_fault *fault) {
    if (!status && !fault->kind) return RMS_OK;
    char text[RMS_CASE_TEXT];
    describe_case(spec, text);
    if (status)
        return FAIL(status, "%s, in %s: %s", rms_device_name(device), text, rms_last_error());
    return FAIL(RMS_ERROR_DEVICE, "%s, in %s: %s; %s", rms_device_name(device), text, fault->detail,
                fault_advice(fault));
}

rms_status run_side(rms_device *device, const case_spec *spec, const host_arrays *inputs,
                    host_arrays *outputs) {
    backend_fault fault = {0};
    const rms_status status = run_trial(device, spec, inputs, outputs, &fault);
    return side_status(device, spec, status, &fault);
}

void use_sum_as_x(host_arrays *inputs, host_arrays *outputs) {
    if (!outputs->of[RMS_SUM]) return;
    rms_free(inputs->of[RMS_X]);
    inputs->of[RMS_X] = outputs->of[RMS_SUM];
    outputs->of[RMS_SUM] = NULL;
}
