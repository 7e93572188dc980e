/* How rms_check reads its arguments. */
#include "tests/check/fixtures.h"

static rms_check_report report;

#define REFUSED(args, words) FAILS(check_on("cpu", "cpu", args, &report), RMS_ERROR_ARGUMENT, words)

TEST(every_field_of_the_arguments_reaches_the_call) {
    SCOPED(rms_tensor) *x = random_tensor("reference", RMS_BF16, RMS_SHAPE(5, 3, 20), 1);
    SCOPED(rms_tensor) *residual = random_tensor("reference", RMS_F32, RMS_SHAPE(5, 3, 20), 2);
    SCOPED(rms_tensor) *weight = random_tensor("reference", RMS_F32, RMS_SHAPE(3, 20), 3);
    rms_check_args args = args_with_x(x);
    args.dy = x;
    args.weight = weight;
    args.residual = residual;
    args.eps = 0.5;
    args.weight_offset = 0.1;
    args.early_rounding = RMS_BF16;
    args.y_dtype = RMS_F32;
    OK(check_on("cpu", "cpu", args, &report));
    CHECK(report.passed && report.cases == 2);
    CHECK(report.outputs[RMS_CHECK_SUM].between.count == 300);
    CHECK(report.outputs[RMS_CHECK_DWEIGHT].between.count == 60);
    const char *forward = report.outputs[RMS_CHECK_Y].between.worst_case;
    CHECK_THAT(strcmp(forward,
                      "forward, rows 5, width 60, x bf16, weight f32, residual f32, y f32, "
                      "sum f32, eps 0.5, weight_offset 0.1, early_rounding bf16") == 0,
               "%s", forward);

    OK(check_on("cpu", "reference", args, &report));
    CHECK(report.passed);
    FAILS(check_on("cpu", "mock", args, &report), RMS_ERROR_UNSUPPORTED,
          "mock:0 does not support residual");
}

TEST(check_needs_arguments_of_a_known_size_and_two_devices) {
    rms_check_args args = args_with_x(NULL);
    FAILS(rms_check(NULL, &report), RMS_ERROR_ARGUMENT, "needs arguments");
    FAILS(rms_check(&args, &report), RMS_ERROR_ARGUMENT, "two devices");
    args.size = 4;
    REFUSED(args, "rms_check_args.size is 4");
}

TEST(check_refuses_bad_shapes) {
    SCOPED(rms_tensor) *x = random_tensor("reference", RMS_F32, RMS_SHAPE(4, 6), 1);
    SCOPED(rms_tensor) *transposed = random_tensor("reference", RMS_F32, RMS_SHAPE(6, 4), 2);
    SCOPED(rms_tensor) *empty = random_tensor("reference", RMS_F32, RMS_SHAPE(0, 4), 3);
    rms_check_args args = args_with_x(x);
    args.weight = transposed;
    REFUSED(args, "weight has shape [6, 4]");
    args = args_with_x(x);
    args.dy = transposed;
    REFUSED(args, "dy has shape [6, 4]");
    REFUSED(args_with_x(empty), "nothing to compare");
}

TEST(check_refuses_bad_options) {
    SCOPED(rms_tensor) *x = random_tensor("reference", RMS_F32, RMS_SHAPE(4, 6), 1);
    rms_check_args args = args_with_x(x);
    args.normalized_rank = 3;
    REFUSED(args, "no axis -3");
    args.normalized_rank = -1;
    REFUSED(args, "cannot be negative");
    args = args_with_x(x);
    args.eps = -1;
    REFUSED(args, "eps");
    args = args_with_x(x);
    args.y_dtype = (rms_dtype)7;
    REFUSED(args, "0x7");
    args.x = NULL;
    REFUSED(args, "0x7");
}
