/* Every allocation and every call to a backend fails in turn, in each function of the library. The
 * failure must come back with a clear status, and leave nothing allocated. */
#include <limits.h>
#include <rmsnorm/explain.h>
#include <stdio.h>

#include "check/length.h"
#include "mock.h"
#include "tests/check/fixtures.h"

/* This works as allocation_log's countdown does, for the slots of the mock. */
static int slot_countdown = -1;

static bool slot_fails(void) { return slot_countdown >= 0 && slot_countdown-- == 0; }

typedef struct scenario {
    rms_status (*run)(rms_check_args args);
    const char *backend; /* This is the second device, which also holds the tensors. */
    bool has_residual, takes_several_pieces;
    int step; /* Of the places where it can fail, one in this many is tried. */
} scenario;

static rms_status run_check(rms_check_args args) {
    rms_check_report report = {.cases = -1};
    const rms_status status = rms_check(&args, &report);
    const bool is_untouched = report.cases == -1;
    CHECK(status == RMS_OK ? report.passed : is_untouched);
    return status;
}

static rms_status run_built_in_cases(rms_check_args args) {
    args.x = NULL;
    return run_check(args);
}

static rms_status run_compare(rms_check_args args) {
    rms_difference difference = {.count = -1};
    int64_t beyond;
    const rms_status status = rms_compare(args.x, args.x, (rms_tolerance){0}, &difference, &beyond);
    CHECK(difference.count == (status == RMS_OK ? rms_tensor_count(args.x) : -1));
    return status;
}

/* The results are wrong, so that explain goes on to search for a cause. */
static rms_status run_explain(rms_check_args args) {
    rms_args call = rms_args_defaults();
    call.tensors[RMS_X] = call.tensors[RMS_GATE] = call.tensors[RMS_DY] = args.x;
    call.tensors[RMS_Y] = args.x;
    call.tensors[RMS_WEIGHT] = call.tensors[RMS_DWEIGHT] = args.weight;
    const rms_explain_args explain_args = {.size = sizeof explain_args, .call = &call};
    rms_explanation explanation;
    return rms_explain(&explain_args, &explanation);
}

typedef struct outcome {
    rms_status status;
    int successes_left; /* This is what remained of the countdown. */
} outcome;

static outcome run_scenario(scenario setting, int *countdown, int successes) {
    SCOPED(rms_device) *cpu = open_device("cpu");
    SCOPED(rms_device) *second = open_device(setting.backend);
    SCOPED(rms_tensor) *x = NULL;
    OK(setting.takes_several_pieces ? rms_tensor_ones(second, RMS_BF16, RMS_SHAPE(26300, 10), &x)
                                    : rms_tensor_randn(second, RMS_BF16, RMS_SHAPE(3, 10), 1, &x));
    SCOPED(rms_tensor) *weight = random_tensor(setting.backend, RMS_F32, RMS_SHAPE(10), 2);
    rms_check_args args = rms_check_defaults(cpu, second);
    args.x = x;
    args.weight = weight;
    args.residual = setting.has_residual ? x : NULL;
    args.early_rounding = args.y_dtype = RMS_BF16;

    *countdown = successes;
    outcome result = {.status = setting.run(args)};
    result.successes_left = *countdown;
    *countdown = -1;
    return result;
}

/* Runs a scenario in which one failure comes after this many successes, if it gets that far. */
static outcome attempt(scenario setting, int *countdown, int successes) {
    const outcome result = run_scenario(setting, countdown, successes);
    const bool was_reached = result.successes_left < 0;
    CHECK_THAT((result.status != RMS_OK) == was_reached, "failure %d went unreported", successes);
    CHECK_THAT(allocations.live_count == 0 && mock.live_buffers == 0, "failure %d leaks",
               successes);
    return result;
}

static void fail_in_turn(scenario setting, int *countdown, rms_status expected, const char *words) {
    int failures = 0;
    for (;; failures++) {
        const rms_status status = attempt(setting, countdown, failures * setting.step).status;
        if (status == RMS_OK) break;
        FAILS(status, expected, words);
    }
    CHECK(failures > 0);
    printf("(%d failures) ", failures);
}

/* The built-in cases repeat one path many times, so they are only sampled. */
static const scenario on_the_mock[] = {
    {.run = run_check, .backend = "mock", .step = 1},
    {.run = run_built_in_cases, .backend = "mock", .step = 97},
    {.run = run_compare, .backend = "mock", .step = 1},
    {.run = run_explain, .backend = "mock", .step = 1},
};

TEST(every_allocation_fails_in_turn) {
    watch_allocations();
    for (int i = 0; i < LENGTH(on_the_mock); i++)
        fail_in_turn(on_the_mock[i], &allocations.countdown, RMS_ERROR_MEMORY, "memory");
    const scenario with_residual = {
        .run = run_check, .backend = "reference", .has_residual = true, .step = 1};
    fail_in_turn(with_residual, &allocations.countdown, RMS_ERROR_MEMORY, "memory");
}

TEST(every_backend_call_fails_in_turn) {
    watch_allocations();
    mock.fails = slot_fails;
    for (int i = 0; i < LENGTH(on_the_mock); i++)
        fail_in_turn(on_the_mock[i], &slot_countdown, RMS_ERROR_DEVICE, "mock:0: injected fault");
}

/* The call for dweight on all rows comes last. The pieces before it are slow, and are covered
 * above. */
TEST(allocations_for_the_whole_dweight_fail) {
    enum { LAST_ALLOCATIONS = 50 };
    const scenario setting = {
        .run = run_check, .backend = "mock", .takes_several_pieces = true, .step = 4};
    watch_allocations();
    const outcome unhindered = attempt(setting, &allocations.countdown, INT_MAX);
    OK(unhindered.status);
    const int total = INT_MAX - unhindered.successes_left;
    for (int from_end = 1; from_end < LAST_ALLOCATIONS; from_end += setting.step) {
        FAILS(attempt(setting, &allocations.countdown, total - from_end).status, RMS_ERROR_MEMORY,
              "memory");
    }
}

/* The suite may blame the device or give up, but it must not pass. */
TEST(conformance_never_passes_over_a_failed_allocation) {
    static rms_conform_report report;
    watch_allocations();
    int failures = 0;
    for (;; failures++) {
        const rms_conform_args args = {
            .size = sizeof args, .case_number = 1000, .device = open_device("cpu")};
        allocations.countdown = failures;
        const rms_status status = rms_conform_with(&args, &report);
        const bool was_reached = allocations.countdown < 0;
        allocations.countdown = -1;
        rms_device_release(args.device);
        CHECK_THAT(allocations.live_count == 0, "failure %d leaks", failures);
        if (!was_reached) {
            CHECK(status == RMS_OK && report.conforms);
            break;
        }
        CHECK(status == RMS_OK ? !report.conforms : status == RMS_ERROR_MEMORY);
    }
    CHECK(failures >= 20);
    printf("(%d failures) ", failures);
}
