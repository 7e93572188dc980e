/* What the core does for gates and groups. Conformance judges their values. */
#include <rmsnorm/args.h>

#include "fixtures.h"

static rms_tensor *columns(const rms_tensor *of, int64_t first, int64_t count) {
    rms_shape shape = rms_tensor_shape(of);
    const int64_t *strides = rms_tensor_strides(of);
    shape.dims[shape.rank - 1] = count;
    return view_of(of, shape, strides, first * strides[shape.rank - 1]);
}

static void compare_with_separate_calls(const char *backend, int64_t rows, bool transposed) {
    rms_device *device = device_named(backend);
    const rms_shape shape = RMS_SHAPE(rows, 72);
    const rms_tensor *values = randn(device, RMS_F32, shape, 1);
    const rms_tensor *x = transposed ? view_of(values, shape, STRIDES(1, rows), 0) : values;
    const rms_tensor *dy = randn(device, RMS_F32, shape, 2);
    const rms_tensor *weight = randn(device, RMS_F32, RMS_SHAPE(72), 3);
    rms_forward_args there = rms_forward_defaults(x, NULL, empty_like(x));
    rms_backward_args back =
        rms_backward_defaults(x, weight, dy, empty_like(x), empty_like(weight));
    there.groups = back.groups = 3;
    OK(rms_forward(&there));
    OK(rms_backward(&back));
    for (int64_t first = 0; first < 72; first += 24) {
        const rms_tensor *part = columns(x, first, 24), *its_weight = columns(weight, first, 24);
        rms_tensor *out = empty_like(part), *dweight = empty_like(its_weight);
        OK(forward(part, NULL, out));
        CHECK(same_values(out, columns(there.y, first, 24)));
        OK(backward(part, its_weight, columns(dy, first, 24), out, dweight));
        CHECK(same_values(out, columns(back.dx, first, 24)));
        CHECK(same_values(dweight, columns(back.dweight, first, 24)));
    }
    release_all();
}

TEST(groups_have_the_bits_of_separate_calls) {
    for (int i = 0; i < 2 * LENGTH(backends); i++)
        compare_with_separate_calls(backends[i / 2], 21, i % 2);
}

TEST(so_do_groups_that_are_packed_in_pieces) {
    compare_with_separate_calls("cpu", 15001, true);
    compare_with_separate_calls("reference", 15001, true);
}

TEST(bad_groups_and_gates_are_refused) {
    rms_device *cpu = device_named("cpu");
    const rms_tensor *x = randn(cpu, RMS_F32, RMS_SHAPE(2, 12), 1);
    const rms_forward_args usual = rms_forward_defaults(x, NULL, empty_like(x));
    rms_forward_args args = usual;
    args.groups = 5;
    REFUSED(rms_forward(&args), "a width of 12 cannot be cut into 5 equal groups");
    args.groups = INT64_MAX;
    REFUSED(rms_forward(&args), "a width of 12 cannot");
    args.groups = -2;
    REFUSED(rms_forward(&args), "groups is -2");
    args.groups = 1;
    OK(rms_forward(&args));
    args.gate_order = RMS_GATE_BEFORE;
    REFUSED(rms_forward(&args), "gate_order is set, but there is no gate");
    args.gate = columns(x, 0, 6);
    REFUSED(rms_forward(&args), "gate has shape [2, 6], but x has [2, 12]");
    args.gate = x;
    args.gate_activation = (rms_activation)2;
    REFUSED(rms_forward(&args), "gate_activation 2 is unknown");

    rms_backward_args back = rms_backward_defaults(x, NULL, x, NULL, NULL);
    back.dgate = usual.y;
    REFUSED(rms_backward(&back), "dgate is given, but gate is NULL");

    rms_args general = rms_args_defaults();
    general.tensors[RMS_X] = x;
    general.options[RMS_GROUPS] = 1.5;
    REFUSED(rms_resolve(&general), "groups is 1.5");
    CHECK(choice_named(RMS_GATE_ORDER, "Before") == RMS_GATE_BEFORE);
    CHECK(choice_named(RMS_GATE_ORDER, "silu") == -1 && choice_named(RMS_GATE_ORDER, NULL) == -1);
    CHECK(choice_named(-1, "after") == -1 && choice_named(RMS_OPTIONS, "after") == -1);
}

