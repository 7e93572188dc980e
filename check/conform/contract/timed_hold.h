/* Holds a stream through the backend's slot hold_stream, until a timer on another thread releases
 * it. The timer is needed because the thread that made the hold may next call a slot that waits for
 * the stream, rightly or wrongly, and would then never get to release it. */
#ifndef CHECK_CONFORM_CONTRACT_TIMED_HOLD_H
#define CHECK_CONFORM_CONTRACT_TIMED_HOLD_H

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "check/conform/subject.h"

/* Start from zeros. It must not move while it is running. */
typedef struct timed_hold {
    const test_subject *subject;
    void *handle; /* This is what hold_stream gave. */
    bool is_running;
    pthread_t timer;
    pthread_mutex_t mutex; /* This guards the deadline. */
    pthread_cond_t deadline_changed;
    struct timespec deadline;
    atomic_bool is_held;
} timed_hold;

/* `stream` is NULL for the default one. */
rms_status begin_hold(timed_hold *hold, const test_subject *subject, void *stream,
                      long milliseconds);

/* This turns false just before the stream is released. So if it is still true after something has
 * happened, that happened during the hold. */
static inline bool is_still_held(timed_hold *hold) { return atomic_load(&hold->is_held); }

/* Makes the hold end this long from now, if it has not ended yet. */
void end_hold_in(timed_hold *hold, long milliseconds);

/* Ends the hold now, and waits for the timer's thread. This does nothing if it is not running. */
void end_hold(timed_hold *hold);

#endif
