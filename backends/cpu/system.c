#define _GNU_SOURCE 1
#include "system.h"

#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <execinfo.h>
#endif

#include "threads/first_line.h"
#include "threads/quota.h"

const char *system_getenv(const char *name) { return secure_getenv(name); }

/* --- The processor --- */

bool system_has_arm_bf16(void) {
#ifdef __aarch64__
    enum {
        SECOND_CAPABILITIES = 26,
        BF16 = 1 << 14
    }; /* older headers lack AT_HWCAP2 and its bits */
    return (getauxval(SECOND_CAPABILITIES) & BF16) != 0;
#else
    return false;
#endif
}

/* sysconf would not do: on AMD it gives the last cache of the whole socket. */
int64_t system_cache_bytes(int index) {
    char folder[80], kibibytes[LINE_CAPACITY];
    (void)snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu0/cache/index%d", index);
    return strtoll(read_first_line(kibibytes, folder, "size"), NULL, 10) * 1024;
}

/* --- The process --- */

/* A program may pin each of its threads to one core, so this takes the union over all of them. */
int system_allowed_cores(void) {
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

int system_quota_in_cores(void) {
    return quota_in_cores("/proc/self/cgroup", "/proc/self/mountinfo");
}

/* `pages_used` is 0 if that is unknown. */
static bool is_below_limit(int resource, unsigned long pages_used, size_t more_bytes) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return true;
    return pages_used > 0 &&
           pages_used * (unsigned long)getpagesize() + more_bytes <= limit.rlim_cur;
}

bool system_has_spare_memory(size_t bytes) {
    enum { ADDRESS_SPACE = 0, DATA = 5, FIELDS_READ = 6 }; /* fields of statm, which counts pages */
    char line[LINE_CAPACITY];
    char *rest = read_first_line(line, "/proc/self", "statm");
    unsigned long pages[FIELDS_READ];
    for (int i = 0; i < FIELDS_READ; i++) pages[i] = strtoul(rest, &rest, 10);
    return is_below_limit(RLIMIT_AS, pages[ADDRESS_SPACE], bytes) &&
           is_below_limit(RLIMIT_DATA, pages[DATA], bytes);
}

/* In /proc/self/stat, the kernel's flags are the seventh field after the program's name. That name
 * is in parentheses, and may itself hold any character. */
bool system_may_be_forked_child(void) {
    enum { FLAGS_AFTER_NAME = 7, PF_FORKNOEXEC = 0x40 };
    char line[LINE_CAPACITY];
    const char *field = strrchr(read_first_line(line, "/proc/self", "stat"), ')');
    for (int i = 0; i < FLAGS_AFTER_NAME && field; i++) field = strchr(field + 1, ' ');
    return !field || (strtoul(field, NULL, 10) & PF_FORKNOEXEC) != 0;
}

/* --- Threads --- */

/* glibc has gettid only from 2.30 on. */
bool system_is_main_thread(void) { return syscall(SYS_gettid) == getpid(); }

void system_call_keeping_affinity(void (*function)(void)) {
    cpu_set_t affinity[8]; /* for 8192 cores, which is the most that Linux supports */
    const bool is_known = sched_getaffinity(0, sizeof affinity, affinity) == 0;
    function();
    if (is_known) (void)sched_setaffinity(0, sizeof affinity, affinity);
}

/* glibc's first pthread_exit loads libgcc_s, and aborts if it cannot. backtrace loads it too, but
 * merely fails. */
bool system_prepare_thread_exit(void) {
#ifdef __GLIBC__
    void *frames[2];
    return backtrace(frames, 2) > 0;
#else
    return true;
#endif
}

void system_semaphore_init(system_semaphore *semaphore) { sem_init(semaphore, 0, 0); }

void system_semaphore_post(system_semaphore *semaphore) { sem_post(semaphore); }

void system_semaphore_wait(system_semaphore *semaphore) {
    while (sem_wait(semaphore) != 0) continue; /* a signal has interrupted the wait */
}

bool system_semaphore_wait_at_most(system_semaphore *semaphore, int seconds) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += seconds;
    return sem_timedwait(semaphore, &deadline) == 0;
}

/* --- Loaded libraries --- */

typedef struct library_search {
    uintptr_t address;
    loaded_library latest;
} library_search;

/* A callback of dl_iterate_phdr, which stops at the library that holds the address. */
static int describe_library(struct dl_phdr_info *library, size_t size, void *user) {
    (void)size;
    library_search *search = user;
    search->latest = (loaded_library){.position = search->latest.position + 1,
                                      .tls_module = library->dlpi_tls_modid};
    bool holds_address = false;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        const uintptr_t offset = search->address - library->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && offset < segment->p_memsz) holds_address = true;
        if (segment->p_type == PT_TLS && segment->p_filesz == 0)
            search->latest.tls_bytes = segment->p_memsz;
    }
    return holds_address;
}

loaded_library system_library_at(uintptr_t address) {
    library_search search = {.address = address};
    return dl_iterate_phdr(describe_library, &search) ? search.latest : (loaded_library){0};
}

loaded_library system_library_exporting(const char *symbol) {
    return system_library_at((uintptr_t)dlsym(RTLD_DEFAULT, symbol));
}

/* This is the ELF ABI's way to reach that storage. We look it up, since a fully static program
 * could not link it. Such a program also has no library to ask about. */
static void *(*tls_address)(unsigned long module_and_offset[2]);

__attribute__((constructor)) static void find_tls_address(void) {
    void *symbol = dlsym(RTLD_DEFAULT, "__tls_get_addr");
    memcpy(&tls_address, &symbol, sizeof symbol);
}

void *system_thread_storage(const loaded_library *library) {
    return tls_address((unsigned long[]){library->tls_module, 0});
}
