/* Which threads the cpu backend starts. CTest gives each test a process of its own. */
#include <malloc.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#include "backends/cpu/threads/process.h"
#include "fixtures.h"
#include "suite.h"

TEST(the_programs_own_pool_is_used) {
    omp_set_num_threads(process_cores());
    CHECK(new_threads_in_region() == process_cores());
    CHECK(computes_correctly(MANY_ROWS));
    CHECK(new_threads_in_region() == 0);
    /* The threads that tested whether a team can start may take a moment to leave /proc. */
    for (int waited_ms = 0; waited_ms < 5000 && thread_count() > process_cores(); waited_ms++)
        usleep(1000);
    CHECK(thread_count() == process_cores());
}

TEST(a_pool_larger_than_the_cores_is_left_alive) {
    const int threads = 2 * process_cores() + 1;
    omp_set_num_threads(threads);
    CHECK(new_threads_in_region() == threads);
    CHECK(computes_correctly(FEW_ROWS) && computes_correctly(MANY_ROWS));
    CHECK(new_threads_in_region() == 0);
}

enum { CALLERS = 24 };
static pthread_barrier_t barrier;
static atomic_int correct_results;

/* A caller's pool ends with it, so it stays until the threads have been counted. */
static void *call_and_stay(void *team_size) {
    omp_set_num_threads(*(int *)team_size);
    if (computes_correctly(MANY_ROWS)) correct_results++;
    pthread_barrier_wait(&barrier); /* all have called */
    pthread_barrier_wait(&barrier); /* the threads have been counted */
    return NULL;
}

/* Has many threads call at once, each with this team size. Returns how many more threads that
 * started. */
static int threads_started_by_many_callers(int team_size) {
    pthread_t callers[CALLERS];
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 1 << 20);
    correct_results = 0;
    pthread_barrier_init(&barrier, NULL, CALLERS + 1);
    for (int i = 0; i < CALLERS; i++)
        REQUIRE(pthread_create(&callers[i], &small_stack, call_and_stay, &team_size) == 0);
    pthread_barrier_wait(&barrier);
    const int started = thread_count() - CALLERS - 1;
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], NULL);
    pthread_barrier_destroy(&barrier);
    pthread_attr_destroy(&small_stack);
    CHECK(correct_results == CALLERS);
    return started;
}

/* The callers' pools may have three threads for each core, and the proxy's has one more. */
TEST(many_callers_start_few_threads) {
    CHECK(threads_started_by_many_callers(process_cores()) <= 4 * process_cores());
}

TEST(many_callers_of_large_teams_start_few_threads) {
    CHECK(threads_started_by_many_callers(8 * process_cores()) <= 4 * process_cores());
}

/* The callers' stacks fit under this cap, but those of their teams would not. */
TEST(a_memory_cap_does_not_end_the_process) {
    mallopt(M_ARENA_MAX, 1); /* each further arena reserves 64 MiB */
    REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){150 << 20, 150 << 20}) == 0);
    CHECK(threads_started_by_many_callers(process_cores()) == 0);
    CHECK(threads_started_by_many_callers(16) == 0);
}

/* So large a team must be led by the proxy, and waiting for that would be a cancellation point. */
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
