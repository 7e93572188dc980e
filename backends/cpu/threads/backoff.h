/* Whether threads are paying their way. Beside another pool or on a busy machine, a team waits
 * whole time slices for a member that has no core. So each threaded call is timed, and once the
 * calls have lost more than they gained, callers work alone for many times that loss. Times are in
 * ns. */
#ifndef CPU_BACKOFF_H
#define CPU_BACKOFF_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Starts as zeros. Threads may overwrite each other's updates, which only shifts a pause. */
typedef struct backoff {
    _Atomic int64_t balance; /* gains less losses, since the last pause */
    _Atomic int64_t resume_at;
    _Atomic int doublings; /* of the next pause */
} backoff;

/* During a pause, only a call that may `gain` more than the stall that it risks gets threads. */
bool backoff_allows(const backoff *state, int64_t now, int64_t gain);

/* After a threaded call. A negative gain is a loss. */
void backoff_record(backoff *state, int64_t now, int64_t gain);

#endif
