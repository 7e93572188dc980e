/* The proxy is a thread of our own that leads a team on behalf of a caller who may not lead one.
 *
 * There is one proxy in a process, and it serves one caller at a time. It starts when it is first
 * needed, and ends after an idle second, so that it never keeps a finished process alive. Neither
 * it nor its pool takes any of the program's signals. */
#ifndef CPU_THREADS_PROXY_H
#define CPU_THREADS_PROXY_H

#include "region.h"

/* Has the proxy run the task on a team of `threads`, and waits for it. The task does not run if
 * that is fewer than two, if the proxy is busy, or if the threads cannot start. */
team_outcome proxy_try_lead(const parallel_task *task, int threads);

/* For the child of a fork, which has no proxy. It takes no lock and allocates nothing. */
void proxy_reset_after_fork(void);

#endif
