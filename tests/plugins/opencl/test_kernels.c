/* Reaches all parts of the kernels, with so little work that Oclgrind's race detector can watch it.
 * CMakeLists.txt runs these tests on PoCL, and again under Oclgrind. */
#include <math.h>
#include <rmsnorm/check.h>

#include "suite.h"

/* The tests share the device, because Oclgrind builds the kernels each time that one opens. */
static rms_device *opencl(void) {
    static rms_device *device;
    if (!device) OK(rms_device_open("opencl", &device));
    return device;
}

TEST(a_sample_of_conformance_cases) {
    static rms_conform_report report;
    int passed = 0;
    for (int32_t number = 7; number < 4800; number += 299) {
        OK(rms_conform_with(&(rms_conform_args){.size = sizeof(rms_conform_args),
                                                .case_number = number,
                                                .device = opencl()},
                            &report));
        CHECK_THAT(report.failed == 0, "%s: %s", report.case_text, report.findings[0].detail);
        passed += report.passed;
    }
    CHECK(passed >= 8);
}

/* --- Calls with many options at once, which must have cpu's bits --- */

enum { MAX_ELEMENTS = 1024 };

/* A forward and a backward, each with every operand but a gate. */
typedef struct problem {
    rms_dtype dtype; /* of all operands */
    rms_shape x, weight, bias;
    double options[RMS_OPTIONS];
} problem;

static bool is_used(rms_role role) { return rms_roles[role].feature != RMS_FEATURE_GATE; }

static rms_shape shape_of(const problem *posed, rms_role role) {
    if (role == RMS_WEIGHT || role == RMS_DWEIGHT) return posed->weight;
    return role == RMS_BIAS || role == RMS_DBIAS ? posed->bias : posed->x;
}

/* The outputs start as zeros, and the inputs are the same on every device. */
static void solve(const problem *posed, rms_device *device, rms_tensor *tensors[RMS_ROLES]) {
    rms_args args = rms_args_defaults();
    for (int option = 0; option < RMS_OPTIONS; option++) {
        if (posed->options[option] != 0) args.options[option] = posed->options[option];
    }
    for (rms_role role = RMS_X; role < RMS_ROLES; role++) {
        if (!is_used(role)) continue;
        const rms_shape shape = shape_of(posed, role);
        OK(rms_roles[role].is_output
               ? rms_tensor_zeros(device, posed->dtype, shape, &tensors[role])
               : rms_tensor_randn(device, posed->dtype, shape, role, &tensors[role]));
        args.tensors[role] = tensors[role];
    }
    args.direction = RMS_FORWARD;
    OK(rms_run(&args));
    args.direction = RMS_BACKWARD;
    OK(rms_run(&args));
}

static void check_equal(const rms_tensor *actual, const rms_tensor *expected, const char *name) {
    float ours[MAX_ELEMENTS], cpus[MAX_ELEMENTS];
    const int64_t count = rms_tensor_count(expected);
    REQUIRE(count <= MAX_ELEMENTS);
    OK(rms_tensor_read(actual, ours, RMS_F32, count, NULL));
    OK(rms_tensor_read(expected, cpus, RMS_F32, count, NULL));
    int64_t unequal = 0, nonzero = 0;
    for (int64_t i = 0; i < count; i++) {
        unequal += ours[i] != cpus[i];
        nonzero += ours[i] != 0;
    }
    CHECK_THAT(unequal == 0 && nonzero > 0, "%s has %ld wrong elements, and %ld that are not zero",
               name, unequal, nonzero);
}

static void check_against_cpu(problem posed) {
    rms_device *cpu;
    rms_tensor *ours[RMS_ROLES] = {0}, *cpus[RMS_ROLES] = {0};
    OK(rms_device_open("cpu", &cpu));
    solve(&posed, opencl(), ours);
    solve(&posed, cpu, cpus);
    for (rms_role role = RMS_X; role < RMS_ROLES; role++) {
        if (is_used(role) && rms_roles[role].is_output)
            check_equal(ours[role], cpus[role], rms_roles[role].field.name);
        rms_tensor_release(ours[role]);
        rms_tensor_release(cpus[role]);
    }
    rms_device_release(cpu);
}

/* Each sample has two row blocks, and this eps clamps about half of the rows. */
TEST(images_with_the_whole_epilogue_and_a_weight_for_each) {
    check_against_cpu((problem){.dtype = RMS_F32,
                                .x = RMS_SHAPE(2, 17, 9),
                                .weight = RMS_SHAPE(2, 17, 1),
                                .bias = RMS_SHAPE(2, 17, 1),
                                .options = {[RMS_CHANNEL_AXIS] = 1,
                                            [RMS_STATISTIC] = RMS_STATISTIC_L2_CLAMPED,
                                            [RMS_EPS] = sqrt(17),
                                            [RMS_FACTOR] = sqrt(17),
                                            [RMS_ACTIVATION] = RMS_ACTIVATION_SILU}});
}

TEST(groups_with_an_exact_sum_and_a_weight_for_each_token) {
    check_against_cpu((problem){.dtype = RMS_BF16,
                                .x = RMS_SHAPE(2, 38),
                                .weight = RMS_SHAPE(2, 38),
                                .bias = RMS_SHAPE(2, 38),
                                .options = {[RMS_AXIS] = -1,
                                            [RMS_GROUPS] = 2,
                                            [RMS_STATISTIC] = RMS_STATISTIC_L2,
                                            [RMS_EARLY_ROUNDING] = RMS_BF16,
                                            [RMS_EXACT_SUM] = true}});
}

/* The bias changes within dweight's sum, so the core hands that over in two pieces of five rows.
 * The second piece continues the first one's row block, and then begins another. */
TEST(a_sum_in_pieces) {
    check_against_cpu(
        (problem){.dtype = RMS_F32,
                  .x = RMS_SHAPE(2, 5, 19),
                  .weight = RMS_SHAPE(19),
                  .bias = RMS_SHAPE(2, 1, 19),
                  .options = {[RMS_AXIS] = -1, [RMS_ACTIVATION] = RMS_ACTIVATION_SILU}});
}
