/* The bounds for a gate before the norm, where the values that it yields leave f32's range. */
#include <math.h>

#include "tests/check/fixtures.h"

enum { WIDTH = 64 };

static rms_check_report report;

static rms_tensor *scaled_row(double scale, double offset, uint64_t seed) {
    double values[WIDTH];
    rms_tensor *row = random_tensor("cpu", RMS_F32, RMS_SHAPE(1, WIDTH), seed);
    OK(rms_tensor_read(row, values, RMS_F64, WIDTH, NULL));
    for (int i = 0; i < WIDTH; i++) values[i] = values[i] * scale + offset;
    OK(rms_tensor_write(row, values, RMS_F64, WIDTH, NULL));
    return row;
}

/* Returns whether cpu is within its bounds. */
static bool check_gated(double x_scale, double gate_offset, double dy_scale) {
    SCOPED(rms_tensor) *x = scaled_row(x_scale, 0, 1);
    SCOPED(rms_tensor) *gate = scaled_row(0.5, gate_offset, 2);
    SCOPED(rms_tensor) *dy = scaled_row(dy_scale, 0, 3);
    SCOPED(rms_tensor) *weight = scaled_row(0.1, 1, 4);
    rms_args call = rms_args_defaults();
    call.tensors[RMS_X] = x;
    call.tensors[RMS_GATE] = gate;
    call.tensors[RMS_DY] = dy;
    call.tensors[RMS_WEIGHT] = weight;
    call.options[RMS_GATE_ORDER] = RMS_GATE_BEFORE;
    call.options[RMS_EPS] = 0;
    rms_check_args args = args_with_x(NULL);
    args.call = &call;
    OK(check_on("cpu", "cpu", args, &report));
    for (int i = 0; i < RMS_CHECK_OUTPUTS; i++) {
        if (report.outputs[i].out_of_bounds[0] > 0) return false;
    }
    return report.outputs[RMS_CHECK_DGATE].between.count == WIDTH;
}

TEST(extreme_rows_whose_gated_values_stay_in_range_pass) {
    CHECK(check_gated(1e30, 1, 1) && report.passed);
    CHECK(check_gated(1e-30, 1, 1) && report.passed);
}

TEST(subnormal_gated_values_widen_the_bounds) {
    CHECK(check_gated(1e-42, 1, 1e-20) && report.passed);
    CHECK(report.scaled_ulp[RMS_CHECK_Y][0] > 100);
}

TEST(a_result_that_is_lost_to_the_range_of_f32_cannot_be_judged) {
    CHECK(check_gated(1e37, 100, 1) && report.inconclusive);     /* x * a overflows. */
    CHECK(check_gated(1e-30, -80, 1) && report.inconclusive);    /* It underflows to zero. */
    CHECK(check_gated(1e-10, -30, 1e20) && report.inconclusive); /* Its gradient overflows. */
    CHECK(!report.passed && strstr(report.doubt, "may overflow or underflow"));
}
