/* Which threads the cpu backend starts. CTest gives each test a process of its own. */
#include <malloc.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#include "fixtures.h"
#include "threads/process.h"

TEST(the_programs_own_pool_is_used) {
    omp_set_num_threads(process_cores());
    CHECK(new_members() == process_cores());
    CHECK(computes(MANY_ROWS));
    CHECK(new_members() == 0);
    for (int wait = 0; wait < 5000 && thread_count() > process_cores(); wait++) usleep(1000);
    CHECK(thread_count() == process_cores());
}

TEST(a_pool_larger_than_the_cores_is_left_alive) {
    const int threads = 2 * process_cores() + 1;
    omp_set_num_threads(threads);
    CHECK(new_members() == threads);
    CHECK(computes(8) && computes(MANY_ROWS));
    CHECK(new_members() == 0);
}

enum { CALLERS = 24 };
static pthread_barrier_t all_called;
static atomic_int right_results;

static void *call_and_stay(void *team) {
    omp_set_num_threads(*(int *)team);
    right_results += computes(MANY_ROWS);
    pthread_barrier_wait(&all_called);
    pthread_barrier_wait(&all_called);
    return NULL;
}

/* How many threads the callers started. */
static int crowd_calls(int team) {
    pthread_t callers[CALLERS];
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 1 << 20);
    right_results = 0;
    pthread_barrier_init(&all_called, NULL, CALLERS + 1);
    for (int i = 0; i < CALLERS; i++)
        REQUIRE(pthread_create(&callers[i], &small_stack, call_and_stay, &team) == 0);
    pthread_barrier_wait(&all_called);
    const int started = thread_count() - CALLERS - 1;
    pthread_barrier_wait(&all_called);
    for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], NULL);
    pthread_barrier_destroy(&all_called);
    pthread_attr_destroy(&small_stack);
    CHECK(right_results == CALLERS);
    return started;
}

TEST(many_callers_start_few_threads) { CHECK(crowd_calls(process_cores()) <= 4 * process_cores()); }

TEST(many_callers_of_large_teams_start_few_threads) {
    CHECK(crowd_calls(8 * process_cores()) <= 4 * process_cores());
}

/* The callers fit in what is left, and their teams' stacks would not. */
TEST(a_memory_cap_does_not_end_the_process) {
    mallopt(M_ARENA_MAX, 1); /* each further arena reserves 64 MiB */
    REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){150 << 20, 150 << 20}) == 0);
    CHECK(crowd_calls(process_cores()) == 0);
    CHECK(crowd_calls(16) == 0);
}

static void *call_while_cancelled(void *finished) {
    omp_set_num_threads(8 * process_cores());
    rms_device *device = NULL;
    if (rms_device_open("cpu", &device) != RMS_OK) return NULL;
    rms_tensor *x = NULL;
    (void)rms_tensor_ones(device, RMS_F32, RMS_SHAPE(MANY_ROWS, WIDTH), &x);
    const rms_forward_args args = rms_forward_defaults(x, NULL, x);
    pthread_cancel(pthread_self());
    *(bool *)finished = rms_forward(&args) == RMS_OK;
    rms_tensor_release(x);
    rms_device_release(device);
    return NULL;
}

TEST(a_call_is_no_cancellation_point) {
    pthread_t thread;
    bool finished = false;
    REQUIRE(pthread_create(&thread, NULL, call_while_cancelled, &finished) == 0);
    pthread_join(thread, NULL);
    CHECK(finished);
}
