#include "check/conform/contract/timed_hold.h"

#include "common/status.h"

static struct timespec deadline_after(long milliseconds) {
    const long per_millisecond = 1000000, per_second = 1000000000;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const long nanoseconds = now.tv_nsec + milliseconds * per_millisecond;
    return (struct timespec){.tv_sec = now.tv_sec + nanoseconds / per_second,
                             .tv_nsec = nanoseconds % per_second};
}

static void *release_when_due(void *argument) {
    timed_hold *hold = argument;
    pthread_mutex_lock(&hold->mutex);
    for (bool is_due = false; !is_due;) {
        const struct timespec deadline = hold->deadline;
        is_due = pthread_cond_timedwait(&hold->deadline_changed, &hold->mutex, &deadline) != 0;
    }
    pthread_mutex_unlock(&hold->mutex);
    atomic_store(&hold->is_held, false);
    hold->subject->slots->release_hold(hold->subject->state, hold->handle);
    return NULL;
}

static void destroy_timer_state(timed_hold *hold) {
    pthread_cond_destroy(&hold->deadline_changed);
    pthread_mutex_destroy(&hold->mutex);
}

rms_status begin_hold(timed_hold *hold, const test_subject *subject, void *stream,
                      long milliseconds) {
    rms_error error = {""};
    TRY(slot_status(subject->slots->hold_stream(subject->state, stream, &hold->handle, &error),
                    &error));
    hold->subject = subject;
    hold->deadline = deadline_after(milliseconds);
    atomic_store(&hold->is_held, true);
    pthread_mutex_init(&hold->mutex, NULL);
    pthread_cond_init(&hold->deadline_changed, NULL);
    hold->is_running = pthread_create(&hold->timer, NULL, release_when_due, hold) == 0;
    if (hold->is_running) return RMS_OK;
    destroy_timer_state(hold);
    subject->slots->release_hold(subject->state, hold->handle);
    return FAIL(RMS_ERROR_UNSUPPORTED, "the system refused to start a thread for the timer");
}

void end_hold_in(timed_hold *hold, long milliseconds) {
    pthread_mutex_lock(&hold->mutex);
    hold->deadline = deadline_after(milliseconds);
    pthread_cond_signal(&hold->deadline_changed);
    pthread_mutex_unlock(&hold->mutex);
}

void end_hold(timed_hold *hold) {
    if (!hold->is_running) return;
    end_hold_in(hold, 0);
    pthread_join(hold->timer, NULL);
    destroy_timer_state(hold);
    hold->is_running = false;
}
