/* fork() in a program that has used the cpu backend's threads. CTest gives each test a process of
 * its own, and ends one that hangs. */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <omp.h>
#include <pthread.h>
#include <rmsnorm/scalar.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixtures.h"
#include "threads/process.h"

static bool ends_well(pid_t child) {
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
}

static bool child_has_threads(int generations) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(100);
        const bool right = computes(MANY_ROWS) && (thread_count() > 1) == (process_cores() > 1);
        _exit(!right || (generations > 1 && !child_has_threads(generations - 1)));
    }
    return ends_well(child);
}

TEST(a_child_that_loads_the_backend_has_threads) {
    omp_set_num_threads(2);
    CHECK(new_members() == 2);
    CHECK(child_has_threads(2));
}

TEST(a_child_of_a_process_that_used_the_backend_has_threads) {
    omp_set_num_threads(2);
    CHECK(computes(MANY_ROWS));
    CHECK(child_has_threads(2));
    CHECK(computes(MANY_ROWS));
}

static bool child_runs_regions(int generations) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(100);
        const bool right = new_members() > 0 && thread_count() > 1 && computes(MANY_ROWS);
        _exit(!right || (generations > 1 && !child_runs_regions(generations - 1)));
    }
    return ends_well(child);
}

TEST(a_child_can_run_its_own_regions_after_the_parents_call) {
    omp_set_num_threads(2);
    CHECK(computes(MANY_ROWS));
    CHECK(child_runs_regions(2));
}

/* libgomp makes a pool for such a region too, but puts no thread in it. */
TEST(a_child_can_run_its_own_regions_after_a_region_of_one_thread) {
    omp_set_num_threads(1);
    CHECK(new_members() == 1);
    omp_set_num_threads(2);
    CHECK(computes(MANY_ROWS));
    CHECK(child_runs_regions(1));
}

TEST(the_parent_keeps_its_threads_and_their_variables) {
    omp_set_num_threads(2);
    CHECK(new_members() == 2);
    CHECK(computes(MANY_ROWS));
    CHECK(child_has_threads(1));
    CHECK(new_members() == 0);
}

/* CTest sets OMP_PROC_BIND for this test. Looking for the thread's pool must not move the thread.
 */
TEST(a_bound_caller_keeps_the_cores_that_the_program_gave_it) {
    cpu_set_t chosen, afterwards;
    CPU_ZERO(&chosen);
    omp_set_num_threads(2);
    CHECK(new_members() == 2);
    for (int core = 0; core < CPU_SETSIZE; core++) CPU_SET(core, &chosen);
    REQUIRE(sched_setaffinity(0, sizeof chosen, &chosen) == 0);
    REQUIRE(sched_getaffinity(0, sizeof chosen, &chosen) == 0);
    CHECK(computes(MANY_ROWS));
    REQUIRE(sched_getaffinity(0, sizeof afterwards, &afterwards) == 0);
    CHECK(CPU_EQUAL(&chosen, &afterwards) && omp_get_max_threads() == 2);
}

static void *call_and_end(void *unused) {
    if (!computes(MANY_ROWS)) _exit(1);
    return unused;
}

static void *call_and_fork(void *child) {
    *(pid_t *)child = computes(MANY_ROWS) ? fork() : -1;
    return *(pid_t *)child == 0 ? call_and_end(NULL) : NULL;
}

/* No alarm would end the child if it hung, since our threads take no signal. */
TEST(our_threads_do_not_keep_a_finished_process_alive) {
    pthread_t thread;
    pid_t child = -1;
    REQUIRE(pthread_create(&thread, NULL, call_and_fork, &child) == 0);
    pthread_join(thread, NULL);
    int status = -1;
    for (int wait = 0; wait < 6000 && waitpid(child, &status, WNOHANG) == 0; wait++) usleep(10000);
    if (child > 0 && status == -1) kill(child, SIGKILL);
    CHECK(status == 0);
}

/* --- Forks with no resources left, or under a lock --- */

static rms_tensor *ones, *halves;

/* Allocates nothing. An eps of 3 turns ones into halves. */
static bool computes_again(void) {
    rms_forward_args args = rms_forward_defaults(ones, NULL, halves);
    args.eps = 3;
    memset(rms_tensor_data(halves), 0, sizeof(float) * MANY_ROWS * WIDTH);
    bool right = rms_forward(&args) == RMS_OK;
    for (int i = 0; right && i < MANY_ROWS * WIDTH; i++)
        right = rms_load(rms_tensor_data(halves), RMS_F32, i) == 0.5;
    return right;
}

