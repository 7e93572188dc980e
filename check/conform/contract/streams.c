#include "check/conform/contract/streams.h"

#include "check/cases/inputs.h"
#include "check/conform/contract/timed_hold.h"
#include "check/conform/same_bits.h"
#include "check/trial/trial.h"
#include "common/scoped.h"
#include "common/status.h"

/* How long a stream is held, in milliseconds. */
enum {
    /* For a slot that must not wait. The test ends the hold early unless the slot is faulty, so a
     * long hold costs a correct backend nothing. */
    HOLD_AGAINST_WAITING = 5000,
    /* For a slot that must wait. A correct backend sits through the whole hold, so it is short. */
    HOLD_FOR_WAITING = 100,
    /* Reading and allocating are allowed to wait for the held stream. They can reveal a fault only
     * if they finish during the hold, so it is long enough for that. */
    HOLD_FOR_READING = 500,
    HOLD_FOR_ALLOCATING = 1000
};

/* Work on a small case, ready to be queued. A copy goes from x to y, and a fill goes to y. */
typedef struct stream_test {
    test_subject *subject;
    queued_work work;
    void *stream; /* This is one of the subject's, or NULL if the work is on the other device. */
    case_spec spec;
    case_trial trial;
    host_arrays inputs, outputs;
    host_arrays unheld_outputs; /* These come from the same work with no hold. */
    timed_hold hold;
} stream_test;

static void release_stream_test(stream_test *test) {
    if (!test->subject) return;
    end_hold(&test->hold);
    rms_stream_destroy(test->subject->device, test->stream);
    (void)rms_device_synchronize(test->subject->device, NULL);
    release_case_trial(&test->trial);
    release_host_arrays(&test->inputs);
    release_host_arrays(&test->outputs);
    release_host_arrays(&test->unheld_outputs);
}

static rms_tensor *tensor_of(const stream_test *test, rms_role role) {
    return test->trial.operands[role].tensor;
}

static rms_status queue_fill(const test_subject *subject, rms_tensor *target, void *stream) {
    const rms_copy fill = {.size = sizeof fill,
                           .rank = 1,
                           .shape = {rms_tensor_count(target)},
                           .target = {.buffer = rms_tensor_buffer(target),
                                      .dtype = rms_tensor_dtype(target),
                                      .strides = {1}},
                           .stream = stream};
    rms_error error = {""};
    return slot_status(subject->slots->fill(subject->state, &fill, 1, &error), &error);
}

static rms_status queue_work(stream_test *test, void *stream) {
    switch (test->work) {
    case QUEUE_COPY: return rms_tensor_copy(tensor_of(test, RMS_Y), tensor_of(test, RMS_X), stream);
    case QUEUE_FILL: return queue_fill(test->subject, tensor_of(test, RMS_Y), stream);
    case QUEUE_CALL: break;
    }
    test->trial.call.stream = stream;
    return rms_call_run(&test->trial.call);
}

/* Does the work once with no hold, and then places fresh operands. That first run gives the result
 * to compare with, and lets the backend load code or allocate, for which it may wait. */
static rms_status begin_test(stream_test *test, test_subject *subject,
                             const contract_settings *settings) {
    test->subject = subject;
    test->work = settings->work;
    test->spec = small_case(subject, settings->direction, 1);
    if (settings->without_affine) test->spec = without_affine(test->spec);
    rms_device *device = settings->on_two_devices ? subject->other : subject->device;
    if (!settings->on_two_devices) TRY(rms_stream_create(device, &test->stream));

    TRY(draw_inputs(&test->spec, &test->inputs));
    TRY(begin_trial(&test->trial, device, &test->spec, &test->inputs));
    TRY(queue_work(test, test->stream));
    TRY(rms_device_synchronize(device, test->stream));
    TRY(collect_trial(&test->trial, &test->unheld_outputs, &subject->fault));
    release_case_trial(&test->trial);
    return begin_trial(&test->trial, device, &test->spec, &test->inputs);
}

static rms_status hold_and_queue(stream_test *test, void *stream, long milliseconds) {
    TRY(begin_hold(&test->hold, test->subject, stream, milliseconds));
    return queue_work(test, stream);
}

/* Requires the same bits as begin_test's run gave. `unheld_run` names that run in the message. */
static void compare_with_unheld(stream_test *test, const char *unheld_run) {
    require_same_bits(&test->spec, &test->outputs, &test->unheld_outputs, unheld_run,
                      FAULT_OUT_OF_STREAM_ORDER, &test->subject->fault);
}

static rms_status finish_test(stream_test *test, const char *unheld_run) {
    end_hold(&test->hold);
    TRY(rms_device_synchronize(test->subject->device, test->stream));
    TRY(collect_trial(&test->trial, &test->outputs, &test->subject->fault));
    compare_with_unheld(test, unheld_run);
    return RMS_OK;
}

rms_status check_queuing(test_subject *subject, const contract_settings *settings) {
    if (settings->work == QUEUE_FILL && !subject->slots->fill) return RMS_OK;
    SCOPED(stream_test) test = {0};
    TRY(begin_test(&test, subject, settings));
    TRY(hold_and_queue(&test, test.stream, HOLD_AGAINST_WAITING));
    if (!is_still_held(&test.hold)) {
        set_fault(&subject->fault, FAULT_WAITS_FOR_STREAM,
                  "the slot returned only when its stream was released");
    }

    /* These reads use the default stream, and so see the outputs while the work is still held. */
    end_hold_in(&test.hold, HOLD_FOR_READING);
    backend_fault change = {0};
    EACH_CASE_OUTPUT (role, &test.spec) TRY(check_unchanged(&test.trial.operands[role], &change));
    if (change.kind && is_still_held(&test.hold)) {
        set_fault(&subject->fault, FAULT_OUT_OF_STREAM_ORDER,
                  "an output was written while its stream was held");
    }
    return finish_test(&test, "the same work with no hold");
}

