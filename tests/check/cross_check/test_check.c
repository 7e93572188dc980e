#include <math.h>
#include <rmsnorm/check.h>

#include "tests/check/fixtures.h"
#include "mock.h"

static rms_check_report report;

__attribute__((constructor)) static void register_mock(void) {
    mock.features &= ~(uint64_t)RMS_FEATURE_RESIDUAL;
    (void)rms_backend_register(mock_entry);
}

static rms_status check(const char *first, const char *second, rms_check_args args) {
    OK(rms_device_open(first, &args.devices[0]));
    OK(rms_device_open(second, &args.devices[1]));
    const rms_status status = rms_check(&args, &report);
    rms_device_release(args.devices[0]);
    rms_device_release(args.devices[1]);
    return status;
}

static rms_check_args built_in(rms_dtype dtype) {
    rms_check_args args = rms_check_defaults(NULL, NULL);
    args.y_dtype = dtype;
    return args;
}

TEST(cpu_is_within_its_bounds_and_has_its_own_bits) {
    OK(check("cpu", "cpu", built_in(RMS_DTYPE_NONE)));
    CHECK(report.passed && report.same_bits_promised);
    CHECK(report.cases == 66 && report.unsupported == 0);
    for (int k = 0; k < RMS_CHECK_OUTPUTS; k++) {
        const rms_difference *between = &report.outputs[k].between;
        CHECK(between->count > 0 && between->unequal == 0);
        CHECK(between->histogram[0] == between->count);
    }
    const double error = report.outputs[RMS_CHECK_Y].from_reference[0].max_ulp;
    CHECK(error > 0.5 && error <= 6);
}

TEST(sound_backends_may_differ) {
    OK(check("cpu", "mock", built_in(RMS_F32)));
    CHECK(report.passed && !report.same_bits_promised);
    CHECK(report.cases == 14 && report.unsupported == 8);
    CHECK(report.outputs[RMS_CHECK_Y].between.unequal > 0);
    CHECK(report.outputs[RMS_CHECK_SUM].between.count == 0);
}

TEST(the_report_says_which_side_is_wrong_and_how) {
    OK(check("cpu", PLUGIN("truncated_bf16"), built_in(RMS_BF16)));
    const rms_check_output *y = &report.outputs[RMS_CHECK_Y];
    CHECK(!report.passed && strcmp(y->name, "y") == 0);
    CHECK(y->out_of_bounds[0] == 0 && y->out_of_bounds[1] > 0);
    CHECK(fabs(y->from_reference[0].bias_ulp) < 0.02);
    CHECK(fabs(y->from_reference[1].bias_ulp + 0.5) < 0.02);
    CHECK(y->between.max_ulp == 1 && strstr(y->between.worst_case, "forward"));

    OK(check(PLUGIN("weight_twice"), "cpu", built_in(RMS_F32)));
    CHECK(!report.passed && report.outputs[RMS_CHECK_DX].out_of_bounds[0] > 0);
    CHECK(y->out_of_bounds[0] == 0 && report.outputs[RMS_CHECK_DWEIGHT].out_of_bounds[0] == 0);

    OK(check(PLUGIN("nan_output"), PLUGIN("nan_output"), built_in(RMS_F32)));
    CHECK(!report.passed && y->between.unequal == 0 && y->out_of_bounds[1] > 0);
}

TEST(two_that_promise_the_same_bits_must_have_them) {
    OK(check("cpu", PLUGIN("false_same_bits"), built_in(RMS_F32)));
    CHECK(!report.passed && report.same_bits_promised);
    for (int k = 0; k < RMS_CHECK_OUTPUTS; k++) CHECK(report.outputs[k].out_of_bounds[1] == 0);
    OK(check("cpu", PLUGIN("none"), built_in(RMS_F32)));
    CHECK(report.passed);
}

TEST(misbehaviour_and_having_no_case_are_errors) {
    FAILS(check("cpu", PLUGIN("no_support"), built_in(RMS_F32)), RMS_ERROR_UNSUPPORTED,
          "no built-in case");
    FAILS(check("cpu", PLUGIN("changed_dy"), built_in(RMS_F32)), RMS_ERROR_DEVICE,
          "changed_dy, in backward");
}

