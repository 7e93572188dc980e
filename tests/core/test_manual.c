/* The snippets of docs/reference/api.md do what it says. */
#include "classes.h"

#include "snippets.inc"

TEST(normalizing_a_host_array) {
    float data[] = {3e20F, -3e20F, 0, 0};
    OK(normalize_rows(data, 2, 2));
    CHECK(data[0] == 1 && data[1] == -1 && data[3] == 0);
    REFUSED(normalize_rows(data, 2, 0), "zero width");
}

TEST(normalizing_a_video) {
    rms_device *cpu = device_named("cpu");
    rms_tensor *x =
        tensor_of(cpu, RMS_BF16, RMS_SHAPE(1, 4, 1, 1, 2), VALUES(7, 0, 7, 0, 7, 0, 7, 3));
    const rms_tensor *gamma =
        tensor_of(cpu, RMS_BF16, RMS_SHAPE(4, 1, 1, 1), VALUES(20, 30, 40, 50));
    OK(normalize_video(x, gamma, x));
    CHECK(holds(x, VALUES(20, 0, 30, 0, 40, 0, 50, 100)));
}

TEST(modulating) {
    rms_device *cpu = device_named("cpu");
    rms_tensor *x = tensor_of(cpu, RMS_BF16, RMS_SHAPE(2, 2, 1), VALUES(5, -5, 6, -6));
    OK(modulate(x, tensor_of(cpu, RMS_BF16, RMS_SHAPE(2, 1, 1), VALUES(1, 2)),
                tensor_of(cpu, RMS_BF16, RMS_SHAPE(2, 1, 1), VALUES(10, 20)), x));
    CHECK(holds(x, VALUES(12, 8, 23, 17)));
}

TEST(normalizing_q) {
    rms_device *device = device_named("mock");
    rms_tensor *qkv = tensor_of(device, RMS_F16, RMS_SHAPE(2, 3, 2, 1),
                                VALUES(5, -5, 6, 6, 7, 7, 8, 8, 9, 9, 4, 4));
    OK(normalize_q(qkv, tensor_of(device, RMS_F16, RMS_SHAPE(1), VALUES(2))));
    CHECK(holds(qkv, VALUES(2, -2, 6, 6, 7, 7, 2, 2, 9, 9, 4, 4)));
}

TEST(own_scratch) {
    rms_device *device = device_named("mock");
    const rms_tensor *x = tensor_of(device, RMS_F16, RMS_SHAPE(2), VALUES(300, 300));
    rms_tensor *dweight = empty_like(x);
    const long buffers = mock.live_buffers;
    OK(backward_in_own_scratch(rms_backward_defaults(x, x, x, NULL, dweight)));
    CHECK(filled_with(dweight, 300) && mock.live_buffers == buffers);
}

TEST(a_step_of_descent) {
    rms_device *cpu = device_named("cpu");
    rms_module *norm = new_norm(cpu, RMS_SHAPE(2));
    const rms_tensor *x = tensor_of(cpu, RMS_F32, RMS_SHAPE(2), VALUES(256, -256));
    OK(descend(norm, x, tensor_of(cpu, RMS_F32, RMS_SHAPE(2), VALUES(1, 2)), 0.25F));
    CHECK(holds(rms_norm_weight(norm), VALUES(0.75, 1.5)));
}

TEST(a_class_of_ones_own) {
    rms_device *device = device_named("mock");
    rms_module *gain = NULL, *norm = new_norm(device, RMS_SHAPE(5));
    OK(gain_new(device_named("cpu"), 5, &gain));
    OK(rms_module_to(keep_module(gain), device));
    const rms_tensor *x = randn(device, RMS_F32, RMS_SHAPE(3, 5), 1), *parameter;
    rms_tensor *y = empty_like(x), *expected = empty_like(x);
    OK(rms_module_forward(gain, x, y, NULL));
    OK(rms_module_forward(norm, x, expected, NULL));
    CHECK(same_values(y, expected));
    OK(rms_module_backward(gain, x, y, y, NULL));
    OK(rms_module_backward(norm, x, expected, expected, NULL));
    REQUIRE(rms_module_parameters(gain, &parameter, 1) == 1);
    CHECK(same_values(y, expected));
    CHECK(same_values(rms_tensor_grad(parameter), rms_tensor_grad(rms_norm_weight(norm))));
}
