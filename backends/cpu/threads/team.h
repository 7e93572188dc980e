/* Runs work on OpenMP's threads, where that is safe and helps. */
#ifndef CPU_TEAM_H
#define CPU_TEAM_H

#include <stdbool.h>
#include <stdint.h>

typedef struct task {
    /* Each runs once for every share. The second may be NULL, and starts when the first is done. */
    void (*steps[2])(const void *context, int share);
    const void *context;
    int shares;
    int64_t least_time; /* in ns, that the work takes on one thread */
} task;

/* How many threads OpenMP would give this thread. */
int team_size(void);

/* False if the task has not run, because the caller does better to work alone. */
bool team_run(const task *work);

/* With no questions asked. Returns how long the first step would have taken on one thread, in ns.
 */
int64_t team_lead(const task *work, int threads);

#endif
