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

#include "first_line.h"
#include "quota.h"

#define ROOM_TO_SPARE ((size_t)1 << 30)
#define FORKED_WITHOUT_EXEC 0x40 /* Linux's PF_FORKNOEXEC */

/* A program may pin each of its threads to one core, so this asks about all of them. */
static int cores_in_reach(void) {
    cpu_set_t reached, one;
    CPU_ZERO(&reached);
    DIR *threads = opendir("/proc/self/task");
    for (const struct dirent *entry; threads && (entry = readdir(threads));) {
        if (sched_getaffinity((pid_t)strtol(entry->d_name, NULL, 10), sizeof one, &one) == 0)
            CPU_OR(&reached, &reached, &one);
    }
    if (threads) closedir(threads);
    const int known = omp_get_num_procs();
    return CPU_COUNT(&reached) > known ? CPU_COUNT(&reached) : known;
}

int process_cores(void) {
    const int cores = cores_in_reach();
    const int quota = quota_in_cores("/proc/self/cgroup", "/proc/self/mountinfo");
    return quota < cores ? quota : cores;
}

static bool has_room(int resource, unsigned long pages_used) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return true;
    return pages_used > 0 &&
           pages_used * (unsigned long)getpagesize() + ROOM_TO_SPARE <= limit.rlim_cur;
}

/* statm counts the pages of the address space first, and those of data sixth. */
static bool has_memory_to_spare(void) {
    char line[LINE], *rest = read_line(line, "/proc/self", "statm");
    unsigned long pages[6];
    for (int i = 0; i < 6; i++) pages[i] = strtoul(rest, &rest, 10);
    return has_room(RLIMIT_AS, pages[0]) && has_room(RLIMIT_DATA, pages[5]);
}

static void *wait_at(void *gate) {
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
    return NULL;
}

/* Limits on threads come from many places, and trying is the one way to learn of them all. */
bool process_can_start(int count) {
    if (!has_memory_to_spare()) return false;
    pthread_t *threads = calloc((size_t)count, sizeof *threads);
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    int started = 0;
    pthread_mutex_lock(&gate);
    while (threads && started < count && !pthread_create(&threads[started], NULL, wait_at, &gate))
        started++;
    const bool can = started == count && has_memory_to_spare();
    pthread_mutex_unlock(&gate);
    while (started > 0) pthread_join(threads[--started], NULL);
    free(threads);
    return can;
}

static const struct link_map *library_of(uintptr_t function) {
    Dl_info unused;
    void *found = NULL;
    return dladdr1((const void *)function, &unused, &found, RTLD_DL_LINKMAP) ? found : NULL;
}

bool process_inherited_openmp(void) {
    /* A runtime that comes after this backend in the loader's list was loaded along with it. */
    const struct link_map *runtime = library_of((uintptr_t)omp_get_num_procs);
    for (const struct link_map *each = library_of((uintptr_t)library_of); each; each = each->l_next)
        if (each == runtime) return false;

    /* The flags are the seventh field after the program's name, which may hold anything. */
    char line[LINE];
    const char *field = strrchr(read_line(line, "/proc/self", "stat"), ')');
    for (int i = 0; i < 7 && field; i++) field = strchr(field + 1, ' ');
    return !field || strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC;
}
