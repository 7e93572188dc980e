#include "check/conform/contract/leaks.h"

#include "check/cases/inputs.h"
#include "check/system.h"
#include "check/trial/trial.h"
#include "common/scoped.h"
#include "common/status.h"

/* A cache stops growing, and a leak never does. So it is a leak only if the heap grows in every
 * round, by at least the smallest allocation for each call. */
enum { ROUNDS = 6, CALLS_PER_ROUND = 100, SMALLEST_ALLOCATION = 16 };

/* Makes the call, and on a device also makes and releases a buffer and a stream. */
static rms_status use_once(const test_subject *subject, const norm_call *call) {
    TRY(rms_call_run(call));
    if (subject->is_host) return RMS_OK;
    rms_tensor *copy = NULL;
    TRY(rms_tensor_to(call->tensors[RMS_X], NULL, RMS_DTYPE_NONE, &copy));
    rms_tensor_release(copy);
    if (subject->slots->create_stream) {
        void *stream = NULL;
        TRY(rms_stream_create(subject->device, &stream));
        rms_stream_destroy(subject->device, stream);
    }
    return rms_device_synchronize(subject->device, NULL);
}

rms_status check_leaks(test_subject *subject, const contract_settings *settings) {
    const case_spec spec = small_case(subject, settings->direction, 0);
    SCOPED(host_arrays) inputs = {0};
    SCOPED(case_trial) trial = {0};
    TRY(draw_inputs(&spec, &inputs));
    TRY(begin_trial(&trial, subject->device, &spec, &inputs));
    int growth_per_call = 0;
    for (int round = 0; round < ROUNDS; round++) {
        unsigned before, after;
        if (!system_count_heap(&before))
            return FAIL(RMS_ERROR_UNSUPPORTED, "this C library does not tell the size of its heap");
        for (int i = 0; i < CALLS_PER_ROUND; i++) TRY(use_once(subject, &trial.call));
        (void)system_count_heap(&after);
        growth_per_call = (int)(after - before) / CALLS_PER_ROUND;
        if (growth_per_call < SMALLEST_ALLOCATION) return RMS_OK;
    }
    set_fault(&subject->fault, FAULT_LEAK, "the heap grows by about %d bytes with each call",
              growth_per_call);
    return RMS_OK;
}
