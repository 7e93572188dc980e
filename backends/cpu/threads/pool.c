#include "pool.h"

#include <pthread.h>
#include <stdatomic.h>

#include "../system.h"
#include "capacity.h"
#include "libgomp.h"
#include "process.h"
#include "signals.h"

enum { MAX_POOLED_THREADS_PER_CORE = 3 };

static atomic_int pooled_threads; /* in the pools of all callers, the callers included */
static bool is_child_of_fork;

/* These hold a value for each caller. */
static pthread_key_t pool_size_key;    /* its part of pooled_threads */
static pthread_key_t pool_pointer_key; /* what libgomp_find_pool_pointer gave it */

static int callers_pool_size(void) { return (int)(intptr_t)pthread_getspecific(pool_size_key); }

/* Runs when a caller ends, and its pool with it. */
static void forget_pool(void *size) { pooled_threads -= (int)(intptr_t)size; }

bool pool_init(void) {
    is_child_of_fork = process_inherited_openmp();
    return libgomp_init() && pthread_key_create(&pool_size_key, forget_pool) == 0 &&
           pthread_key_create(&pool_pointer_key, NULL) == 0;
}

void pool_reset_after_fork(void) {
    is_child_of_fork = true;
    pooled_threads = 0;
    pthread_setspecific(pool_size_key, NULL);
    libgomp_abandon_pool(pthread_getspecific(pool_pointer_key));
}

/* Lets pool_reset_after_fork reach the calling thread's pool. */
static bool remember_pool_pointer(void) {
    void **pool_pointer;
    return libgomp_find_pool_pointer(&pool_pointer) &&
           pthread_setspecific(pool_pointer_key, pool_pointer) == 0;
}

/* Checks that the new threads can start, and records the pool's new size. */
static bool prepare_to_grow(int old_size, int new_size) {
    const bool is_first_pool = old_size == 0;
    const int running = is_first_pool ? 1 : old_size; /* the caller is one of its team */
    if (!capacity_can_start(new_size - running)) return false;
    if (is_first_pool && !remember_pool_pointer()) return false;
    return pthread_setspecific(pool_size_key, (void *)(intptr_t)new_size) == 0;
}

static bool may_grow(int old_size, int new_size, int cores) {
    if (new_size > cores) return false;
    const bool is_main = system_is_main_thread();
    if (is_main && is_child_of_fork) return false;

    /* Add to the count before testing it, so that callers who ask at the same time cannot all pass
     * the limit together. */
    const int added = new_size - old_size;
    const int total = atomic_fetch_add(&pooled_threads, added) + added;
    const bool has_room = is_main || total <= MAX_POOLED_THREADS_PER_CORE * cores;
    if (has_room && prepare_to_grow(old_size, new_size)) return true;
    pooled_threads -= added;
    return false;
}

/* libomp holds a lock as a region starts and ends, and takes the same lock before a fork. A signal
 * handler that forked just then would wait for ever, so signals wait for the region instead.
 * libgomp has no such lock, and is spared the two system calls. */
static int64_t lead_team(const parallel_task *task, int threads) {
    const bool runs_on_libgomp = pthread_getspecific(pool_pointer_key) != NULL;
    if (runs_on_libgomp) return run_region(task, threads);
    const sigset_t previous = block_program_signals();
    const int64_t serial_ns = run_region(task, threads);
    restore_signals(&previous);
    return serial_ns;
}

team_outcome pool_try_lead(const parallel_task *task, int threads, int64_t now_ns) {
    const int size = callers_pool_size();
    const bool must_grow = threads > size;
    if (must_grow && !may_grow(size, threads, capacity_cores(now_ns)))
        return (team_outcome){.ran = false};
    return (team_outcome){
        .ran = true, .started_threads = must_grow, .serial_ns = lead_team(task, threads)};
}
