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

enum { MOST_WORDS = 64 }; /* of thread-local variables; libgomp 12 and 16 have 17 */

/* The ELF ABI's way to the calling thread's copy of a library's thread-local variables. */
typedef struct tls_index {
    unsigned long module, offset;
} tls_index;
void *tls_address(tls_index *index) __asm__("__tls_get_addr");

static tls_index variables; /* the module is 0 without libgomp */
static size_t variable_bytes;

/* A callback of dl_iterate_phdr, which fills in those two when it comes to libgomp. */
static int note_variables(struct dl_phdr_info *library, size_t size, void *libgomp) {
    (void)size;
    if (library->dlpi_addr != ((const struct link_map *)libgomp)->l_addr) return 0;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        const bool starts_as_zeros = segment->p_filesz == 0;
        if (segment->p_type == PT_TLS && starts_as_zeros) variable_bytes = segment->p_memsz;
    }
    variables.module = library->dlpi_tls_modid;
    return 1;
}

/* When a thread that has a pool ends, the pool's threads call pthread_exit. The first such call
 * loads libgcc_s, and glibc aborts if it cannot. So we load it now through backtrace, which merely
 * fails. */
static bool load_unwinder(void) {
    void *frames[2];
    return backtrace(frames, 2) > 0;
}

bool libgomp_prepare(void) {
    const void *only_in_libgomp = dlsym(RTLD_DEFAULT, "GOMP_PLUGIN_fatal");
    Dl_info unused;
    void *libgomp = NULL;
    if (!only_in_libgomp) return true;
    return dladdr1(only_in_libgomp, &unused, &libgomp, RTLD_DL_LINKMAP) &&
           dl_iterate_phdr(note_variables, libgomp) && variable_bytes > 0 &&
           variable_bytes <= MOST_WORDS * sizeof(void *) && load_unwinder();
}

/* libgomp makes a pool for this region, but starts no thread. Under OMP_PROC_BIND or OMP_PLACES it
 * also pins a thread that it takes for a new one to the first place, so we undo that. */
static void run_region_alone(void) {
    cpu_set_t cores[8]; /* Linux has at most 8192 */
    const bool pins = omp_get_num_places() > 0 && sched_getaffinity(0, sizeof cores, cores) == 0;
#pragma omp parallel num_threads(1)
    __asm__ volatile(""); /* or the compiler would drop the region */
    if (pins) (void)sched_setaffinity(0, sizeof cores, cores);
}

bool libgomp_find_pool(void ***pool_pointer) {
    static void *const zeros[MOST_WORDS];
    *pool_pointer = NULL;
    if (!variables.module) return true;

    /* While the variables are zeros, libgomp takes this thread for a new one, and so leaves its
     * real pool and settings alone. They stay zeros if another runtime in the process runs our
     * regions. */
    void **words = tls_address(&variables), *saved[MOST_WORDS], *with_pool[MOST_WORDS];
    memcpy(saved, words, variable_bytes);
    memset(words, 0, variable_bytes);
    run_region_alone();
    memcpy(with_pool, words, variable_bytes);
    const bool ran_on_libgomp = memcmp(with_pool, zeros, variable_bytes) != 0;
    if (ran_on_libgomp) (void)omp_pause_resource_all(omp_pause_soft);

    int cleared = 0;
    for (size_t i = 0; i < variable_bytes / sizeof *words; i++) {
        if (!with_pool[i] || words[i]) continue;
        *pool_pointer = &words[i];
        cleared++;
    }
    memcpy(words, saved, variable_bytes);
    return !ran_on_libgomp || cleared == 1;
}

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
