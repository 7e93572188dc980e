/* The verdicts of rms_check on its built-in cases. */
#include <math.h>

#include "tests/check/fixtures.h"

static rms_check_report report;
static const rms_check_output *const y = &report.outputs[RMS_CHECK_Y];

static rms_status check_built_in(const char *first, const char *second, rms_dtype dtype) {
    rms_check_args args = args_with_x(NULL);
    args.y_dtype = dtype;
    return check_on(first, second, args, &report);
}

TEST(cpu_is_within_its_bounds_and_has_its_own_bits) {
    OK(check_built_in("cpu", "cpu", RMS_DTYPE_NONE));
    CHECK(report.passed && report.same_bits_promised);
    CHECK(report.cases == 96 && report.unsupported == 0);
    for (int i = 0; i < RMS_CHECK_OUTPUTS; i++) {
        const rms_difference *between = &report.outputs[i].between;
        CHECK(between->count > 0 && between->unequal == 0);
        CHECK(between->histogram[0] == between->count);
    }
    CHECK(y->from_reference[0].max_ulp > 0.5 && y->from_reference[0].max_ulp <= 6);
}

TEST(sound_backends_may_differ) {
    OK(check_built_in("cpu", "mock", RMS_F32));
    CHECK(report.passed && !report.same_bits_promised);
    CHECK(report.cases == 14 && report.unsupported == 18);
    CHECK(y->between.unequal > 0);
    CHECK(report.outputs[RMS_CHECK_SUM].between.count == 0);
}

TEST(the_report_says_which_side_is_wrong_and_how) {
    OK(check_built_in("cpu", FAULTY_PLUGIN("truncated_bf16"), RMS_BF16));
    CHECK(!report.passed && strcmp(y->name, "y") == 0);
    CHECK(y->out_of_bounds[0] == 0 && y->out_of_bounds[1] > 0);
    CHECK(fabs(y->from_reference[0].bias_ulp) < 0.02);
    CHECK(fabs(y->from_reference[1].bias_ulp + 0.5) < 0.02);
    CHECK(y->between.max_ulp == 1 && strstr(y->between.worst_case, "forward"));
}

TEST(the_report_says_which_output_is_wrong) {
    OK(check_built_in(FAULTY_PLUGIN("weight_twice"), "cpu", RMS_F32));
    CHECK(!report.passed && report.outputs[RMS_CHECK_DX].out_of_bounds[0] > 0);
    CHECK(y->out_of_bounds[0] == 0 && report.outputs[RMS_CHECK_DWEIGHT].out_of_bounds[0] == 0);
}

TEST(two_sides_that_agree_on_a_wrong_result_do_not_pass) {
    OK(check_built_in(FAULTY_PLUGIN("nan_output"), FAULTY_PLUGIN("nan_output"), RMS_F32));
    CHECK(!report.passed && y->between.unequal == 0 && y->out_of_bounds[1] > 0);
}

TEST(two_sides_that_promise_the_same_bits_must_have_them) {
    OK(check_built_in("cpu", FAULTY_PLUGIN("false_same_bits"), RMS_F32));
    CHECK(!report.passed && report.same_bits_promised);
    for (int i = 0; i < RMS_CHECK_OUTPUTS; i++) CHECK(report.outputs[i].out_of_bounds[1] == 0);
    OK(check_built_in("cpu", FAULTY_PLUGIN("none"), RMS_F32));
    CHECK(report.passed);
}

TEST(a_side_that_refuses_all_of_a_declared_feature_does_not_pass) {
    OK(check_built_in("cpu", FAULTY_PLUGIN("refuses_backward"), RMS_F32));
    CHECK(!report.passed && !report.inconclusive && report.cases > 0 && report.refused > 0);
    CHECK(y->between.count > 0 && y->out_of_bounds[1] == 0);
}

TEST(beside_a_forward_only_side_only_forward_runs) {
    OK(check_built_in("cpu", FAULTY_PLUGIN("forward_only"), RMS_F32));
    CHECK(report.passed && report.forward_only && report.cases + report.unsupported == 16);
    CHECK(y->between.count > 0 && report.outputs[RMS_CHECK_DX].between.count == 0);
}

TEST(a_gradient_that_cancels_is_few_scaled_ulp_off) {
    OK(check_built_in("cpu", FAULTY_PLUGIN("weight_twice"), RMS_F32));
    const double *scaled = report.scaled_ulp[RMS_CHECK_DX];
    CHECK(report.outputs[RMS_CHECK_DX].from_reference[0].max_ulp > 1000);
    CHECK(scaled[0] > 0.5 && scaled[0] < 10 && scaled[1] > 1e6);
}

TEST(having_no_case_in_common_is_an_error) {
    FAILS(check_built_in("cpu", FAULTY_PLUGIN("only_f64"), RMS_F32), RMS_ERROR_UNSUPPORTED,
          "no built-in case");
}

TEST(a_changed_input_is_an_error_that_names_the_device) {
    FAILS(check_built_in("cpu", FAULTY_PLUGIN("changed_dy"), RMS_F32), RMS_ERROR_DEVICE,
          "changed_dy, in backward");
}
