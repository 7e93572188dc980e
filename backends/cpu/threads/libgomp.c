/* libgomp does not export its pointer to the pool, and its place differs between releases. So we
 * find it by experiment: of libgomp's thread-local variables, it is the one that a parallel region
 * sets and omp_pause_resource_all clears. */
#include "libgomp.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <omp.h>
#include <sched.h>
#include <string.h>

/* The most thread-local storage that the experiment can handle. libgomp 12 and 16 have 17 words. */
enum { MAX_TLS_WORDS = 64 };

/* The ELF ABI's way to reach the calling thread's copy of a library's thread-local storage. */
typedef struct tls_index {
    unsigned long module, offset;
} tls_index;
void *tls_address(tls_index *index) __asm__("__tls_get_addr");

static tls_index libgomp_tls; /* its module is 0 if the process has no libgomp */
static size_t libgomp_tls_bytes;

/* --- As the backend loads --- */

/* A callback of dl_iterate_phdr. When it comes to libgomp, it fills in the two variables above. */
static int record_tls(struct dl_phdr_info *library, size_t size, void *libgomp) {
    (void)size;
    if (library->dlpi_addr != ((const struct link_map *)libgomp)->l_addr) return 0;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        const bool starts_as_zeros = segment->p_filesz == 0; /* the experiment relies on that */
        if (segment->p_type == PT_TLS && starts_as_zeros) libgomp_tls_bytes = segment->p_memsz;
    }
    libgomp_tls.module = library->dlpi_tls_modid;
    return 1;
}

/* When a thread that has a pool ends, the pool's threads call pthread_exit. The first such call
 * loads libgcc_s, and glibc aborts if it cannot. So we load it now through backtrace, which merely
 * fails. */
static bool load_unwinder(void) {
    void *frames[2];
    return backtrace(frames, 2) > 0;
}

bool libgomp_init(void) {
    const void *only_in_libgomp = dlsym(RTLD_DEFAULT, "GOMP_PLUGIN_fatal");
    if (!only_in_libgomp) return true;
    Dl_info unused;
    void *libgomp = NULL;
    if (!dladdr1(only_in_libgomp, &unused, &libgomp, RTLD_DL_LINKMAP)) return false;
    if (!dl_iterate_phdr(record_tls, libgomp)) return false;
    if (libgomp_tls_bytes == 0 || libgomp_tls_bytes > MAX_TLS_WORDS * sizeof(void *)) return false;
    return load_unwinder();
}

/* --- The experiment --- */

/* libgomp makes a pool for this region, but starts no thread. Under OMP_PROC_BIND or OMP_PLACES it
 * also pins a thread that it takes for a new one to the first place, so we undo that. */
static void run_region_of_one_thread(void) {
    cpu_set_t affinity[8]; /* for 8192 cores, which is the most that Linux supports */
    const bool must_restore_affinity =
        omp_get_num_places() > 0 && sched_getaffinity(0, sizeof affinity, affinity) == 0;
#pragma omp parallel num_threads(1)
    __asm__ volatile(""); /* keeps the compiler from dropping the region */
    if (must_restore_affinity) (void)sched_setaffinity(0, sizeof affinity, affinity);
}

bool libgomp_find_pool_pointer(void ***pool_pointer) {
    static void *const zeros[MAX_TLS_WORDS];
    *pool_pointer = NULL;
    if (!libgomp_tls.module) return true;

    /* While its variables are zeros, libgomp takes this thread for a new one, and so leaves its
     * real pool and settings alone. They stay zeros if another runtime in the process runs our
     * regions. */
    void **tls = tls_address(&libgomp_tls);
    void *original[MAX_TLS_WORDS], *after_region[MAX_TLS_WORDS];
    memcpy(original, tls, libgomp_tls_bytes);
    memset(tls, 0, libgomp_tls_bytes);
    run_region_of_one_thread();
    memcpy(after_region, tls, libgomp_tls_bytes);
    const bool ran_on_libgomp = memcmp(after_region, zeros, libgomp_tls_bytes) != 0;
    if (ran_on_libgomp) (void)omp_pause_resource_all(omp_pause_soft);

    int candidates = 0;
    for (size_t i = 0; i < libgomp_tls_bytes / sizeof *tls; i++) {
        const bool was_set_and_then_cleared = after_region[i] && !tls[i];
        if (!was_set_and_then_cleared) continue;
        *pool_pointer = &tls[i];
        candidates++;
    }
    memcpy(tls, original, libgomp_tls_bytes);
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
