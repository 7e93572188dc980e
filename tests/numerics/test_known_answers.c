/* Inputs that have broken other implementations, with answers worked out beforehand. Conformance
 * covers each kind on every backend against an oracle; these numbers depend on none. */
#include "fixtures.h"

static const char *const hosts[] = {"cpu", "reference"};

static bool starts_near(const rms_tensor *tensor, const double expected[2], double tolerance) {
    const double *actual = values_of(tensor);
    bool close = true;
    for (int i = 0; i < 2; i++)
        close &= isnan(expected[i]) ? isnan(actual[i]) : fabs(actual[i] - expected[i]) <= tolerance;
    return close;
}

TEST(forward_at_the_ends_of_the_range) {
    static const struct {
        rms_dtype dtype;
        double eps, x[2], y[2];
    } cases[] = {
        {RMS_F16, 1e-6, {300, 300}, {1, 1}},
        {RMS_F32, 1e-6, {1e20, 1e20}, {1, 1}},
        {RMS_F32, 1e-6, {3e38, 3e38}, {1, 1}},
        {RMS_F64, 1e-6, {1e308, 1e308}, {1, 1}},
        {RMS_F32, 0, {1e-30, 1e-30}, {1, 1}},
        {RMS_F64, 0, {1e-320, 1e-320}, {1, 1}},
        {RMS_F32, 1e-5, {1e-3, 1e-3}, {0.30151135, 0.30151135}},
        {RMS_F32, 1e-6, {1e-3, 1e-3}, {0.70710679, 0.70710679}},
        {RMS_F32, 1e-6, {INFINITY, 1}, {NAN, 0}},
        {RMS_BF16, 1e-6, {NAN, 1}, {NAN, NAN}},
        {RMS_F16, 1e-6, {NAN, 1}, {NAN, NAN}},
        {RMS_F32, 1e-6, {0, 0}, {0, 0}},
    };
    for (int i = 0; i < LENGTH(cases) * LENGTH(hosts); i++) {
        const int c = i / LENGTH(hosts);
        rms_device *device = device_named(hosts[i % LENGTH(hosts)]);
        rms_tensor *x = tensor_of(device, cases[c].dtype, RMS_SHAPE(2), cases[c].x);
        rms_forward_args args = rms_forward_defaults(x, NULL, x);
        args.eps = cases[c].eps;
        OK(rms_forward(&args));
        CHECK_THAT(starts_near(x, cases[c].y, 1e-7), "case %d on %s", c, rms_device_name(device));
    }
}

static rms_forward_args add_to_ones(rms_device *device, const double *residual, rms_dtype sum) {
    const rms_tensor *x = tensor_of(device, RMS_BF16, RMS_SHAPE(4), VALUES(1, 1, 1, 1));
    rms_forward_args args = rms_forward_defaults(x, NULL, empty_like(x));
    args.residual = tensor_of(device, RMS_BF16, RMS_SHAPE(4), residual);
    args.sum = empty(device, sum, RMS_SHAPE(4));
    OK(rms_forward(&args));
    return args;
}

TEST(the_sum_is_rounded_to_nearest_and_normalized_as_stored) {
    const double ties[] = {0x1p-8, 0x1p-8, 0x1p-8, 0};
    for (int i = 0; i < LENGTH(hosts); i++) {
        rms_device *device = device_named(hosts[i]);
        CHECK(values_of(add_to_ones(device, VALUES(0x3p-9, 0, 0, 0), RMS_BF16).sum)[0] ==
              1.0078125);
        CHECK(values_of(add_to_ones(device, ties, RMS_BF16).y)[3] == 1);
        CHECK(values_of(add_to_ones(device, ties, RMS_F32).y)[3] == 0.99609375);
    }
}

