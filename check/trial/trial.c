#include "check/trial/trial.h"

#include "check/trial/fp_mode.h"
#include "common/scoped.h"
#include "common/status.h"

/* The role whose placement an operand uses: its own, or for an output that is computed in place,
 * that of the input which it overwrites. */
static rms_role memory_of(const case_spec *spec, rms_role role) {
    const rms_role overwritten = spec->operands[role].overwrites;
    return overwritten ? overwritten : role;
}

static rms_status add_own_scratch(case_trial *trial, rms_device *device) {
    int64_t bytes = 0;
    TRY(rms_call_scratch_size(&trial->call, &bytes));
    if (bytes == 0) return RMS_OK;
    trial->call.scratch_size = bytes;
    return place_scratch(device, bytes, &trial->scratch, &trial->call.scratch);
}

rms_status begin_trial(case_trial *trial, rms_device *device, const case_spec *spec,
                       const host_arrays *inputs) {
    *trial = (case_trial){.spec = spec, .call = call_of_case(spec)};
    EACH_CASE_OPERAND (role, spec) {
        if (memory_of(spec, role) == role)
            TRY(place_operand(device, spec, role, inputs->of[role], &trial->operands[role]));
    }
    EACH_CASE_OPERAND (role, spec)
        trial->call.tensors[role] = trial->operands[memory_of(spec, role)].tensor;
    return spec->has_own_scratch ? add_own_scratch(trial, device) : RMS_OK;
}

rms_status collect_trial(case_trial *trial, host_arrays *outputs, backend_fault *fault) {
    void *array_for_placement[RMS_ROLES] = {0};
    EACH_CASE_OUTPUT (role, trial->spec) {
        if (!outputs->of[role]) TRY(allocate_array(trial->spec, role, outputs));
        array_for_placement[memory_of(trial->spec, role)] = outputs->of[role];
    }
    EACH_ROLE (role) {
        placement *placed = &trial->operands[role];
        if (array_for_placement[role]) {
            TRY(read_back(placed, array_for_placement[role], fault));
        } else if (placed->tensor) {
            TRY(check_unchanged(placed, fault));
        }
    }
    return trial->scratch.tensor ? read_back(&trial->scratch, NULL, fault) : RMS_OK;
}

void release_case_trial(case_trial *trial) {
    EACH_ROLE (role) release_placement(&trial->operands[role]);
    release_placement(&trial->scratch);
}

rms_status run_trial(rms_device *device, const case_spec *spec, const host_arrays *inputs,
                     host_arrays *outputs, backend_fault *fault) {
    SCOPED(case_trial) trial = {0};
    TRY(begin_trial(&trial, device, spec, inputs));
    TRY(run_in_mode(&trial.call, spec->mode, fault));
    TRY(rms_device_synchronize(device, NULL));
    return collect_trial(&trial, outputs, fault);
}
