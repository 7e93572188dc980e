/* A row whose norm is within rounding of eps may fall on either side of the clamp. */
#include "tests/check/conform/planted.h"
#include "tests/check/fixtures.h"

static rms_check_report report;
static const rms_check_output *const dx = &report.outputs[RMS_CHECK_DX];

/* Checks the planted backend against cpu, on one row of two elements. */
static void check_row(planted_fault fault, float first, float second, double eps) {
    SCOPED(rms_device) *cpu = open_device("cpu");
    SCOPED(rms_device) *planted = open_planted(fault);
    SCOPED(rms_tensor) *x = random_tensor("cpu", RMS_F32, RMS_SHAPE(1, 2), 1);
    OK(rms_tensor_write(x, (const float[]){first, second}, RMS_F32, 2, NULL));
    SCOPED(rms_tensor) *dy = NULL;
    OK(rms_tensor_ones(cpu, RMS_F32, RMS_SHAPE(1, 2), &dy));
    rms_args call = rms_args_defaults();
    call.tensors[RMS_X] = x;
    call.tensors[RMS_DY] = dy;
    call.options[RMS_STATISTIC] = RMS_STATISTIC_L2_CLAMPED;
    call.options[RMS_EPS] = eps;
    rms_check_args args = rms_check_defaults(cpu, planted);
    args.call = &call;
    OK(rms_check(&args, &report));
}

TEST(two_devices_may_take_different_sides) {
    /* cpu compares the sum of squares with eps squared in f64, and so clamps this row. The other
     * rounds eps to 1, and does not. Nor does the reference. */
    check_row(NOTHING_WRONG, 1, 0x1p-14F, 1 + 0x1p-30);
    CHECK(report.passed && dx->between.max_absolute > 0.99);
    CHECK(dx->from_reference[0].max_absolute < 1e-6 && dx->from_reference[1].max_absolute < 1e-6);
    /* The reference clamps this one, and neither device does. */
    check_row(NOTHING_WRONG, 1, 0x1.2p-12F, 1 + 0x1.8p-25);
    CHECK(report.passed && dx->between.max_absolute < 1e-6);
}

TEST(a_result_between_the_two_sides_fails) {
    check_row(HALFWAY_AT_THE_CLAMP, 3, 4, 5);
    CHECK(!report.passed && dx->out_of_bounds[0] == 0 && dx->out_of_bounds[1] == 2);
}

TEST(a_row_just_past_rounding_has_no_choice) {
    check_row(CLAMPED_ROWS_PROJECTED, 3, 4, 5 + 1e-6);
    CHECK(report.passed);
    check_row(CLAMPED_ROWS_PROJECTED, 3, 4, 5 + 1e-5);
    CHECK(!report.passed && dx->out_of_bounds[0] == 0 && dx->out_of_bounds[1] == 2);
}
