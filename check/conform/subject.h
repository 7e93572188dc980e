/* The device under test, for the duration of one case, and what that case has found.
 *
 * A function that runs a case on a subject reports in two ways. It sets the subject's fault if the
 * backend did something wrong. Its status is RMS_ERROR_UNSUPPORTED if the case could not be tried,
 * and another error if a call failed. */
#ifndef CHECK_CONFORM_SUBJECT_H
#define CHECK_CONFORM_SUBJECT_H

#include <rmsnorm/plugin.h>

#include "check/cases/spec.h"
#include "check/trial/fault.h"

typedef struct test_subject {
    rms_device *device;
    const rms_device_info *info;
    bool is_host;             /* Its memory is the host's. */
    bool has_backward;        /* Otherwise it is forward-only, and gets no backward case. */
    const rms_backend *slots; /* Some cases call these directly, and pass them `state`. */
    void *state;
    rms_dtype dtype; /* This is one that it declares, for cases that work with any. */

    rms_device *cpu;   /* This is NULL unless the device promises cpu's bits. */
    rms_device *other; /* This is another device of the same backend, or NULL. */

    backend_fault fault;
    uint64_t output_hash; /* This goes into the fingerprints. It stays 0 if there is no output. */
} test_subject;

/* All three devices are borrowed, and the last two may be NULL. */
test_subject subject_for(rms_device *device, rms_device *cpu, rms_device *other);

/* A dtype of 16 bits if the device declares one, and otherwise the subject's. */
rms_dtype narrowest_dtype(const test_subject *subject);

/* A small call in the subject's dtype. Different seeds give different widths and values. */
case_spec small_case(const test_subject *subject, rms_direction direction, uint32_t seed);

/* Gives the result of a direct call to a slot the status and message that the core would. */
rms_status slot_status(rms_status status, const rms_error *error);

/* Turns a failed call into a fault, and then returns RMS_OK. A refusal is returned as it is. */
rms_status failure_to_fault(rms_status status, backend_fault *fault);

#endif
