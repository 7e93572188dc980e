#include "process.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define ROOM_TO_SPARE ((size_t)1 << 30)
#define FORKED_WITHOUT_EXEC 0x40 /* Linux's PF_FORKNOEXEC */

enum { LINE = 1024 };

/* The first line of a file, or "". */
static char *read_line(char line[LINE], const char *folder, const char *name) {
    FILE *file = snprintf(line, LINE, "%s/%s", folder, name) < LINE ? fopen(line, "re") : NULL;
    if (!file || !fgets(line, LINE, file)) *line = '\0';
    if (file) (void)fclose(file);
    return line;
}

/* Version 2 has "QUOTA PERIOD" in one file, and version 1 a file for each. */
static int quota_of(const char *group) {
    char line[LINE], *rest;
    long quota = strtol(read_line(line, group, "cpu.max"), &rest, 10);
    long period = strtol(rest, NULL, 10);
    if (quota <= 0) {
        quota = strtol(read_line(line, group, "cpu.cfs_quota_us"), NULL, 10);
        period = strtol(read_line(line, group, "cpu.cfs_period_us"), NULL, 10);
    }
    if (quota <= 0 || period <= 0) return INT_MAX;
    return quota < period ? 1 : (int)(quota / period);
}

int process_quota(const char *membership, const char *root) {
    int least = INT_MAX;
    FILE *file = fopen(membership, "re");
    for (char line[LINE], group[2 * LINE]; file && fgets(line, sizeof line, file);) {
        /* "ID:CONTROLLERS:PATH", where version 2 names no controller. */
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *path = strsep(&rest, "\n");
        if (!path || (*controllers && !strstr(controllers, "cpu"))) continue;
        (void)snprintf(group, sizeof group, "%s/%s%s/", root, controllers, path);
        /* A container sees its own group at the root, whatever the path says. */
        for (char *slash; (slash = strrchr(group + strlen(root) + 1, '/'));) {
            *slash = '\0';
            const int quota = quota_of(group);
            if (quota < least) least = quota;
        }
    }
    if (file) (void)fclose(file);
    return least;
}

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
    const int quota = process_quota("/proc/self/cgroup", "/sys/fs/cgroup");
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
