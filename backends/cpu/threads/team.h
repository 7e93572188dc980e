/* Runs a task on a team of OpenMP threads, where that is safe and where it helps. This is all that
 * the rest of the backend knows of threads. "Threads" and "Forks" in docs/reference/embedding.md
 * say what it promises to the program.
 *
 * OpenMP keeps a pool of threads for each thread that leads a team, until that thread ends. A task
 * goes one of three ways:
 *
 *   the caller leads   This is the usual way, and it shares one pool with the program and with
 *                      PyTorch. pool.h says which callers may.
 *   the proxy leads    One thread of our own leads a team for callers that may not: see proxy.h.
 *   no team            The caller is told to work alone. That happens if neither way is open, and
 *                      while threads have been losing time: see backoff.h. */
#ifndef CPU_THREADS_TEAM_H
#define CPU_THREADS_TEAM_H

#include <stdbool.h>

#include "region.h"

/* How many threads OpenMP would give the calling thread. Inside a parallel region, that is 1. */
int team_size(void);

/* Returns true when the whole task is done, or false without having started any of it. Any number
 * of threads may call this at once. It is not a cancellation point. */
bool team_try_run(const parallel_task *task);

#endif
