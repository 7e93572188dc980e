/* How much of its caller's stack the library takes, and what happens where there is less. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixtures.h"

#define KIB ((size_t)1024)
#define REGION (1024 * KIB)
#define PAINT 0x5a

static rms_tensor *x, *weight, *out, *dweight;
static const char *entered_at;

/* Mixed dtypes make cpu convert the weight onto its stack. */
static void set_scene(rms_dtype weight_dtype) {
    rms_device *cpu = device_named("cpu");
    x = randn(cpu, RMS_BF16, RMS_SHAPE(4, 300), 1);
    weight = randn(cpu, weight_dtype, RMS_SHAPE(300), 2);
    out = empty_like(x);
    dweight = empty_like(weight);
}

static void *compute(void *status) {
    entered_at = __builtin_frame_address(0);
    *(bool *)status = !forward(x, weight, out) && !backward(x, weight, x, out, dweight);
    return NULL;
}

static void *open_and_fail(void *status) {
    entered_at = __builtin_frame_address(0);
    rms_device *device = NULL;
    *(bool *)status = !rms_device_open_for("auto", (rms_location){RMS_MEMORY_HOST, 0}, &device) &&
                      rms_device_open("absent", &device) == RMS_ERROR_NOT_FOUND;
    rms_device_release(device);
    return NULL;
}

static char *painted_region(void) {
    void *region = mmap(NULL, REGION, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(region != MAP_FAILED);
    return memset(region, PAINT, REGION);
}

static size_t untouched(const char *region) {
    size_t count = 0;
    while (count < REGION && region[count] == PAINT) count++;
    return count;
}

static bool run_on_stack(void *(*body)(void *), char *stack, size_t bytes) {
    pthread_attr_t attributes;
    pthread_t thread;
    bool worked = false;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, bytes);
    if (pthread_create(&thread, &attributes, body, &worked) == 0) pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    return worked;
}

static size_t stack_taken(void *(*body)(void *)) {
    char *region = painted_region();
    CHECK(run_on_stack(body, region, REGION));
    const size_t taken = (size_t)(entered_at - region) - untouched(region);
    munmap(region, REGION);
    printf("(%zu KiB) ", taken / KIB);
    return taken;
}

TEST(no_call_takes_more_than_128_kib) {
    CHECK(stack_taken(open_and_fail) <= 128 * KIB);
    for (int i = 0; i < LENGTH(dtypes); i++) {
        set_scene(dtypes[i]);
        CHECK(stack_taken(compute) <= 128 * KIB);
    }
}

/* A large frame must not step over the guard page, into memory that belongs to something else. */
TEST(a_stack_that_is_too_small_faults_at_its_guard_page) {
    const size_t page = (size_t)getpagesize(), stack = 64 * KIB, below = REGION - stack - page;
    char *region = painted_region();
    set_scene(RMS_F32);
    const pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        mprotect(region + below, page, PROT_NONE);
        run_on_stack(compute, region + below + page, stack);
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child &&
          (WIFEXITED(status) || WTERMSIG(status) == SIGSEGV));
    CHECK(untouched(region) >= below);
    munmap(region, REGION);
}
