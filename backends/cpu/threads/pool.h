/* Lets a caller lead a team from its own OpenMP pool, and keeps track of those pools.
 *
 * A pool lives as long as the thread that it belongs to, and OpenMP ends the process if it cannot
 * start a thread for one. So a caller's pool may grow only if all of these hold:
 *
 *   - The team is no larger than the cores, and its threads can start.
 *   - All callers' pools together stay within a few threads for each core. The main thread is
 * exempt from this, since most programs call from there.
 *   - The caller is not the thread that came through a fork. libgomp might then have a pool of the
 *     parent's for it, and would wait for ever for that pool's threads.
 *
 * Once its pool has grown, a caller may lead a team of that size for as long as it lives. */
#ifndef CPU_THREADS_POOL_H
#define CPU_THREADS_POOL_H

#include "region.h"

/* Call this once, as the backend loads. If it fails, no thread may lead a team. */
bool pool_init(void);

/* Runs the task with the calling thread as the leader of so many threads, if it may be that. */
team_outcome pool_try_lead(const parallel_task *task, int threads, int64_t now_ns);

/* For the child of a fork. It takes no lock and allocates nothing. */
void pool_reset_after_fork(void);

#endif