TEST(backward_applies_the_weight_once_and_may_write_over_dy) {
    for (int i = 0; i < LENGTH(hosts); i++) {
        rms_device *device = device_named(hosts[i]);
        const rms_tensor *x = tensor_of(device, RMS_F32, RMS_SHAPE(2), VALUES(1, 2));
        const rms_tensor *weight = tensor_of(device, RMS_F32, RMS_SHAPE(2), VALUES(2, 3));
        rms_tensor *dy = tensor_of(device, RMS_F32, RMS_SHAPE(2), VALUES(1, 1));
        rms_tensor *dx = empty_like(x), *dweight = empty_like(x);
        OK(backward(x, weight, dy, dx, dweight));
        CHECK(starts_near(dx, VALUES(0.25298257, -0.12649027), 3e-7) && filled_with(dy, 1));
        CHECK(starts_near(dweight, VALUES(0.63245541, 1.26491081), 2e-7));

        x = tensor_of(device, RMS_F32, RMS_SHAPE(4), VALUES(1, 0, 0, 0));
        dy = packed_copy(x);
        rms_backward_args args = rms_backward_defaults(x, NULL, dy, dy, NULL);
        args.eps = 1e-4;
        OK(rms_backward(&args));
        CHECK(starts_near(dy, VALUES(0.00079952, 0), 5e-7));
    }
}

/* x = (3, 4) has a length of 5. With eps = 10 it is clamped, and dx is then just dy / eps. */
TEST(the_two_l2_forms) {
    static const struct {
        rms_statistic statistic;
        double eps, y[2], dx[2];
    } cases[] = {
        {RMS_STATISTIC_L2, 75, {0.3, 0.4}, {0.091, -0.012}},
        {RMS_STATISTIC_L2_CLAMPED, 4, {0.6, 0.8}, {0.128, -0.096}},
        {RMS_STATISTIC_L2_CLAMPED, 5, {0.6, 0.8}, {0.128, -0.096}},
        {RMS_STATISTIC_L2_CLAMPED, 10, {0.3, 0.4}, {0.1, 0}},
    };
    for (int i = 0; i < LENGTH(cases) * LENGTH(hosts); i++) {
        const int c = i / LENGTH(hosts);
        rms_device *device = device_named(hosts[i % LENGTH(hosts)]);
        const rms_tensor *x = tensor_of(device, RMS_F32, RMS_SHAPE(2), VALUES(3, 4));
        rms_tensor *dy = tensor_of(device, RMS_F32, RMS_SHAPE(2), VALUES(1, 0));
        rms_forward_args ahead = rms_forward_defaults(x, NULL, empty_like(x));
        rms_backward_args back = rms_backward_defaults(x, NULL, dy, dy, NULL);
        ahead.statistic = back.statistic = cases[c].statistic;
        ahead.eps = back.eps = cases[c].eps;
        OK(rms_forward(&ahead));
        OK(rms_backward(&back));
        CHECK_THAT(starts_near(ahead.y, cases[c].y, 1e-7) && starts_near(dy, cases[c].dx, 1e-7),
                   "case %d on %s", c, rms_device_name(device));
    }
}

/* 1.0625² is 1.12890625, a tie that bf16 rounds down to 1.125. */
TEST(an_early_rounding_goes_on_until_it_meets_a_wider_operand) {
    for (int i = 0; i < 2 * LENGTH(hosts); i++) {
        rms_device *device = device_named(hosts[i / 2]);
        const rms_shape one = RMS_SHAPE(1);
        const rms_tensor *x = tensor_of(device, RMS_BF16, one, VALUES(1));
        const rms_tensor *weight =
            tensor_of(device, i % 2 ? RMS_F32 : RMS_BF16, one, VALUES(1.0625));
        rms_forward_args args = rms_forward_defaults(x, weight, empty(device, RMS_F32, one));
        args.bias = tensor_of(device, RMS_BF16, one, VALUES(-1));
        args.eps = 0;
        args.factor = 1.063;
        args.early_rounding = RMS_BF16;
        OK(rms_forward(&args));
        CHECK(filled_with(args.y, i % 2 ? 0.12890625 : 0.125));
    }
}
