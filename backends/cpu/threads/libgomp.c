/* libgomp does not export its pointer to the pool, and its place differs between releases. So we
 * find it by experiment: of libgomp's thread-local variables, it is the one that a parallel region
 * sets and omp_pause_resource_all clears. */
#include "libgomp.h"

#include <omp.h>
#include <string.h>

#include "../system.h"

/* The most thread-local storage that the experiment can handle. libgomp 12 and 16 have 17 words. */
enum { MAX_TLS_WORDS = 64 };

static loaded_library libgomp; /* its position is 0 if the process has no libgomp */

/* --- As the backend loads --- */

bool libgomp_init(void) {
    libgomp = system_library_exporting("GOMP_PLUGIN_fatal"); /* no other runtime has this */
    if (!libgomp.position) return true;
    if (libgomp.tls_bytes == 0 || libgomp.tls_bytes > MAX_TLS_WORDS * sizeof(void *)) return false;
    /* When a thread that has a pool ends, the pool's threads call pthread_exit. */
    return system_prepare_thread_exit();
}

/* --- The experiment --- */

/* libgomp makes a pool for this region, but starts no thread. */
static void run_empty_region(void) {
#pragma omp parallel num_threads(1)
    __asm__ volatile(""); /* keeps the compiler from dropping the region */
}

/* Under OMP_PROC_BIND or OMP_PLACES, libgomp pins a thread that it takes for a new one to the first
 * place, so we undo that. */
static void run_region_of_one_thread(void) {
    if (omp_get_num_places() > 0) {
        system_call_keeping_affinity(run_empty_region);
    } else {
        run_empty_region();
    }
}

bool libgomp_find_pool_pointer(void ***pool_pointer) {
    static void *const zeros[MAX_TLS_WORDS];
    *pool_pointer = NULL;
    if (!libgomp.position) return true;

    /* While its variables are zeros, libgomp takes this thread for a new one, and so leaves its
     * real pool and settings alone. They stay zeros if another runtime in the process runs our
     * regions. */
    void **tls = system_thread_storage(&libgomp);
    void *original[MAX_TLS_WORDS], *after_region[MAX_TLS_WORDS];
    memcpy(original, tls, libgomp.tls_bytes);
    memset(tls, 0, libgomp.tls_bytes);
    run_region_of_one_thread();
    memcpy(after_region, tls, libgomp.tls_bytes);
    const bool ran_on_libgomp = memcmp(after_region, zeros, libgomp.tls_bytes) != 0;
    if (ran_on_libgomp) (void)omp_pause_resource_all(omp_pause_soft);

    int candidates = 0;
    for (size_t i = 0; i < libgomp.tls_bytes / sizeof *tls; i++) {
        const bool was_set_and_then_cleared = after_region[i] && !tls[i];
        if (!was_set_and_then_cleared) continue;
        *pool_pointer = &tls[i];
        candidates++;
    }
    memcpy(tls, original, libgomp.tls_bytes);
    return !ran_on_libgomp || candidates == 1;
}

/* --- In the child of a fork --- */

void libgomp_abandon_pool(void **pool_pointer) {
    /* Inside a region, libgomp still needs the pool to end that region. */
    if (!pool_pointer || !*pool_pointer || omp_get_level() > 0) return;

    /* Only libgomp could free a pool. Keeping it reachable spares the program a false alarm from a
     * leak checker, for this many generations of children. */
    enum { GENERATIONS = 16 };
    static void *volatile abandoned[GENERATIONS] __attribute__((used));
    static unsigned generation;
    abandoned[generation++ % GENERATIONS] = *pool_pointer;
    *pool_pointer = NULL;
}
