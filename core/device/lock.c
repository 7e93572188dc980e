/* A fork must not wait for this lock. Its holder may be loading a driver, and so may itself be
 * waiting for a lock that the caller of fork() holds. Instead the child frees the lock, unless its
 * one thread is the holder, as when a driver forks while it opens.
 *
 * That needs a lock which names its holder at every instant, so it is not a pthread mutex. */
#include "core/device/lock.h"

#include <pthread.h>
#include <stdatomic.h>

#include "core/system.h"

static _Atomic(pthread_t) holder; /* 0 while free. A thread keeps its pthread_t through a fork */
static atomic_uint releases;      /* waiters sleep until this changes */

bool device_lock(void) {
    if (holder == pthread_self()) return false;
    for (;;) {
        const unsigned seen = releases;
        pthread_t nobody = 0;
        if (atomic_compare_exchange_strong(&holder, &nobody, pthread_self())) return true;
        system_wait(&releases, seen);
    }
}

void device_unlock(bool locked) {
    if (!locked) return;
    holder = 0;
    releases++;
    system_wake_one(&releases);
}

static void free_in_child(void) {
    if (holder != pthread_self()) holder = 0;
    releases++;
}

__attribute__((constructor)) static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, free_in_child);
}
