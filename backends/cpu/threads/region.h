/* Runs a task in one OpenMP parallel region. This does not ask whether that is safe or worthwhile:
 * team.h does. */
#ifndef CPU_THREADS_REGION_H
#define CPU_THREADS_REGION_H

#include <stdbool.h>
#include <stdint.h>

/* Work that is divided into shares of about equal size. */
typedef struct parallel_task {
    /* Each is called once for every share. `finish` may be NULL. It starts when every `compute` has
     * returned. */
    void (*compute)(const void *context, int share_index);
    void (*finish)(const void *context, int share_index);
    const void *context;
    int shares;
    int64_t min_serial_ns; /* a low estimate of the time that one thread would need for it all */
} parallel_task;

/* The calling thread leads a team of at most `threads`. Returns the time that `compute` would have
 * taken on one thread, going by how long the leader took for its own shares. */
int64_t run_region(const parallel_task *task, int threads);

/* What came of an attempt to run a task on a team. */
typedef struct team_outcome {
    bool ran;             /* if false, no part of the task has run */
    bool started_threads; /* the team was larger than its leader's pool */
    int64_t serial_ns;    /* what run_region returned */
} team_outcome;

#endif
