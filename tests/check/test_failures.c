/* Every allocation and every backend call fails in turn: a clear status, and nothing left behind.
 */
#include <limits.h>
#include <rmsnorm/explain.h>
#include <stdlib.h>

#include "mock.h"
#include "suite.h"

static int allocation_countdown = -1, backend_countdown = -1, countdown_left, live_allocations;

static bool backend_fails(void) { return backend_countdown >= 0 && backend_countdown-- == 0; }

static void *allocate(size_t bytes, size_t alignment) {
    void *memory = NULL;
    if (allocation_countdown >= 0 && allocation_countdown-- == 0) return NULL;
    if (posix_memalign(&memory, alignment < sizeof memory ? sizeof memory : alignment, bytes) != 0)
        return NULL;
    live_allocations++;
    return memory;
}

static void release(void *memory) {
    live_allocations--;
    free(memory);
}

typedef struct scene {
    const char *backend; /* the second device, which also holds the tensors */
    bool residual, built_in, compare_only, explain, pieces;
} scene;

static rms_status explain_as_result(const rms_tensor *x, const rms_tensor *weight) {
    rms_args call = rms_args_defaults();
    call.tensors[RMS_X] = call.tensors[RMS_GATE] = call.tensors[RMS_DY] = call.tensors[RMS_Y] = x;
    call.tensors[RMS_WEIGHT] = call.tensors[RMS_DWEIGHT] = weight;
    rms_explanation e;
    return rms_explain(&(rms_explain_args){sizeof(rms_explain_args), .call = &call}, &e);
}

static rms_status attempt(scene setting, int *countdown, int failing) {
    rms_tensor *x, *weight;
    rms_check_args args = rms_check_defaults(NULL, NULL);
    OK(rms_device_open("cpu", &args.devices[0]));
    OK(rms_device_open(setting.backend, &args.devices[1]));
    OK(setting.pieces ? rms_tensor_ones(args.devices[1], RMS_BF16, RMS_SHAPE(26300, 10), &x)
                      : rms_tensor_randn(args.devices[1], RMS_BF16, RMS_SHAPE(3, 10), 1, &x));
    OK(rms_tensor_randn(args.devices[1], RMS_F32, RMS_SHAPE(10), 2, &weight));
    args.x = setting.built_in ? NULL : x;
    args.weight = weight;
    args.residual = setting.residual ? x : NULL;
    args.early_rounding = args.y_dtype = RMS_BF16;

    rms_check_report report = {.cases = -1};
    int64_t beyond;
    *countdown = failing;
    const rms_status status =
        setting.explain ? explain_as_result(x, weight)
        : setting.compare_only
            ? rms_compare(x, x, (rms_tolerance){0}, &report.outputs[0].between, &beyond)
            : rms_check(&args, &report);
    CHECK_THAT((status == RMS_OK) == (*countdown >= 0), "failure %d went unreported", failing);
    countdown_left = *countdown;
    *countdown = -1;
    CHECK(status || setting.compare_only || setting.explain ? report.cases == -1 : report.passed);

    rms_tensor_release(x);
    rms_tensor_release(weight);
    rms_device_release(args.devices[0]);
    rms_device_release(args.devices[1]);
    CHECK_THAT(live_allocations == 0 && mock.live_buffers == 0, "failure %d leaks", failing);
    return status;
}

/* The built-in cases repeat one path many times, so they are sampled. */
static void fail_in_turn(scene setting, int *countdown, rms_status expected, const char *words) {
    rms_set_allocator(&(rms_allocator){allocate, release});
    int injected = 0;
    for (rms_status status;
         (status = attempt(setting, countdown, injected * (setting.built_in ? 97 : 1))); injected++)
        FAILS(status, expected, words);
    rms_set_allocator(NULL);
    CHECK(injected > 0);
    printf("(%d failures) ", injected);
}

static const scene scenes[] = {
    {.backend = "mock"},
    {.backend = "mock", .built_in = true},
    {.backend = "mock", .compare_only = true},
    {.backend = "mock", .explain = true},
    {.backend = "reference", .residual = true},
};

TEST(every_allocation_fails_in_turn) {
    for (size_t i = 0; i < sizeof scenes / sizeof scenes[0]; i++)
        fail_in_turn(scenes[i], &allocation_countdown, RMS_ERROR_MEMORY, "memory");
}

TEST(every_backend_call_fails_in_turn) {
    mock.fails = backend_fails;
    for (size_t i = 0; strcmp(scenes[i].backend, "mock") == 0; i++)
        fail_in_turn(scenes[i], &backend_countdown, RMS_ERROR_DEVICE, "mock:0: injected fault");
}

/* A call for all rows of dweight comes last. What precedes it is slow, and is tried above. */
TEST(allocations_for_the_whole_dweight_fail) {
    const scene setting = {.backend = "mock", .pieces = true};
    rms_set_allocator(&(rms_allocator){allocate, release});
    OK(attempt(setting, &allocation_countdown, INT_MAX));
    const int total = INT_MAX - countdown_left;
    for (int back = 1; back < 50; back += 4)
        FAILS(attempt(setting, &allocation_countdown, total - back), RMS_ERROR_MEMORY, "memory");
    rms_set_allocator(NULL);
}

/* The suite may blame the device or give up, but it must not pass. */
TEST(conformance_never_passes_over_a_failed_allocation) {
    static rms_conform_report report;
    rms_set_allocator(&(rms_allocator){allocate, release});
    int failing = 0;
    for (bool reached = true; reached; failing++) {
        rms_device *device;
        OK(rms_device_open("cpu", &device));
        allocation_countdown = failing;
        const rms_status status = rms_conform_with(
            &(rms_conform_args){
                .size = sizeof(rms_conform_args), .case_number = 1000, .device = device},
            &report);
        reached = allocation_countdown < 0;
        allocation_countdown = -1;
        rms_device_release(device);
        CHECK(status == RMS_OK ? report.conforms == !reached : status == RMS_ERROR_MEMORY);
        CHECK_THAT(live_allocations == 0, "failure %d leaks", failing);
    }
    rms_set_allocator(NULL);
    CHECK(failing > 20);
    printf("(%d failures) ", failing - 1);
}
