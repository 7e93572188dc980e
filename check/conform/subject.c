#include "check/conform/subject.h"

#include "check/length.h"
#include "common/private_api.h"
#include "common/status.h"

static rms_dtype preferred_dtype(uint64_t features) {
    static const rms_dtype by_preference[] = {RMS_F32, RMS_BF16, RMS_F16};
    for (int i = 0; i < LENGTH(by_preference); i++) {
        if (features & rms_dtype_feature(by_preference[i])) return by_preference[i];
    }
    return RMS_F64; /* An open device has at least one dtype. */
}

test_subject subject_for(rms_device *device, rms_device *cpu, rms_device *other) {
    const rms_device_info *info = rms_device_get_info(device);
    test_subject subject = {.device = device,
                            .info = info,
                            .is_host = rms_device_location(device).memory == RMS_MEMORY_HOST,
                            .has_backward = info->features & RMS_FEATURE_BACKWARD,
                            .dtype = preferred_dtype(info->features),
                            .cpu = info->promises & RMS_PROMISE_SAME_BITS ? cpu : NULL,
                            .other = other};
    subject.slots = rms_device_backend(device, &subject.state);
    return subject;
}

rms_dtype narrowest_dtype(const test_subject *subject) {
    if (subject->info->features & RMS_FEATURE_BF16) return RMS_BF16;
    if (subject->info->features & RMS_FEATURE_F16) return RMS_F16;
    return subject->dtype;
}

case_spec small_case(const test_subject *subject, rms_direction direction, uint32_t seed) {
    case_spec spec = simple_case(direction, subject->dtype, 3, 64 + 8 * (int64_t)seed);
    spec.seed = seed;
    return spec;
}

rms_status slot_status(rms_status status, const rms_error *error) {
    if (!status) return RMS_OK;
    /* A plugin may have left its message without a terminator. */
    return FAIL(RMS_ERROR_DEVICE, "%.*s", (int)sizeof error->message, error->message);
}

rms_status failure_to_fault(rms_status status, backend_fault *fault) {
    if (!status || status == RMS_ERROR_UNSUPPORTED) return status;
    set_fault(fault, FAULT_FAILED_CALL, "%s: %s", rms_status_name(status), rms_last_error());
    return RMS_OK;
}
