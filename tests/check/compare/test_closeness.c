/* A pass means that a material error would have been seen, in rms_check and rms_explain alike. */
#include <rmsnorm/explain.h>

#include "tests/check/fixtures.h"

static rms_check_report check_random(const char *backend, int64_t rows, int64_t width) {
    SCOPED(rms_tensor) *x = random_tensor("reference", RMS_F32, RMS_SHAPE(rows, width), 1);
    SCOPED(rms_tensor) *weight = random_tensor("reference", RMS_F32, RMS_SHAPE(width), 2);
    rms_check_args args = args_with_x(x);
    args.weight = weight;
    rms_check_report report;
    OK(check_on("cpu", backend, args, &report));
    return report;
}

TEST(a_backend_with_loose_bounds_is_still_judged_on_very_many_rows) {
    /* On this many rows, the worst case would allow dweight an error of five times its size. */
    enum { ROWS = 1 << 18, WIDTH = 4 };
    CHECK(check_random(FAULTY_PLUGIN("right_at_any_size"), ROWS, WIDTH).passed);
    const char *const wrong[] = {FAULTY_PLUGIN("long_dweight_zero"),
                                 FAULTY_PLUGIN("long_dweight_scaled")};
    for (int i = 0; i < 2; i++) {
        const rms_check_report report = check_random(wrong[i], ROWS, WIDTH);
        const int64_t *out_of_bounds = report.outputs[RMS_CHECK_DWEIGHT].out_of_bounds;
        CHECK(!report.passed && !report.inconclusive);
        CHECK(out_of_bounds[0] == 0 && out_of_bounds[1] > 0);
    }
}

TEST(a_material_error_within_a_loose_bound_does_not_pass) {
    CHECK(check_random(FAULTY_PLUGIN("right_at_any_size"), 1, 1 << 18).passed);
    const rms_check_report report = check_random(FAULTY_PLUGIN("wide_dx_scaled"), 1, 1 << 18);
    CHECK(!report.passed && report.inconclusive);
    CHECK_THAT(strstr(report.doubt, "for wide_dx_scaled, dx is off by 3%"), "%s", report.doubt);
}

static rms_status explain_y(const rms_tensor *x, const rms_tensor *y,
                            rms_explanation *explanation) {
    rms_args call = rms_args_defaults();
    call.tensors[RMS_X] = x;
    call.tensors[RMS_Y] = y;
    const rms_explain_args args = {.size = sizeof args, .call = &call};
    return rms_explain(&args, explanation);
}

TEST(inputs_whose_result_is_zero_cannot_be_judged) {
    SCOPED(rms_tensor) *zeros = random_tensor("reference", RMS_F32, RMS_SHAPE(4, 32), 1);
    SCOPED(rms_tensor) *noise = random_tensor("reference", RMS_F32, RMS_SHAPE(4, 32), 2);
    memset(rms_tensor_data(zeros), 0, sizeof(float) * (size_t)rms_tensor_count(zeros));
    rms_explanation explanation;
    OK(explain_y(zeros, zeros, &explanation));
    CHECK(!explanation.passed && explanation.inconclusive);
    CHECK(strstr(explanation.cause, "cannot judge") && *explanation.advice);
    OK(explain_y(zeros, noise, &explanation));
    CHECK(!explanation.passed && !explanation.inconclusive);

    rms_check_args args = args_with_x(noise);
    args.dy = zeros;
    rms_check_report report;
    OK(check_on("cpu", "reference", args, &report));
    CHECK(!report.passed && report.inconclusive && strstr(report.doubt, "a right dx holds only"));
}

TEST(a_row_past_the_widest_is_refused) {
    SCOPED(rms_tensor) *one = random_tensor("reference", RMS_F32, RMS_SHAPE(1), 1);
    SCOPED(rms_tensor) *row = NULL;
    OK(rms_tensor_view(one, RMS_SHAPE(RMS_MAX_JUDGED_WIDTH + 1), (const int64_t[]){0}, 0, &row));
    rms_explanation explanation;
    FAILS(explain_y(row, row, &explanation), RMS_ERROR_ARGUMENT, "1048577 elements");
    rms_check_report report;
    FAILS(check_on("cpu", "cpu", args_with_x(row), &report), RMS_ERROR_ARGUMENT, "has 1048576");
}
