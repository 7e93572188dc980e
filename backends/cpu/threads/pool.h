/* Lets a caller lead a team from its own OpenMP pool, and keeps track of those pools.
 *
 * A caller is a thread of the program that calls the backend. It *leads* a team if it is the one
 * that opens the parallel region. OpenMP keeps the team's other threads, its *pool*, for as long as
 * the leader lives, and ends the process if it cannot start one of them. So a caller's pool may
 * grow only if all of these hold:
 *
 *   - The team is no larger than the cores, and its threads can start.
 *   - All callers' pools together stay within a few threads for each core. The main thread is
 *     exempt from this, since most programs call from there.
 *   - The caller is not the main thread of a forked child. That thread may have inherited a pool
 *     from the parent, without its threads, and libgomp would wait for those for ever.
 *
 * Once its pool has grown, a caller may lead a team of that size for as long as it lives. */
#ifndef CPU_THREADS_POOL_H
#define CPU_THREADS_POOL_H

#include "region.h"

/* Call this once, as the backend loads. If it fails, no thread may lead a team. */
bool pool_init(void);

/* Runs the task on a team of `threads`, which the calling thread leads. If the rules above forbid
 * that, none of the task runs. */
team_outcome pool_try_lead(const parallel_task *task, int threads, int64_t now_ns);

/* For the child of a fork. It takes no lock and allocates nothing. */
void pool_reset_after_fork(void);

#endif