/* A GPU may map a stream to the same hardware queue as the default stream, which is no fault of the
 * backend. It will not do that to three streams at once. So this tries again with a new stream,
 * while the earlier ones still exist and keep their queues. */
enum { STREAMS_TO_TRY = 3 };

static rms_status try_own_streams(test_subject *subject, const contract_settings *settings,
                                  int tries_left) {
    SCOPED(stream_test) test = {0};
    TRY(begin_test(&test, subject, settings));
    TRY(begin_hold(&test.hold, subject, NULL, HOLD_AGAINST_WAITING / STREAMS_TO_TRY));
    TRY(queue_work(&test, test.stream));
    TRY(rms_device_synchronize(subject->device, test.stream));
    if (is_still_held(&test.hold)) return RMS_OK;
    end_hold(&test.hold);
    if (tries_left > 1) return try_own_streams(subject, settings, tries_left - 1);
    set_fault(&subject->fault, FAULT_OUT_OF_STREAM_ORDER,
              "work on the caller's stream waited for the default one");
    return RMS_OK;
}

rms_status check_own_stream(test_subject *subject, const contract_settings *settings) {
    return try_own_streams(subject, settings, STREAMS_TO_TRY);
}

static rms_status upload_first_of_x(const stream_test *test, const void *element) {
    const test_subject *subject = test->subject;
    rms_error error = {""};
    return slot_status(subject->slots->upload(subject->state,
                                              rms_tensor_buffer(tensor_of(test, RMS_X)), element,
                                              rms_dtype_size(subject->dtype), test->stream, &error),
                       &error);
}

rms_status check_upload_order(test_subject *subject, const contract_settings *settings) {
    SCOPED(stream_test) test = {0};
    TRY(begin_test(&test, subject, settings));
    TRY(hold_and_queue(&test, test.stream, HOLD_FOR_WAITING));
    /* If this upload overtakes the copy, the zero arrives in y. */
    const double zero = 0;
    TRY(upload_first_of_x(&test, &zero));
    end_hold(&test.hold);
    TRY(rms_device_synchronize(subject->device, test.stream));
    /* Restore x, which would otherwise count as a changed input. */
    TRY(upload_first_of_x(&test, test.inputs.of[RMS_X]));
    return finish_test(&test, "the same copy with no later upload to its source");
}

rms_status check_download_order(test_subject *subject, const contract_settings *settings) {
    SCOPED(stream_test) test = {0};
    TRY(begin_test(&test, subject, settings));
    TRY(allocate_array(&test.spec, RMS_Y, &test.outputs));
    TRY(hold_and_queue(&test, test.stream, HOLD_FOR_WAITING));
    TRY(rms_tensor_read(tensor_of(&test, RMS_Y), test.outputs.of[RMS_Y], subject->dtype,
                        shape_of(&test.spec, RMS_Y).elements, test.stream));
    compare_with_unheld(&test, "a download after the copy has finished");
    return RMS_OK;
}

rms_status check_synchronize(test_subject *subject, const contract_settings *settings) {
    SCOPED(stream_test) test = {0};
    TRY(begin_test(&test, subject, settings));
    void *stream = settings->on_default_stream ? NULL : test.stream;
    TRY(hold_and_queue(&test, stream, HOLD_FOR_WAITING));
    TRY(rms_device_synchronize(subject->device, stream));
    if (is_still_held(&test.hold)) {
        set_fault(&subject->fault, FAULT_OUT_OF_STREAM_ORDER,
                  "synchronize returned while its stream was held");
    }
    return RMS_OK;
}

rms_status check_early_free(test_subject *subject, const contract_settings *settings) {
    SCOPED(stream_test) test = {0};
    TRY(begin_test(&test, subject, settings));
    TRY(hold_and_queue(&test, test.stream, HOLD_FOR_ALLOCATING));
    release_placement(&test.trial.operands[RMS_X]);

    /* These have the size of the freed x, so one may get its memory, and fill that with poison. */
    enum { SUCCESSORS = 8 };
    placement successors[SUCCESSORS] = {0};
    rms_status status = RMS_OK;
    for (int i = 0; i < SUCCESSORS && !status; i++)
        status = place_operand(subject->device, &test.spec, RMS_X, NULL, &successors[i]);
    if (!status) status = finish_test(&test, "the same call with an x that is not freed early");
    for (int i = 0; i < SUCCESSORS; i++) release_placement(&successors[i]);
    return status;
}

rms_status check_separate_queues(test_subject *subject, const contract_settings *settings) {
    if (!(rms_device_get_info(subject->other)->features & rms_dtype_feature(subject->dtype)))
        return RMS_ERROR_UNSUPPORTED;
    SCOPED(stream_test) test = {0};
    TRY(begin_test(&test, subject, settings));
    /* The hold is on the subject's default stream, and the work on that of the other device. */
    TRY(begin_hold(&test.hold, subject, NULL, HOLD_AGAINST_WAITING));
    TRY(queue_work(&test, NULL));
    TRY(rms_device_synchronize(subject->other, NULL));
    if (!is_still_held(&test.hold)) {
        set_fault(&subject->fault, FAULT_WAITS_FOR_STREAM, "%s waited for the default stream of %s",
                  rms_device_name(subject->other), rms_device_name(subject->device));
    }
    return finish_test(&test, "the same call while no device is held");
}
