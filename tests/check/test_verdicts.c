/* A pass means that a material error would have been seen, in rms_check and rms_explain alike. */
#include <rmsnorm/explain.h>

#include "fixtures.h"

static rms_status check_against_cpu(const char *backend, rms_check_args args,
                                    rms_check_report *report) {
    OK(rms_device_open("cpu", &args.devices[0]));
    OK(rms_device_open(backend, &args.devices[1]));
    const rms_status status = rms_check(&args, report);
    rms_device_release(args.devices[0]);
    rms_device_release(args.devices[1]);
    return status;
}

static rms_check_report check_random(const char *backend, int64_t rows, int64_t width) {
    rms_check_args args = rms_check_defaults(NULL, NULL);
    rms_tensor *x = random_tensor(RMS_F32, RMS_SHAPE(rows, width), 1);
    rms_tensor *weight = random_tensor(RMS_F32, RMS_SHAPE(width), 2);
    args.x = x;
    args.weight = weight;
    rms_check_report report;
    OK(check_against_cpu(backend, args, &report));
    rms_tensor_release(x);
    rms_tensor_release(weight);
    return report;
}

TEST(a_loose_backend_is_judged_on_very_many_rows) {
    enum { ROWS = 1 << 18, WIDTH = 4 }; /* the worst case allows dweight five times its size */
    CHECK(check_random(PLUGIN("right_at_any_size"), ROWS, WIDTH).passed);
    const char *const wrong[] = {PLUGIN("long_dweight_zero"), PLUGIN("long_dweight_scaled")};
    for (int i = 0; i < 2; i++) {
        const rms_check_report report = check_random(wrong[i], ROWS, WIDTH);
        const int64_t *beyond = report.outputs[RMS_CHECK_DWEIGHT].out_of_bounds;
        CHECK(!report.passed && !report.inconclusive && beyond[0] == 0 && beyond[1] > 0);
    }
}

TEST(a_material_error_within_a_loose_bound_does_not_pass) {
    CHECK(check_random(PLUGIN("right_at_any_size"), 1, 1 << 18).passed);
    const rms_check_report report = check_random(PLUGIN("wide_dx_scaled"), 1, 1 << 18);
    CHECK(!report.passed && report.inconclusive);
    CHECK_THAT(strstr(report.doubt, "for wide_dx_scaled, dx is off by 3%"), "%s", report.doubt);
}

static rms_status explain_y(const rms_tensor *x, const rms_tensor *y, rms_explanation *e) {
    rms_args call = rms_args_defaults();
    call.tensors[RMS_X] = x;
    call.tensors[RMS_Y] = y;
    return rms_explain(&(rms_explain_args){sizeof(rms_explain_args), .call = &call}, e);
}

TEST(inputs_whose_result_is_zero_cannot_judge) {
    rms_tensor *zeros = random_tensor(RMS_F32, RMS_SHAPE(4, 32), 1);
    rms_tensor *noise = random_tensor(RMS_F32, RMS_SHAPE(4, 32), 2);
    memset(rms_tensor_data(zeros), 0, sizeof(float) * (size_t)rms_tensor_count(zeros));
    rms_explanation e;
    OK(explain_y(zeros, zeros, &e));
    CHECK(!e.passed && e.inconclusive && strstr(e.cause, "cannot judge") && *e.advice);
    OK(explain_y(zeros, noise, &e));
    CHECK(!e.passed && !e.inconclusive);

    rms_check_args args = rms_check_defaults(NULL, NULL);
    args.x = noise;
    args.dy = zeros;
    rms_check_report report;
    OK(check_against_cpu("reference", args, &report));
    CHECK(!report.passed && report.inconclusive && strstr(report.doubt, "a right dx holds only"));
    rms_tensor_release(zeros);
    rms_tensor_release(noise);
}

TEST(a_row_past_the_widest_is_refused) {
    rms_tensor *one = random_tensor(RMS_F32, RMS_SHAPE(1), 1), *row = NULL;
    OK(rms_tensor_view(one, RMS_SHAPE(RMS_MAX_JUDGED_WIDTH + 1), (const int64_t[]){0}, 0, &row));
    rms_explanation e;
    FAILS(explain_y(row, row, &e), RMS_ERROR_ARGUMENT, "1048577 elements");
    rms_check_args args = rms_check_defaults(NULL, NULL);
    args.x = row;
    rms_check_report report;
    FAILS(check_against_cpu("cpu", args, &report), RMS_ERROR_ARGUMENT, "has 1048576");
    rms_tensor_release(row);
    rms_tensor_release(one);
}
