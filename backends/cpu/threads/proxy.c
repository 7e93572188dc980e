#include "proxy.h"

#include <pthread.h>
#include <stdatomic.h>

#include "../system.h"
#include "capacity.h"
#include "signals.h"

enum { IDLE_SECONDS = 1 };

static struct {
    /* Whoever sets this owns all other fields. A caller lends them to the proxy from the time that
     * it posts `requested` until the proxy posts `finished`. */
    atomic_bool claimed;
    int pool_size; /* the proxy and its pool; 0 while there is no proxy */
    system_semaphore requested, finished;

    /* The arguments of run_region, and its result. */
    const parallel_task *task;
    int threads;
    int64_t serial_ns;
} proxy;

static bool try_claim(void) { return !atomic_exchange(&proxy.claimed, true); }
static void release_claim(void) { proxy.claimed = false; }

/* An idle proxy takes the claim before it ends. If a caller holds the claim, that caller may be
 * about to post a request, so the proxy goes on waiting. */
static void *serve_requests(void *unused) {
    for (;;) {
        if (system_semaphore_wait_at_most(&proxy.requested, IDLE_SECONDS)) {
            proxy.serial_ns = run_region(proxy.task, proxy.threads);
            system_semaphore_post(&proxy.finished);
        } else if (try_claim()) {
            proxy.pool_size = 0;
            release_claim();
            return unused;
        }
    }
}

/* A new thread inherits the mask of blocked signals, and so in turn does the proxy's pool. */
static bool start_proxy(void) {
    pthread_t thread;
    system_semaphore_init(&proxy.requested);
    system_semaphore_init(&proxy.finished);
    const sigset_t previous = block_program_signals();
    const bool started = pthread_create(&thread, NULL, serve_requests, NULL) == 0;
    restore_signals(&previous);
    if (started) pthread_detach(thread);
    return started;
}

static bool try_grow(int threads) {
    if (!capacity_can_start(threads - proxy.pool_size)) return false;
    if (proxy.pool_size == 0 && !start_proxy()) return false;
    proxy.pool_size = threads;
    return true;
}

static int64_t request_and_wait(const parallel_task *task, int threads) {
    proxy.task = task;
    proxy.threads = threads;
    system_semaphore_post(&proxy.requested);
    system_semaphore_wait(&proxy.finished);
    return proxy.serial_ns;
}

team_outcome proxy_try_lead(const parallel_task *task, int threads) {
    team_outcome outcome = {.ran = false};
    if (threads < 2 || !try_claim()) return outcome;
    const bool must_grow = threads > proxy.pool_size;
    if (!must_grow || try_grow(threads)) {
        outcome = (team_outcome){.ran = true,
                                 .started_threads = must_grow,
                                 .serial_ns = request_and_wait(task, threads)};
    }
    release_claim();
    return outcome;
}

void proxy_reset_after_fork(void) {
    proxy.pool_size = 0;
    release_claim();
}
