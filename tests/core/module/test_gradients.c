/* Backward against central differences of forward, for the loss sum(y · dy). */
#include "classes.h"

typedef struct problem {
    rms_module *module;
    rms_tensor *x, *dy, *y;
    double step, tolerance;
} problem;

static double loss(const problem *p) {
    OK(rms_module_forward(p->module, p->x, p->y, NULL));
    const double *y = values_of(p->y), *dy = values_of(p->dy);
    double total = 0;
    for (int64_t i = 0; i < rms_tensor_count(p->y); i++) total += y[i] * dy[i];
    return total;
}

/* Five points, so that f32 can take a step long enough to clear its rounding noise. */
static double slope(const problem *p, rms_tensor *varied, int64_t i) {
    static const struct { double steps, weight; } stencil[] = {{-2, 1}, {-1, -8}, {1, 8}, {2, -1}};
    void *data = rms_tensor_data(varied);
    const rms_dtype dtype = rms_tensor_dtype(varied);
    const double start = rms_load(data, dtype, i);
    double total = 0;
    for (int k = 0; k < LENGTH(stencil); k++) {
        rms_store(data, dtype, i, start + stencil[k].steps * p->step);
        total += stencil[k].weight * loss(p);
    }
    rms_store(data, dtype, i, start);
    return total / (12 * p->step);
}

static void check_gradient(const problem *p, rms_tensor *varied, const rms_tensor *gradient) {
    const double *claimed = values_of(gradient);
    for (int64_t i = 0; i < rms_tensor_count(varied); i++) {
        const double measured = slope(p, varied, i);
        CHECK_THAT(fabs(claimed[i] - measured) <= p->tolerance * (1 + fabs(measured)),
                   "%s, %s: element %d is %.12g, but differences give %.12g",
                   rms_device_name(rms_tensor_device(varied)),
                   rms_dtype_name(rms_tensor_dtype(varied)), (int)i, claimed[i], measured);
    }
}

static void check_module(rms_module *(*make)(rms_device *device, rms_dtype dtype)) {
    for (int i = 0; i < 4; i++) {
        rms_device *device = device_named(i / 2 ? "reference" : "cpu");
        const rms_dtype dtype = i % 2 ? RMS_F32 : RMS_F64;
        const rms_shape shape = RMS_SHAPE(3, 2, 10);
        const problem p = {make(device, dtype),
                           randn(device, dtype, shape, 11),
                           randn(device, dtype, shape, 12),
                           empty(device, dtype, shape),
                           dtype == RMS_F32 ? 0x1p-6 : 0x1p-12,
                           dtype == RMS_F32 ? 3e-4 : 1e-9};
        rms_tensor *dx = empty_like(p.x), *parameters[2];
        OK(rms_module_backward(p.module, p.x, p.dy, dx, NULL));
        check_gradient(&p, p.x, dx);
        const size_t count = rms_module_mutable_parameters(p.module, parameters, 2);
        for (size_t k = 0; k < count; k++)
            check_gradient(&p, parameters[k], rms_tensor_grad(parameters[k]));
        release_all();
    }
}

static rms_module *one_norm(rms_device *device, rms_dtype dtype) {
    return random_norm(device, dtype, 10, 1);
}

static rms_module *offset_norm(rms_device *device, rms_dtype dtype) {
    rms_module *norm = new_norm(device, RMS_SHAPE(2, 10));
    OK(rms_norm_set_weight(norm, randn(device, dtype, RMS_SHAPE(20), 2)));
    OK(rms_norm_set_convention(norm, &(rms_convention){.eps = 0.25, .weight_offset = 1}));
    return norm;
}

static rms_module *plain_norm(rms_device *device, rms_dtype dtype) {
    (void)dtype;
    rms_module *norm;
    OK(rms_norm_without_affine(device, RMS_SHAPE(10), 1e-6, &norm));
    return keep_module(norm);
}

static rms_module *norm_with_epilogue(rms_device *device, rms_dtype dtype) {
    rms_module *norm = one_norm(device, dtype);
    OK(rms_norm_add_bias(norm));
    OK(rms_norm_set_bias(norm, randn(device, dtype, RMS_SHAPE(10), 3)));
    const rms_convention convention = {
        .eps = 0.25, .statistic = RMS_STATISTIC_L2, .factor = 3, .activation = RMS_ACTIVATION_SILU};
    OK(rms_norm_set_convention(norm, &convention));
    return norm;
}

/* Some rows of x are shorter than this eps, and none is near it. */
static rms_module *clamped_norm_over_channels(rms_device *device, rms_dtype dtype) {
    rms_module *norm = random_norm(device, dtype, 3, 1);
    OK(rms_norm_set_channel_axis(norm, -3));
    OK(rms_norm_set_convention(norm,
                               &(rms_convention){.eps = 1, .statistic = RMS_STATISTIC_L2_CLAMPED}));
    return norm;
}

static rms_module *two_norms(rms_device *device, rms_dtype dtype) {
    return new_chain(one_norm(device, dtype), offset_norm(device, dtype));
}

static rms_module *one_norm_twice(rms_device *device, rms_dtype dtype) {
    rms_module *norm = one_norm(device, dtype);
    return new_chain(norm, norm);
}

TEST(a_norm) { check_module(one_norm); }
TEST(two_dimensions_with_an_offset_and_a_large_eps) { check_module(offset_norm); }
TEST(l2_with_a_factor_a_bias_and_silu) { check_module(norm_with_epilogue); }
TEST(l2_clamped_over_a_channel_axis) { check_module(clamped_norm_over_channels); }
TEST(without_affine) { check_module(plain_norm); }
TEST(a_users_module_of_two_norms) { check_module(two_norms); }
TEST(a_users_module_that_applies_one_norm_twice) { check_module(one_norm_twice); }
