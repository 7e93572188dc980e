#include "process.h"

#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <omp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../integers.h"
#include "first_line.h"
#include "quota.h"

/* --- Cores --- */

/* A program may pin each of its threads to one core, so this takes the union over all of them. */
static int cores_in_affinity_masks(void) {
    cpu_set_t all, one;
    CPU_ZERO(&all);
    DIR *threads = opendir("/proc/self/task");
    if (!threads) return 0;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        const pid_t thread_id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (sched_getaffinity(thread_id, sizeof one, &one) == 0) CPU_OR(&all, &all, &one);
    }
    closedir(threads);
    return CPU_COUNT(&all);
}

int process_cores(void) {
    const int64_t cores = max(cores_in_affinity_masks(), omp_get_num_procs());
    return (int)min(cores, quota_in_cores("/proc/self/cgroup", "/proc/self/mountinfo"));
}

/* --- Starting threads --- */

/* Under a limit on memory, the threads' stacks must leave this much for the program. */
#define SPARE_BYTES ((size_t)1 << 30)

/* Fields of /proc/self/statm, which counts pages. */
enum { STATM_ADDRESS_SPACE = 0, STATM_DATA = 5, STATM_FIELDS_READ = 6 };

/* `pages_used` is 0 if that is unknown. */
static bool is_well_below_limit(int resource, unsigned long pages_used) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return true;
    return pages_used > 0 &&
           pages_used * (unsigned long)getpagesize() + SPARE_BYTES <= limit.rlim_cur;
}

static bool has_memory_to_spare(void) {
    char line[LINE_CAPACITY];
    char *rest = read_first_line(line, "/proc/self", "statm");
    unsigned long pages[STATM_FIELDS_READ];
    for (int i = 0; i < STATM_FIELDS_READ; i++) pages[i] = strtoul(rest, &rest, 10);
    return is_well_below_limit(RLIMIT_AS, pages[STATM_ADDRESS_SPACE]) &&
           is_well_below_limit(RLIMIT_DATA, pages[STATM_DATA]);
}

static void *wait_until_unlocked(void *mutex) {
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
    return NULL;
}

/* Limits on threads come from many places, and trying is the one way to learn of them all. So this
 * starts that many threads, keeps them alive until all have started, and then ends them. */
bool process_can_start(int count) {
    if (!has_memory_to_spare()) return false;
    pthread_t *threads = calloc((size_t)count, sizeof *threads);
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    int started = 0;
    while (threads && started < count &&
           pthread_create(&threads[started], NULL, wait_until_unlocked, &mutex) == 0)
        started++;
    const bool can_start = started == count && has_memory_to_spare();
    pthread_mutex_unlock(&mutex);
    for (int i = 0; i < started; i++) pthread_join(threads[i], NULL);
    free(threads);
    return can_start;
}

/* --- A fork before the backend was loaded --- */

/* In /proc/self/stat, the kernel's flags are the seventh field after the program's name. */
enum { STAT_FLAGS_AFTER_NAME = 7 };
#define FORKED_WITHOUT_EXEC 0x40 /* Linux's PF_FORKNOEXEC */

static const struct link_map *library_of(uintptr_t function) {
    Dl_info unused;
    void *found = NULL;
    return dladdr1((const void *)function, &unused, &found, RTLD_DL_LINKMAP) ? found : NULL;
}

/* A runtime that comes after this backend in the loader's list was loaded along with it. */
static bool openmp_was_loaded_with_us(void) {
    const struct link_map *runtime = library_of((uintptr_t)omp_get_num_procs);
    const struct link_map *backend = library_of((uintptr_t)library_of);
    for (const struct link_map *library = backend; library; library = library->l_next)
        if (library == runtime) return true;
    return false;
}

/* If the flags cannot be read, this assumes that it did fork. */
static bool has_forked_without_exec(void) {
    char line[LINE_CAPACITY];
    /* The name is in parentheses, and may itself hold any character. */
    const char *field = strrchr(read_first_line(line, "/proc/self", "stat"), ')');
    for (int i = 0; i < STAT_FLAGS_AFTER_NAME && field; i++) field = strchr(field + 1, ' ');
    return !field || (strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC) != 0;
}

bool process_inherited_openmp(void) {
    return !openmp_was_loaded_with_us() && has_forked_without_exec();
}
