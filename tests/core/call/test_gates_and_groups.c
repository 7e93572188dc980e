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
    rms_forward_args forward_args = rms_forward_defaults(x, NULL, empty_like(x));
    rms_backward_args backward_args =
        rms_backward_defaults(x, weight, dy, empty_like(x), empty_like(weight));
    forward_args.groups = backward_args.groups = 3;
    OK(rms_forward(&forward_args));
    OK(rms_backward(&backward_args));
    for (int64_t first = 0; first < 72; first += 24) {
        const rms_tensor *part = columns(x, first, 24), *its_weight = columns(weight, first, 24);
        rms_tensor *out = empty_like(part), *dweight = empty_like(its_weight);
        OK(forward(part, NULL, out));
        CHECK(same_values(out, columns(forward_args.y, first, 24)));
        OK(backward(part, its_weight, columns(dy, first, 24), out, dweight));
        CHECK(same_values(out, columns(backward_args.dx, first, 24)));
        CHECK(same_values(dweight, columns(backward_args.dweight, first, 24)));
    }
    release_all();
}

TEST(groups_have_the_bits_of_separate_calls) {
    for (int i = 0; i < 2 * LENGTH(backends); i++)
        compare_with_separate_calls(backends[i / 2], 21, i % 2);
}

TEST(groups_that_are_packed_in_pieces_have_those_bits_too) {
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

    rms_backward_args backward_args = rms_backward_defaults(x, NULL, x, NULL, NULL);
    backward_args.dgate = usual.y;
    REFUSED(rms_backward(&backward_args), "dgate is given, but gate is NULL");

    rms_args general = rms_args_defaults();
    general.tensors[RMS_X] = x;
    general.options[RMS_GROUPS] = 1.5;
    REFUSED(rms_resolve(&general), "groups is 1.5");
    general.options[RMS_GROUPS] = 1e300;
    REFUSED(rms_resolve(&general), "groups is 1e+300");
    general.options[RMS_GROUPS] = 0;
    general.options[RMS_GATE_ORDER] = 0.5;
    REFUSED(rms_resolve(&general), "gate_order 0.5 is unknown: it must be 0 (after) or 1 (before)");
    CHECK(choice_named(RMS_GATE_ORDER, "Before") == RMS_GATE_BEFORE);
    CHECK(choice_named(RMS_GATE_ORDER, "silu") == -1 && choice_named(RMS_GATE_ORDER, NULL) == -1);
}

TEST(a_backend_without_the_feature_gets_no_gate) {
    const rms_tensor *x = randn(device_named(EXAMPLE_PLUGIN), RMS_F32, RMS_SHAPE(2, 12), 1);
    rms_forward_args args = rms_forward_defaults(x, NULL, empty_like(x));
    args.groups = 4;
    OK(rms_forward(&args));
    args.gate = x;
    FAILS(rms_forward(&args), RMS_ERROR_UNSUPPORTED, "does not support gate");
}