TEST(a_backend_without_the_feature_gets_no_gate) {
    const rms_tensor *x = randn(device_named(EXAMPLE_PLUGIN), RMS_F32, RMS_SHAPE(2, 12), 1);
    rms_forward_args args = rms_forward_defaults(x, NULL, empty_like(x));
    args.groups = 4;
    OK(rms_forward(&args));
    args.gate = x;
    FAILS(rms_forward(&args), RMS_ERROR_UNSUPPORTED, "does not support gate");
}

TEST(a_module_gates_as_its_convention_says) {
    rms_device *cpu = device_named("cpu");
    const rms_shape shape = RMS_SHAPE(5, 12);
    const rms_tensor *x = randn(cpu, RMS_BF16, shape, 1), *dy = randn(cpu, RMS_BF16, shape, 2);
    rms_tensor *gate = randn(cpu, RMS_BF16, shape, 3), *y = empty_like(x), *dgate = empty_like(x);
    rms_module *norm = new_norm(cpu, RMS_SHAPE(12));
    rms_convention convention = *rms_convention_named("mamba2");
    convention.groups = 5;
    REFUSED(rms_norm_set_convention(norm, &convention), "width of 12 cannot be cut into 5");
    REFUSED(rms_norm_set_convention(norm, &(rms_convention){.gate_order = 2}), "gate_order 2");
    REFUSED(rms_norm_set_convention(norm, &(rms_convention){.gate_activation = 2}), "activation 2");
    convention.groups = 3;
    convention.gate_activation = RMS_SIGMOID;
    OK(rms_norm_set_convention(norm, &convention));
    char text[200];
    rms_module_describe(norm, text, sizeof text);
    CHECK(strstr(text, "groups=3, gate_order=before, gate_activation=sigmoid)"));

    const rms_tensor *weight = rms_norm_weight(norm);
    rms_forward_args there = rms_forward_defaults(x, weight, empty_like(x));
    there.early_rounding = RMS_BF16;
    there.groups = 3;
    OK(rms_forward(&there));
    OK(rms_module_forward(norm, x, y, NULL));
    CHECK(same_values(y, there.y));
    OK(rms_norm_forward_gated(norm, x, NULL, y, NULL));
    CHECK(same_values(y, there.y));

    rms_backward_args back =
        rms_backward_defaults(x, weight, dy, empty_like(x), empty_like(weight));
    there.gate = back.gate = gate;
    there.gate_order = back.gate_order = RMS_GATE_BEFORE;
    there.gate_activation = back.gate_activation = RMS_SIGMOID;
    back.dgate = empty_like(x);
    back.groups = 3;
    OK(rms_forward(&there));
    OK(rms_backward(&back));
    OK(rms_norm_forward_gated(norm, x, gate, y, NULL));
    CHECK(same_values(y, there.y));
    OK(rms_norm_backward_gated(norm, x, gate, dy, NULL, dgate, NULL));
    CHECK(same_values(dgate, back.dgate) && same_values(rms_tensor_grad(weight), back.dweight));

    REFUSED(rms_norm_forward_gated(norm, x, gate, gate, NULL), "y overlaps the gate");
    REFUSED(rms_norm_forward_gated(norm, gate, x, gate, NULL), "y overlaps x");
    REFUSED(rms_norm_forward_gated(NULL, x, gate, y, NULL), "not an RMSNorm");
    REFUSED(rms_norm_forward_gated(norm, NULL, gate, y, NULL), "x is NULL");
    REFUSED(rms_norm_forward_gated(norm, x, gate, NULL, NULL), "y is NULL");
    REFUSED(rms_norm_backward_gated(NULL, x, gate, dy, y, NULL, NULL), "not an RMSNorm");
    REFUSED(rms_norm_backward_gated(norm, NULL, gate, dy, y, NULL, NULL), "x is NULL");
    REFUSED(rms_norm_backward_gated(norm, x, gate, NULL, y, NULL, NULL), "dy is NULL");
}