TEST(own_tensors_with_every_option) {
    rms_tensor *x = random_tensor(RMS_BF16, RMS_SHAPE(5, 3, 20), 1);
    rms_tensor *residual = random_tensor(RMS_F32, RMS_SHAPE(5, 3, 20), 2);
    rms_tensor *weight = random_tensor(RMS_F32, RMS_SHAPE(3, 20), 3);
    rms_check_args args = rms_check_defaults(NULL, NULL);
    args.x = args.dy = x;
    args.weight = weight;
    args.residual = residual;
    args.weight_offset = 0.1;
    args.early_rounding = RMS_BF16;
    args.y_dtype = RMS_F32;
    OK(check("cpu", "cpu", args));
    CHECK(report.passed && report.cases == 2);
    CHECK(report.outputs[RMS_CHECK_SUM].between.count == 300);
    CHECK(report.outputs[RMS_CHECK_DWEIGHT].between.count == 60);
    OK(check("cpu", "reference", args));
    CHECK(report.passed);
    FAILS(check("cpu", "mock", args), RMS_ERROR_UNSUPPORTED, "mock:0 does not support residual");
    rms_tensor_release(x);
    rms_tensor_release(residual);
    rms_tensor_release(weight);
}

TEST(check_refuses_bad_arguments) {
    rms_tensor *x = random_tensor(RMS_F32, RMS_SHAPE(4, 6), 1);
    rms_tensor *other = random_tensor(RMS_F32, RMS_SHAPE(6, 4), 2);
    rms_tensor *empty = random_tensor(RMS_F32, RMS_SHAPE(0, 4), 3);
    rms_check_args good = rms_check_defaults(NULL, NULL), args;
    FAILS(rms_check(NULL, &report), RMS_ERROR_ARGUMENT, "needs arguments");
    FAILS(rms_check(&good, &report), RMS_ERROR_ARGUMENT, "two devices");
    good.x = x;
    args = good, args.size = 4;
    FAILS(check("cpu", "cpu", args), RMS_ERROR_ARGUMENT, "rms_check_args.size is 4");
    args = good, args.weight = other;
    FAILS(check("cpu", "cpu", args), RMS_ERROR_ARGUMENT, "weight has shape [6, 4]");
    args = good, args.dy = other;
    FAILS(check("cpu", "cpu", args), RMS_ERROR_ARGUMENT, "dy has shape [6, 4]");
    args = good, args.normalized_rank = 3;
    FAILS(check("cpu", "cpu", args), RMS_ERROR_ARGUMENT, "no axis -3");
    args = good, args.x = empty;
    FAILS(check("cpu", "cpu", args), RMS_ERROR_ARGUMENT, "nothing to compare");
    args = good, args.eps = -1;
    FAILS(check("cpu", "cpu", args), RMS_ERROR_ARGUMENT, "eps");
    args = good, args.y_dtype = (rms_dtype)7;
    FAILS(check("cpu", "cpu", args), RMS_ERROR_ARGUMENT, "dtype 0x7");
    rms_tensor_release(x);
    rms_tensor_release(other);
    rms_tensor_release(empty);
}

static void count_case(const rms_conform_report *so_far, void *count) {
    CHECK(so_far->passed + so_far->unsupported == (*(int32_t *)count)++);
}

TEST(a_device_whose_memory_is_out_of_reach_conforms) {
    static rms_conform_report all;
    rms_device *device;
    int32_t count = 0;
    OK(rms_device_open("mock", &device));
    OK(rms_conform_with(&(rms_conform_args){.size = sizeof(rms_conform_args),
                                            .case_number = 0,
                                            .device = device,
                                            .starting = count_case,
                                            .user = &count},
                        &all));
    CHECK_THAT(all.conforms, "%s: %s", all.findings[0].case_text, all.findings[0].detail);
    CHECK(count == all.total && all.passed + all.unsupported == all.total && all.passed > 1000);
    FAILS(rms_conform_with(&(rms_conform_args){.size = sizeof(rms_conform_args),
                                               .case_number = count + 100,
                                               .device = device},
                           &all),
          RMS_ERROR_ARGUMENT, "no case");
    FAILS(
        rms_conform_with(
            &(rms_conform_args){.size = sizeof(rms_conform_args), .case_number = 0, .device = NULL},
            &all),
        RMS_ERROR_ARGUMENT, "needs a device");
    rms_device_release(device);
    CHECK(mock.live_buffers == 0);
}
