/* What slots do with a stream. A held stream makes that certain: whatever happens while it is held
 * did not wait for it. A timer ends each hold, since a slot may rightly or wrongly wait. */
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <time.h>

#include "check/conform/contract/contract.h"

enum {
    AMPLE_MS = 5000, /* for what must not wait */
    BRIEF_MS = 100   /* for what must */
};

/* A small call that is ready to be queued, and a stream for it. */
typedef struct scene {
    subject *it;
    void *stream;
    spec spec;
    arrays inputs, expected, outputs;
    trial trial;

    void *hold;
    atomic_long patience; /* in ms. Each post to `changed` starts the timer anew */
    pthread_t timer;
    sem_t changed;
    bool has_timer;
    atomic_bool is_held;
} scene;

static void *release_in_time(void *user) {
    scene *s = user;
    struct timespec end;
    do {
        clock_gettime(CLOCK_REALTIME, &end);
        const long nanoseconds = end.tv_nsec + s->patience * 1000000;
        end = (struct timespec){end.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    } while (sem_timedwait(&s->changed, &end) == 0 || errno == EINTR);
    s->is_held = false;
    s->it->slots->release_hold(s->it->state, s->hold);
    return NULL;
}

static rms_status hold(scene *s, void *stream, long milliseconds) {
    rms_error error = {""};
    TRY(slot_status(s->it->slots->hold_stream(s->it->state, stream, &s->hold, &error), &error));
    s->patience = milliseconds;
    s->is_held = true;
    sem_init(&s->changed, 0, 0);
    s->has_timer = pthread_create(&s->timer, NULL, release_in_time, s) == 0;
    if (s->has_timer) return RMS_OK;
    s->it->slots->release_hold(s->it->state, s->hold);
    return rms_set_error(RMS_ERROR_UNSUPPORTED, "cannot start a thread");
}

static void end_hold_in(scene *s, long milliseconds) {
    s->patience = milliseconds;
    sem_post(&s->changed);
}

static void end_hold(scene *s) {
    if (!s->has_timer) return;
    end_hold_in(s, 0);
    pthread_join(s->timer, NULL);
    sem_destroy(&s->changed);
    s->has_timer = false;
}

static void end_scene(scene *s) {
    end_hold(s);
    rms_stream_destroy(s->it->device, s->stream);
    (void)rms_device_synchronize(s->it->device, NULL);
    release_trial(&s->trial);
    free_arrays(&s->inputs);
    free_arrays(&s->expected);
    free_arrays(&s->outputs);
}

#define SCENE __attribute__((cleanup(end_scene))) scene

static rms_status queue(scene *s, int queued) {
    rms_tensor *y = s->trial.placed[RMS_Y].tensor;
    s->trial.args.stream = s->stream;
    if (queued == QUEUED_COPY) return rms_tensor_copy(y, s->trial.placed[RMS_X].tensor, s->stream);
    if (queued != QUEUED_FILL) return rms_run(&s->trial.args);
    const rms_copy copy = {.size = sizeof copy,
                           .rank = 1,
                           .shape = {rms_tensor_count(y)},
                           .target = {rms_tensor_buffer(y), rms_tensor_dtype(y), {1}},
                           .stream = s->stream};
    rms_error error = {""};
    return slot_status(s->it->slots->fill(s->it->state, &copy, 1, &error), &error);
}

/* Runs it once unhindered, for its result, and because a first call may load code or allocate. */
static rms_status begin(scene *s, rms_device *device, int queued) {
    s->spec = small_spec(s->it, queued & QUEUED_BACKWARD ? RMS_BACKWARD : RMS_FORWARD, 1);
    if (queued & WITHOUT_WEIGHT) s->spec = without_affine(s->spec);
    if (device == s->it->device) TRY(rms_stream_create(device, &s->stream));
    TRY(draw_inputs(&s->spec, &s->inputs));
    TRY(begin_trial(&s->trial, device, &s->spec, &s->inputs, &s->expected));
    TRY(queue(s, queued));
    TRY(rms_device_synchronize(device, s->stream));
    TRY(collect_trial(&s->trial, &s->expected, &s->it->fault));
    release_trial(&s->trial);
    return begin_trial(&s->trial, device, &s->spec, &s->inputs, &s->outputs);
}

/* `when` says what may have spoiled the output. */
static rms_status finish(scene *s, const char *when) {
    end_hold(s);
    TRY(rms_device_synchronize(s->it->device, s->stream));
    TRY(collect_trial(&s->trial, &s->outputs, &s->it->fault));
    expect_same(&s->spec, &s->expected, &s->outputs, OUT_OF_TURN, when, &s->it->fault);
    return RMS_OK;
}

rms_status test_queuing(subject *it, int queued) {
    if (queued == QUEUED_FILL && !it->slots->fill) return RMS_OK;
    SCENE s = {.it = it};
    TRY(begin(&s, it->device, queued));
    TRY(hold(&s, s.stream, AMPLE_MS));
    TRY(queue(&s, queued));
    if (!s.is_held) set_fault(&it->fault, WAITED, "it returned only when its stream was released");
    end_hold_in(&s, 5L * BRIEF_MS);
    fault change = {0};
    EACH_OUTPUT (r) {
        if (s.spec.dtypes[r]) TRY(collect(&s.trial.placed[r], NULL, &change));
    }
    if (change.kind && s.is_held)
        set_fault(&it->fault, OUT_OF_TURN, "an output was written while its stream was held");
    return finish(&s, "after a hold");
}

/* A GPU may put a stream in the same hardware queue as the default one, but not each of three. */
rms_status test_own_stream(subject *it, int tries) {
    SCENE s = {.it = it};
    TRY(begin(&s, it->device, QUEUED_FORWARD));
    TRY(hold(&s, NULL, AMPLE_MS / 3));
    TRY(queue(&s, QUEUED_FORWARD));
    TRY(rms_device_synchronize(it->device, s.stream));
    if (s.is_held) return RMS_OK;
    end_hold(&s);
    if (tries > 1) return test_own_stream(it, tries - 1);
    set_fault(&it->fault, OUT_OF_TURN, "work on the caller's stream waited for the default one");
    return RMS_OK;
}

rms_status test_upload_order(subject *it, int unused) {
    (void)unused;
    SCENE s = {.it = it};
    TRY(begin(&s, it->device, QUEUED_COPY));
    TRY(hold(&s, s.stream, BRIEF_MS));
    TRY(queue(&s, QUEUED_COPY));
    rms_error error = {""};
    const rms_buffer x = rms_tensor_buffer(s.trial.placed[RMS_X].tensor);
    const int64_t bytes = rms_dtype_size(it->dtype);
    TRY(slot_status(it->slots->upload(it->state, x, &(double){0}, bytes, s.stream, &error),
                    &error));
    end_hold(&s);
    TRY(rms_device_synchronize(it->device, s.stream));
    TRY(slot_status(it->slots->upload(it->state, x, s.inputs.of[RMS_X], bytes, s.stream, &error),
                    &error));
    return finish(&s, "in a copy that an upload follows");
}

rms_status test_download_order(subject *it, int unused) {
    (void)unused;
    SCENE s = {.it = it};
    TRY(begin(&s, it->device, QUEUED_COPY));
    TRY(hold(&s, s.stream, BRIEF_MS));
    TRY(queue(&s, QUEUED_COPY));
    TRY(rms_tensor_read(s.trial.placed[RMS_Y].tensor, s.outputs.of[RMS_Y], it->dtype,
                        count_of(&s.spec, RMS_Y), s.stream));
    expect_same(&s.spec, &s.expected, &s.outputs, OUT_OF_TURN, "in a download that follows a copy",
                &it->fault);
    return RMS_OK;
}

rms_status test_synchronize(subject *it, int on_default_stream) {
    SCENE s = {.it = it};
    TRY(begin(&s, it->device, QUEUED_COPY));
    void *stream = on_default_stream ? NULL : s.stream;
    TRY(hold(&s, stream, BRIEF_MS));
    TRY(rms_tensor_copy(s.trial.placed[RMS_Y].tensor, s.trial.placed[RMS_X].tensor, stream));
    TRY(rms_device_synchronize(it->device, stream));
    if (s.is_held) set_fault(&it->fault, OUT_OF_TURN, "it returned while its stream was held");
    return RMS_OK;
}

rms_status test_early_free(subject *it, int unused) {
    (void)unused;
    SCENE s = {.it = it};
    TRY(begin(&s, it->device, QUEUED_FORWARD));
    TRY(hold(&s, s.stream, 10L * BRIEF_MS));
    TRY(queue(&s, QUEUED_FORWARD));
    release_placement(&s.trial.placed[RMS_X]);
    /* These have the size of what was freed, and are filled with poison. */
    placement successors[8] = {0};
    rms_status status = RMS_OK;
    for (int i = 0; i < LENGTH(successors) && !status; i++)
        status = place(it->device, &s.spec, RMS_X, NULL, &successors[i]);
    if (!status) status = finish(&s, "if x is freed while the call is queued");
    for (int i = 0; i < LENGTH(successors); i++) release_placement(&successors[i]);
    return status;
}

rms_status test_own_queues(subject *it, int unused) {
    (void)unused;
    if (!(rms_device_get_info(it->other)->features & rms_dtype_feature(it->dtype)))
        return RMS_ERROR_UNSUPPORTED;
    SCENE s = {.it = it};
    TRY(begin(&s, it->other, QUEUED_FORWARD));
    TRY(hold(&s, NULL, AMPLE_MS));
    TRY(queue(&s, QUEUED_FORWARD));
    TRY(rms_device_synchronize(it->other, NULL));
    if (!s.is_held)
        set_fault(&it->fault, WAITED, "%s waited for the default stream of %s",
                  rms_device_name(it->other), rms_device_name(it->device));
    return finish(&s, "beside a held device");
}
