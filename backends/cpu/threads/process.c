#include "process.h"

#include <omp.h>
#include <pthread.h>
#include <stdlib.h>

#include "../integers.h"
#include "../system.h"

int process_cores(void) {
    return (int)min(max(system_allowed_cores(), omp_get_num_procs()), system_quota_in_cores());
}

/* Under a limit on memory, the threads' stacks must leave this much for the program. */
#define SPARE_BYTES ((size_t)1 << 30)

static void *wait_until_unlocked(void *mutex) {
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
    return NULL;
}

/* Limits on threads come from many places, and trying is the one way to learn of them all. So this
 * starts that many threads, keeps them alive until all have started, and then ends them. */
bool process_can_start(int count) {
    if (!system_has_spare_memory(SPARE_BYTES)) return false;
    pthread_t *threads = calloc((size_t)count, sizeof *threads);
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    int started = 0;
    while (threads && started < count &&
           pthread_create(&threads[started], NULL, wait_until_unlocked, &mutex) == 0)
        started++;
    const bool can_start = started == count && system_has_spare_memory(SPARE_BYTES);
    pthread_mutex_unlock(&mutex);
    for (int i = 0; i < started; i++) pthread_join(threads[i], NULL);
    free(threads);
    return can_start;
}

/* A runtime that was loaded after this backend came along with it, and so is not the parent's. */
bool process_inherited_openmp(void) {
    const int runtime = system_library_at((uintptr_t)omp_get_num_procs).position;
    const int backend = system_library_at((uintptr_t)process_inherited_openmp).position;
    return runtime < backend && system_may_be_forked_child();
}
