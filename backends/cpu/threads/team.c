#include "team.h"

#include <omp.h>
#include <pthread.h>

#include "../integers.h"
#include "backoff.h"
#include "capacity.h"
#include "clock.h"
#include "pool.h"
#include "proxy.h"

/* The time that it takes to wake the proxy, and to be woken by it. */
#define PROXY_OVERHEAD_NS (40 * NS_PER_US)

static backoff_state backoff;

/* Whether we will learn of forks and of threads that end. If not, callers always work alone. */
static bool can_use_threads;

/* Nothing of ours runs before a fork. This runs in the child, and it takes no lock and allocates
 * nothing, so the program may fork from anywhere. */
static void reset_after_fork(void) {
    backoff = (backoff_state){0};
    capacity_reset_after_fork();
    proxy_reset_after_fork();
    pool_reset_after_fork();
}

__attribute__((constructor)) static void init_threads(void) {
    can_use_threads = pool_init() && pthread_atfork(NULL, NULL, reset_after_fork) == 0;
}

int team_size(void) { return omp_in_parallel() ? 1 : omp_get_max_threads(); }

/* A smaller team than OpenMP's own would make libgomp end the rest of the caller's pool, and the
 * program's next region would have to start it again. So a caller leads the full team or none. */
static team_outcome run_with_some_leader(const parallel_task *task, int64_t now_ns,
                                         int64_t expected_saving_ns) {
    const int threads = omp_get_max_threads();
    const team_outcome outcome = pool_try_lead(task, threads, now_ns);
    if (outcome.ran || expected_saving_ns <= PROXY_OVERHEAD_NS) return outcome;
    return proxy_try_lead(task, (int)min(threads, capacity_cores(now_ns)));
}

bool team_try_run(const parallel_task *task) {
    const int64_t start_ns = monotonic_ns();
    const int64_t expected_saving_ns = task->min_serial_ns - task->min_serial_ns / task->shares;
    if (!can_use_threads || !backoff_allows(&backoff, start_ns, expected_saving_ns)) return false;

    int cancel_state; /* waiting for the proxy and reading files are cancellation points */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    const team_outcome outcome = run_with_some_leader(task, start_ns, expected_saving_ns);
    pthread_setcancelstate(cancel_state, NULL);

    /* The time of a call that started threads says nothing about the next call. */
    if (outcome.ran && !outcome.started_threads) {
        /* A leader that lost its core midway overrates the serial time. So cap the measured saving
         * at the expected one. */
        const int64_t end_ns = monotonic_ns();
        const int64_t saving_ns = outcome.serial_ns - (end_ns - start_ns);
        backoff_record(&backoff, end_ns, min(saving_ns, expected_saving_ns));
    }
    return outcome.ran;
}
