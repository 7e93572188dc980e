#include "check/conform/contract/timed_hold.h"

#include <errno.h>
#include <time.h>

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
    for (bool is_due = false; !is_due;) {
        const struct timespec deadline = deadline_after(atomic_load(&hold->milliseconds));
        is_due = sem_timedwait(&hold->restart, &deadline) != 0 && errno != EINTR;
    }
    atomic_store(&hold->is_held, false);
    hold->subject->slots->release_hold(hold->subject->state, hold->handle);
    return NULL;
}

rms_status begin_hold(timed_hold *hold, const test_subject *subject, void *stream,
                      long milliseconds) {
    rms_error error = {""};
    TRY(slot_status(subject->slots->hold_stream(subject->state, stream, &hold->handle, &error),
                    &error));
    hold->subject = subject;
    atomic_store(&hold->milliseconds, milliseconds);
    atomic_store(&hold->is_held, true);
    sem_init(&hold->restart, 0, 0);
    hold->is_running = pthread_create(&hold->timer, NULL, release_when_due, hold) == 0;
    if (hold->is_running) return RMS_OK;
    sem_destroy(&hold->restart);
    subject->slots->release_hold(subject->state, hold->handle);
    return FAIL(RMS_ERROR_UNSUPPORTED, "the system refused to start a thread for the timer");
}

void end_hold_in(timed_hold *hold, long milliseconds) {
    atomic_store(&hold->milliseconds, milliseconds);
    sem_post(&hold->restart);
}

void end_hold(timed_hold *hold) {
    if (!hold->is_running) return;
    end_hold_in(hold, 0);
    pthread_join(hold->timer, NULL);
    sem_destroy(&hold->restart);
    hold->is_running = false;
}
