/* fork() in a program that has used the cpu backend's threads. CTest gives each test a process of
 * its own, and ends one that hangs. */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/cpu/threads/process.h"
#include "fixtures.h"
#include "suite.h"

/* An alarm ends a child that hangs. */
enum { CHILD_TIMEOUT_SECONDS = 100 };

static bool exits_with_success(pid_t child) {
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
}

/* Whether `check` holds in a child, in that child's child, and so on for so many generations. */
static bool holds_in_descendants(bool (*check)(void), int generations) {
    if (generations == 0) return true;
    const pid_t child = fork();
    if (child == 0) {
        alarm(CHILD_TIMEOUT_SECONDS);
        const bool holds = check() && holds_in_descendants(check, generations - 1);
        _exit(holds ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    return exits_with_success(child);
}

/* --- Threads in the child --- */

static bool computes_with_threads(void) {
    return computes_correctly(MANY_ROWS) && (thread_count() > 1) == (process_cores() > 1);
}

TEST(a_child_that_loads_the_backend_has_threads) {
    omp_set_num_threads(2);
    CHECK(new_threads_in_region() == 2);
    CHECK(holds_in_descendants(computes_with_threads, 2));
}

TEST(a_child_of_a_process_that_used_the_backend_has_threads) {
    omp_set_num_threads(2);
    CHECK(computes_correctly(MANY_ROWS));
    CHECK(holds_in_descendants(computes_with_threads, 2));
    CHECK(computes_correctly(MANY_ROWS));
}

static bool runs_a_region_and_computes(void) {
    return new_threads_in_region() > 0 && thread_count() > 1 && computes_correctly(MANY_ROWS);
}

TEST(a_child_can_run_its_own_regions_after_the_parents_call) {
    omp_set_num_threads(2);
    CHECK(computes_correctly(MANY_ROWS));
    CHECK(holds_in_descendants(runs_a_region_and_computes, 2));
}

/* libgomp makes a pool for such a region too, but puts no thread in it. */
TEST(a_child_can_run_its_own_regions_after_a_region_of_one_thread) {
    omp_set_num_threads(1);
    CHECK(new_threads_in_region() == 1);
    omp_set_num_threads(2);
    CHECK(computes_correctly(MANY_ROWS));
    CHECK(holds_in_descendants(runs_a_region_and_computes, 1));
}

TEST(the_parent_keeps_its_threads_and_their_variables) {
    omp_set_num_threads(2);
    CHECK(new_threads_in_region() == 2);
    CHECK(computes_correctly(MANY_ROWS));
    CHECK(holds_in_descendants(computes_with_threads, 1));
    CHECK(new_threads_in_region() == 0);
}

/* CTest sets OMP_PROC_BIND for this test. Looking for a thread's pool must not move it. */
TEST(a_bound_caller_keeps_the_cores_that_the_program_gave_it) {
    cpu_set_t chosen, afterwards;
    CPU_ZERO(&chosen);
    omp_set_num_threads(2);
    CHECK(new_threads_in_region() == 2);
    for (int core = 0; core < CPU_SETSIZE; core++) CPU_SET(core, &chosen);
    REQUIRE(sched_setaffinity(0, sizeof chosen, &chosen) == 0);
    REQUIRE(sched_getaffinity(0, sizeof chosen, &chosen) == 0);
    CHECK(computes_correctly(MANY_ROWS));
    REQUIRE(sched_getaffinity(0, sizeof afterwards, &afterwards) == 0);
    CHECK(CPU_EQUAL(&chosen, &afterwards) && omp_get_max_threads() == 2);
}

/* In the child, this is the only thread of the program. When it returns, only the backend's threads
 * are left, and the process ends when they do. */
static void *call_fork_and_call_again(void *child_out) {
    if (!computes_correctly(MANY_ROWS)) return NULL;
    const pid_t child = fork();
    if (child == 0 && !computes_correctly(MANY_ROWS)) _exit(EXIT_FAILURE);
    *(pid_t *)child_out = child;
    return NULL;
}

/* No alarm would end the child if it hung, since our threads take no signal. */
TEST(our_threads_do_not_keep_a_finished_process_alive) {
    pthread_t thread;
    pid_t child = -1;
    REQUIRE(pthread_create(&thread, NULL, call_fork_and_call_again, &child) == 0);
    pthread_join(thread, NULL);
    REQUIRE(child > 0);
    int status = -1;
    for (int waited_ms = 0; waited_ms < 60000 && waitpid(child, &status, WNOHANG) == 0;
         waited_ms += 10)
        usleep(10000);
    if (status == -1) kill(child, SIGKILL);
    CHECK(status == 0);
}

/* --- Forks with no resources left, or under a lock --- */

static rms_tensor *ones, *output;

/* This uses the tensors of the first call, so it allocates nothing. */
static bool computes_again(void) {
    memset(rms_tensor_data(output), 0, sizeof(float) * MANY_ROWS * WIDTH);
    return normalizes_ones(ones, output);
}

/* Makes the tensors, and returns whether a call on them is right and starts threads. */
static bool first_call_starts_threads(void) {
    omp_set_num_threads(2);
    rms_device *cpu = NULL;
    const bool made = !rms_device_open("cpu", &cpu) &&
                      !rms_tensor_ones(cpu, RMS_F32, RMS_SHAPE(MANY_ROWS, WIDTH), &ones) &&
                      !rms_tensor_ones(cpu, RMS_F32, RMS_SHAPE(MANY_ROWS, WIDTH), &output);
    rms_device_release(cpu);
    const int before = thread_count();
    return made && computes_again() && (thread_count() > before || process_cores() == 1);
}

static bool both_compute_after_a_fork(void) {
    return holds_in_descendants(computes_again, 1) && computes_again();
}

/* libomp 14 maps a new file in its own handler for a fork, and ends any child that cannot. */
static bool forks_without_resources(void) {
#ifdef KMP_VERSION_MAJOR
    const pid_t child = fork();
    if (child == 0) _exit(0);
    const bool has_ended = waitpid(child, NULL, 0) == child;
    /* The child may have left that file empty, which would abort any later process with its pid. */
    char path[64];
    (void)snprintf(path, sizeof path, "/dev/shm/__KMP_REGISTERED_LIB_%d_%u", child, getuid());
    (void)unlink(path);
    return has_ended && computes_again();
#else
    return both_compute_after_a_fork();
#endif
}

/* Lowers a limit, and returns what it was. */
static struct rlimit lower_limit(int resource, rlim_t limit) {
    struct rlimit old;
    getrlimit(resource, &old);
    if (setrlimit(resource, &(struct rlimit){limit, old.rlim_max}) != 0) abort();
    return old;
}

TEST(a_fork_needs_no_file_descriptor) {
    REQUIRE(first_call_starts_threads());
    const struct rlimit old = lower_limit(RLIMIT_NOFILE, 0);
    const bool succeeded = open("/dev/null", O_RDONLY) < 0 && forks_without_resources();
    setrlimit(RLIMIT_NOFILE, &old);
    CHECK(succeeded);
}

TEST(a_fork_needs_no_memory) {
    REQUIRE(first_call_starts_threads());
    const struct rlimit old = lower_limit(RLIMIT_AS, 0);
    static void *volatile taken; /* this uses up what malloc still has in reserve */
    for (size_t bytes = 4096; bytes > 0; bytes -= 8) {
        while ((taken = malloc(bytes))) continue;
    }
    const bool succeeded = forks_without_resources();
    setrlimit(RLIMIT_AS, &old);
    CHECK(succeeded);
}

static void *call_and_end_without_descriptors(void *succeeded) {
    *(bool *)succeeded = first_call_starts_threads();
    lower_limit(RLIMIT_NOFILE, 0);
    return NULL;
}

/* A thread's pool ends with it, and glibc loads libgcc_s for the first pthread_exit. */
TEST(the_end_of_a_calling_thread_needs_no_file_descriptor) {
    struct rlimit old;
    pthread_t thread;
    bool succeeded = false;
    getrlimit(RLIMIT_NOFILE, &old);
    REQUIRE(pthread_create(&thread, NULL, call_and_end_without_descriptors, &succeeded) == 0);
    pthread_join(thread, NULL);
    usleep(200000); /* nobody joins the pool's threads */
    setrlimit(RLIMIT_NOFILE, &old);
    CHECK(succeeded);
}

static bool succeeded_while_loading;

/* The constructor in constructor.c calls this. */
RMS_EXPORT void while_loading(void);
void while_loading(void) {
    const bool has_called = ones != NULL || first_call_starts_threads();
    succeeded_while_loading = has_called && both_compute_after_a_fork();
}

TEST(a_constructor_may_fork) {
    REQUIRE(first_call_starts_threads());
    CHECK(dlopen(CONSTRUCTOR_LIBRARY, RTLD_NOW) && succeeded_while_loading);
}

TEST(a_constructor_may_make_the_first_call_and_fork) {
    CHECK(dlopen(CONSTRUCTOR_LIBRARY, RTLD_NOW) && succeeded_while_loading);
}

static int fork_while_visiting(struct dl_phdr_info *library, size_t size, void *unused) {
    (void)library, (void)size, (void)unused;
    return both_compute_after_a_fork() ? 1 : -1;
}

TEST(a_callback_of_dl_iterate_phdr_may_fork) {
    REQUIRE(first_call_starts_threads());
    CHECK(dl_iterate_phdr(fork_while_visiting, NULL) == 1);
}

static void lock_and_unlock(void *mutex) {
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
}

/* An allocator or an interpreter may hold such a lock across a fork, and have a destructor that
 * takes it in each thread that has used it. */
TEST(a_fork_may_hold_a_lock_that_the_pools_threads_take_as_they_end) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_key_t key;
    REQUIRE(first_call_starts_threads() && pthread_key_create(&key, lock_and_unlock) == 0);
#pragma omp parallel
    pthread_setspecific(key, &mutex);
    pthread_mutex_lock(&mutex);
    CHECK(both_compute_after_a_fork());
    pthread_mutex_unlock(&mutex);
}

static volatile sig_atomic_t forks_in_handler, failures_in_handler;

static void fork_in_handler(int signal) {
    (void)signal;
    const pid_t child = fork();
    if (child == 0) _exit(0);
    if (!exits_with_success(child)) failures_in_handler++;
    forks_in_handler++;
}

TEST(a_signal_handler_may_fork_in_the_middle_of_a_call) {
    rms_tensor *rows = NULL;
    REQUIRE(first_call_starts_threads());
    OK(rms_tensor_view(output, RMS_SHAPE(FEW_ROWS, WIDTH), NULL, 0, &rows));
    const rms_forward_args args = rms_forward_defaults(rows, NULL, rows);
    OK(rms_forward(&args));
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = fork_in_handler}, NULL);
    for (int round = 0; round < 20; round++) {
        /* The delay varies, so that the signal comes at different points of a call. */
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100 + 7 * round}, NULL);
        while (forks_in_handler == round)
            if (rms_forward(&args) != RMS_OK) failures_in_handler++;
    }
    CHECK(failures_in_handler == 0 && computes_again());
    rms_tensor_release(rows);
}
