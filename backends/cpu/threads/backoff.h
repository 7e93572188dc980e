/* Stops using threads for a while when they are losing time.
 *
 * Beside another pool or on a busy machine, a team can wait whole time slices for a member that has
 * no core. So each threaded call is timed, and what it saved or lost goes into a balance. If the
 * balance shows that threads wasted a time t, callers work alone for the next 50 t. That is a
 * pause. It bounds the loss at a few percent of the time, and lets threads come back once the
 * machine is free. If threads have been saving time until then, the first pause is only 3 t.
 *
 * The caller supplies the time, so that tests can simulate it. */
#ifndef CPU_THREADS_BACKOFF_H
#define CPU_THREADS_BACKOFF_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* It starts as zeros. Threads may overwrite each other's updates, which only shifts a pause. */
typedef struct backoff_state {
    _Atomic int64_t balance_ns; /* savings less losses, since the last pause began */
    _Atomic int64_t pause_ends_ns;
    _Atomic int pauses; /* since the balance was last full */
} backoff_state;

/* Whether a call should use threads. During a pause, only a large call should: one that expects to
 * save at least a 50th of the time that is left in the pause. */
bool backoff_allows(const backoff_state *state, int64_t now_ns, int64_t expected_saving_ns);

/* Records what a threaded call saved. A negative saving is a loss. */
void backoff_record(backoff_state *state, int64_t now_ns, int64_t saving_ns);

#endif
