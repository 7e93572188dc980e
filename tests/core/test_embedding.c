/* The cpu backend inside a program with its own OpenMP regions, forks and small stacks. CTest runs
 * this again under settings that grant fewer threads than are asked for. */
#include <omp.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixtures.h"

enum { ROWS = 61, WIDTH = 2100, TEAM = 3 };

typedef struct job {
    const rms_tensor *x, *weight;
    rms_tensor *y, *dx, *dweight;
    bool done;
} job;

static job new_job(void) {
    rms_device *cpu = device_named("cpu");
    const rms_tensor *x = randn(cpu, RMS_F32, RMS_SHAPE(ROWS, WIDTH), 1);
    const rms_tensor *weight = randn(cpu, RMS_F32, RMS_SHAPE(WIDTH), 2);
    return (job){x, weight, empty_like(x), empty_like(x), empty_like(weight), false};
}

static void run(job *work) {
    work->done = !forward(work->x, work->weight, work->y) &&
                 !backward(work->x, work->weight, work->y, work->dx, work->dweight);
}

static job run_on(int threads) {
    job work = new_job();
    omp_set_num_threads(threads);
    run(&work);
    return work;
}

static bool same_results(const job *a, const job *b) {
    return a->done && b->done && same_values(a->y, b->y) && same_values(a->dx, b->dx) &&
           same_values(a->dweight, b->dweight);
}

TEST(any_number_of_threads_gives_the_same_bits) {
    const job alone = run_on(1), shared = run_on(7);
    CHECK(same_results(&alone, &shared));
}

TEST(calls_inside_the_callers_region_give_the_same_bits) {
    const job alone = run_on(1);
    omp_set_num_threads(4);
    for (int levels = 1; levels <= 2; levels++) {
        job inside[TEAM + 1];
        for (int i = 0; i <= TEAM; i++) inside[i] = new_job();
        omp_set_max_active_levels(levels);
#pragma omp parallel num_threads(TEAM)
        {
#pragma omp for
            for (int i = 0; i < TEAM; i++) run(&inside[i]);
#pragma omp single
            run(&inside[TEAM]);
        }
        for (int i = 0; i <= TEAM; i++) CHECK(same_results(&alone, &inside[i]));
    }
}

static bool exits_well(pid_t child) {
    int status;
    return waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

TEST(a_child_computes_after_a_threaded_call) {
    const job parent = run_on(4);
    job again = new_job();
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        run(&again);
        const job fresh = run_on(4);
        _exit(!same_results(&parent, &again) || !same_results(&parent, &fresh));
    }
    CHECK(exits_well(child));
    run(&again);
    CHECK(same_results(&parent, &again));
}

static atomic_bool opening, forked;

/* Like a driver that needs the loader's lock, which the caller of fork() may hold. */
static void open_only_after_the_fork(void) {
    opening = true;
    while (!forked) usleep(1000);
}

static void *open_mock(void *device) {
    (void)rms_device_open("mock", device);
    return NULL;
}

/* The fork comes while the other thread holds the lock on the devices. */
TEST(a_fork_neither_waits_for_another_threads_lock_nor_leaves_it_to_the_child) {
    rms_device *cpu = device_named("cpu"), *slow = NULL, *again;
    mock.on_open = open_only_after_the_fork;
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, open_mock, &slow) == 0);
    while (!opening) usleep(1000);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(rms_device_open("cpu", &again) != RMS_OK || again != cpu);
    }
    forked = true;
    CHECK(exits_well(child));
    pthread_join(thread, NULL);
    CHECK(slow != NULL);
    rms_device_release(slow);
}