static bool computes_on_threads(void) {
    omp_set_num_threads(2);
    rms_device *cpu = NULL;
    const bool made = !rms_device_open("cpu", &cpu) &&
                      !rms_tensor_ones(cpu, RMS_F32, RMS_SHAPE(MANY_ROWS, WIDTH), &ones) &&
                      !rms_tensor_ones(cpu, RMS_F32, RMS_SHAPE(MANY_ROWS, WIDTH), &halves);
    rms_device_release(cpu);
    const int before = thread_count();
    return made && computes_again() && (thread_count() > before || process_cores() == 1);
}

static bool both_compute_after_a_fork(void) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(100);
        _exit(!computes_again());
    }
    return ends_well(child) && computes_again();
}

/* libomp 14 maps a new file in its own handler for a fork, and ends any child that cannot. */
static bool forks_without_resources(void) {
#ifdef KMP_VERSION_MAJOR
    const pid_t child = fork();
    if (child == 0) _exit(0);
    return waitpid(child, NULL, 0) == child && computes_again();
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
    REQUIRE(computes_on_threads());
    const struct rlimit old = lower_limit(RLIMIT_NOFILE, 0);
    const bool right = open("/dev/null", O_RDONLY) < 0 && forks_without_resources();
    setrlimit(RLIMIT_NOFILE, &old);
    CHECK(right);
}

TEST(a_fork_needs_no_memory) {
    REQUIRE(computes_on_threads());
    const struct rlimit old = lower_limit(RLIMIT_AS, 0);
    static void *volatile taken;
    for (size_t bytes = 4096; bytes > 0; bytes -= 8) {
        while ((taken = malloc(bytes))) continue;
    }
    const bool right = forks_without_resources();
    setrlimit(RLIMIT_AS, &old);
    CHECK(right);
}

static void *call_and_end_without_descriptors(void *right) {
    *(bool *)right = computes_on_threads();
    lower_limit(RLIMIT_NOFILE, 0);
    return NULL;
}

/* A thread's pool ends with it, and glibc loads libgcc_s for the first pthread_exit. */
TEST(the_end_of_a_calling_thread_needs_no_file_descriptor) {
    struct rlimit old;
    pthread_t thread;
    bool right = false;
    getrlimit(RLIMIT_NOFILE, &old);
    REQUIRE(pthread_create(&thread, NULL, call_and_end_without_descriptors, &right) == 0);
    pthread_join(thread, NULL);
    usleep(200000); /* nobody joins the pool's threads */
    setrlimit(RLIMIT_NOFILE, &old);
    CHECK(right);
}

static bool right_while_loading;

RMS_EXPORT void while_loading(void);
void while_loading(void) {
    right_while_loading = (ones || computes_on_threads()) && both_compute_after_a_fork();
}

TEST(a_constructor_may_fork) {
    REQUIRE(computes_on_threads());
    CHECK(dlopen(CONSTRUCTOR_LIBRARY, RTLD_NOW) && right_while_loading);
}

TEST(a_constructor_may_make_the_first_call_and_fork) {
    CHECK(dlopen(CONSTRUCTOR_LIBRARY, RTLD_NOW) && right_while_loading);
}

static int fork_while_visiting(struct dl_phdr_info *library, size_t size, void *unused) {
    (void)library, (void)size, (void)unused;
    return both_compute_after_a_fork() ? 1 : -1;
}

TEST(a_callback_of_dl_iterate_phdr_may_fork) {
    REQUIRE(computes_on_threads());
    CHECK(dl_iterate_phdr(fork_while_visiting, NULL) == 1);
}

static void lock_and_unlock(void *mutex) {
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
}

/* As an allocator or an interpreter does, with a destructor for each thread that has used it. */
TEST(a_fork_may_hold_a_lock_that_the_pools_threads_take_as_they_end) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_key_t key;
    REQUIRE(computes_on_threads() && pthread_key_create(&key, lock_and_unlock) == 0);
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
    failures_in_handler += !ends_well(child);
    forks_in_handler++;
}

TEST(a_signal_handler_may_fork_in_the_middle_of_a_call) {
    rms_tensor *rows = NULL;
    REQUIRE(computes_on_threads());
    OK(rms_tensor_view(halves, RMS_SHAPE(8, WIDTH), NULL, 0, &rows));
    const rms_forward_args args = rms_forward_defaults(rows, NULL, rows);
    OK(rms_forward(&args));
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = fork_in_handler}, NULL);
    for (int round = 0; round < 20; round++) {
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100 + 7 * round}, NULL);
        while (forks_in_handler == round) failures_in_handler += rms_forward(&args) != RMS_OK;
    }
    CHECK(failures_in_handler == 0 && computes_again());
    rms_tensor_release(rows);
}
