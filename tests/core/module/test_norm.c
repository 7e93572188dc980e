/* The RMSNorm module. */
#include "affine_calls.h"
#include "classes.h"

static bool describes_as(const rms_module *module, const char *expected) {
    char text[256];
    return rms_module_describe(module, text, sizeof text) == (int)strlen(expected) &&
           strcmp(text, expected) == 0;
}

static rms_tensor *applied(const rms_module *module, const rms_tensor *x) {
    rms_tensor *y = empty_like(x);
    OK(rms_module_forward(module, x, y, NULL));
    return y;
}

TEST(a_new_norm_has_ones_that_require_grad) {
    for (int b = 0; b < LENGTH(backends); b++) {
        rms_device *device = device_named(backends[b]);
        const rms_module *norm = new_norm(device, RMS_SHAPE(256));
        const rms_tensor *weight = rms_norm_weight(norm);
        CHECK(rms_module_device(norm) == device && rms_tensor_device(weight) == device);
        CHECK(rms_norm_eps(norm) == 1e-6 && rms_module_training(norm));
        CHECK(rms_tensor_dtype(weight) == RMS_F32 && filled_with(weight, 1));
        CHECK(rms_tensor_requires_grad(weight) && filled_with(rms_tensor_grad(weight), 0));
        CHECK(rms_module_num_parameters(norm) == 256);
        CHECK(describes_as(norm, "RMSNorm(256, eps=1e-06)"));
        char cut[8];
        CHECK(rms_module_describe(norm, cut, sizeof cut) == 23 && strcmp(cut, "RMSNorm") == 0);
        CHECK(rms_module_describe(norm, NULL, 0) == 23);
    }
}

TEST(several_dimensions_are_one_row) {
    rms_device *cpu = device_named("cpu");
    rms_module *norm;
    OK(rms_norm_with_eps(cpu, RMS_SHAPE(2, 2), 12, &norm));
    CHECK(describes_as(keep_module(norm), "RMSNorm([2, 2], eps=12)"));
    CHECK(strcmp(rms_shape_format(rms_norm_normalized_shape(norm)).text, "[2, 2]") == 0);
    const rms_tensor *x = tensor_of(cpu, RMS_F32, RMS_SHAPE(1, 2, 2), VALUES(0, 0, 0, 4));
    CHECK(holds(applied(norm, x), VALUES(0, 0, 0, 1)));
    OK(rms_norm_set_weight(norm, tensor_of(cpu, RMS_F32, RMS_SHAPE(4), VALUES(1, 2, 3, 5))));
    CHECK(rms_tensor_shape(rms_norm_weight(norm)).rank == 2);
    CHECK(holds(applied(norm, x), VALUES(0, 0, 0, 5)));
}

TEST(without_affine_has_no_parameter) {
    for (int b = 0; b < LENGTH(backends); b++) {
        rms_device *device = device_named(backends[b]);
        rms_module *plain, *ones = new_norm(device, RMS_SHAPE(3, 5));
        OK(rms_norm_without_affine(device, RMS_SHAPE(3, 5), 1e-6, &plain));
        CHECK(describes_as(keep_module(plain), "RMSNorm([3, 5], eps=1e-06, affine=false)"));
        CHECK(!rms_norm_weight(plain) && rms_module_parameters(plain, NULL, 0) == 0);
        CHECK(rms_dict_count(state_of(plain, NULL)) == 0);
        const rms_tensor *x = randn(device, RMS_BF16, RMS_SHAPE(2, 3, 5), 1);
        const rms_tensor *dy = randn(device, RMS_BF16, RMS_SHAPE(2, 3, 5), 2);
        CHECK(same_values(applied(plain, x), applied(ones, x)));
        rms_tensor *dx = empty_like(x), *expected = empty_like(x);
        OK(rms_module_backward(plain, x, dy, NULL, NULL));
        OK(rms_module_backward(plain, x, dy, dx, NULL));
        OK(rms_module_backward(ones, x, dy, expected, NULL));
        CHECK(same_values(dx, expected));
        REFUSED(rms_norm_set_weight(plain, rms_norm_weight(ones)), "not an RMSNorm with a weight");
        OK(rms_norm_set_convention(plain, &(rms_convention){.weight_offset = 1}));
        REFUSED(rms_module_forward(plain, x, dx, NULL), "there is no weight");
    }
}

TEST(a_placeholder_takes_no_memory_for_its_shape) {
    rms_device *device = device_named("mock");
    const long before = heap_bytes;
    rms_module *norm;
    OK(rms_norm_placeholder(device, RMS_SHAPE(INT64_C(1) << 40), 1e-5, &norm));
    CHECK(rms_module_num_parameters(keep_module(norm)) == INT64_C(1) << 40);
    CHECK(heap_bytes - before < 1024 && mock.allocations == 0);
    OK(rms_module_to(norm, device_named("cpu")));
    OK(rms_module_zero_grad(norm, NULL));
    CHECK(rms_tensor_device(rms_norm_weight(norm)) == device_named("cpu"));
    CHECK(!rms_tensor_data(rms_norm_weight(norm)) && !rms_tensor_grad(rms_norm_weight(norm)));
}

TEST(a_placeholder_is_an_error_until_it_is_filled) {
    rms_device *cpu = device_named("cpu");
    const rms_module *source = random_norm(cpu, RMS_BF16, 6, 1);
    const rms_tensor *x = randn(cpu, RMS_F32, RMS_SHAPE(6), 2);
    for (int loads = 0; loads < 2; loads++) {
        rms_module *norm;
        rms_dict *state = NULL;
        OK(rms_norm_placeholder(cpu, RMS_SHAPE(6), 1e-6, &norm));
        const rms_tensor *weight = rms_norm_weight(keep_module(norm));
        const char *const words = "is a placeholder with no values: fill it with";
        REFUSED(rms_module_forward(norm, x, empty_like(x), NULL), words);
        REFUSED(rms_module_forward(source, weight, empty_like(x), NULL), words);
        REFUSED(rms_module_backward(norm, x, x, NULL, NULL), words);
        REFUSED(rms_module_state_dict(norm, "a", &state), "a.weight is a placeholder");
        REFUSED(rms_norm_set_weight(norm, weight), words);
        CHECK(!state);
        OK(loads ? rms_module_load_state_dict(norm, NULL, state_of(source, NULL), true)
                 : rms_norm_set_weight(norm, rms_norm_weight(source)));
        CHECK(rms_tensor_dtype(weight) == RMS_BF16 && filled_with(rms_tensor_grad(weight), 0));
        CHECK(same_values(applied(norm, x), applied(source, x)));
    }
}

TEST(a_changed_weight_takes_effect_at_the_next_forward) {
    rms_device *device = device_named("mock"), *cpu = device_named("cpu");
    rms_module *norm = new_norm(device, RMS_SHAPE(2));
    rms_tensor *weight = rms_norm_weight(norm);
    const rms_tensor *x = tensor_of(device, RMS_F16, RMS_SHAPE(2), VALUES(300, 300));
    OK(rms_tensor_write(weight, VALUES(2, 3), RMS_F64, 2, NULL));
    CHECK(holds(applied(norm, x), VALUES(2, 3)));

    OK(rms_tensor_write(rms_tensor_grad(weight), VALUES(8, 9), RMS_F64, 2, NULL));
    rms_tensor *wide = tensor_of(cpu, RMS_F64, RMS_SHAPE(2), VALUES(4, 5));
    OK(rms_norm_set_weight(norm, wide));
    OK(rms_tensor_write(wide, VALUES(0, 0), RMS_F64, 2, NULL));
    OK(rms_norm_set_weight(norm, weight));
    CHECK(rms_norm_weight(norm) == weight && holds(applied(norm, x), VALUES(4, 5)));
    CHECK(rms_tensor_dtype(rms_tensor_grad(weight)) == RMS_F64);
    CHECK(holds(rms_tensor_grad(weight), VALUES(8, 9)));

    REFUSED(rms_norm_set_weight(norm, empty(cpu, RMS_F32, RMS_SHAPE(3))),
            "weight has shape [3], but the parameter has [2]");
    REFUSED(rms_norm_set_weight(norm, empty(cpu, RMS_F32, RMS_SHAPE(2, 2))), "shape [2, 2]");
    REFUSED(rms_norm_set_weight(norm, NULL), "weight is NULL");
    CHECK(holds(weight, VALUES(4, 5)));
}

TEST(backward_adds_into_the_gradient_until_zero_grad) {
    for (int b = 0; b < LENGTH(backends); b++) {
        rms_device *device = device_named(backends[b]);
        rms_module *norm;
        OK(rms_norm_with_eps(device, RMS_SHAPE(2), 0, &norm));
        rms_tensor *weight = rms_norm_weight(keep_module(norm));
        const rms_tensor *x = tensor_of(device, RMS_F32, RMS_SHAPE(2), VALUES(2, -2));
        const rms_tensor *dy = tensor_of(device, RMS_F32, RMS_SHAPE(2), VALUES(3, 5));
        rms_tensor *dx = empty_like(x);
        OK(rms_module_backward(norm, x, dy, NULL, NULL));
        OK(rms_module_backward(norm, x, dy, dx, NULL));
        CHECK(holds(dx, VALUES(2, 2)) && holds(rms_tensor_grad(weight), VALUES(6, -10)));
        OK(rms_module_zero_grad(norm, NULL));
        CHECK(filled_with(rms_tensor_grad(weight), 0));

        OK(rms_tensor_set_requires_grad(weight, false));
        OK(rms_norm_set_weight(norm, x));
        OK(rms_module_backward(norm, x, dy, dx, NULL));
        CHECK(holds(dx, VALUES(-1, -1)) && !rms_tensor_grad(weight));
    }
}

TEST(only_eval_mode_lets_y_lie_over_x) {
    rms_device *device = device_named("mock");
    rms_module *norm = new_norm(device, RMS_SHAPE(2));
    rms_tensor *x = tensor_of(device, RMS_F16, RMS_SHAPE(2), VALUES(300, 300));
    REFUSED(rms_module_forward(norm, x, x, NULL), "y overlaps x, which backward needs");
    CHECK(filled_with(x, 300));
    rms_module_eval(norm);
    OK(rms_module_forward(norm, x, x, NULL));
    CHECK(filled_with(x, 1));
}

TEST(a_convention_sets_rounding_and_offset) {
    rms_device *cpu = device_named("cpu");
    rms_module *norm = new_norm(cpu, RMS_SHAPE(2));
    const rms_tensor *x = tensor_of(cpu, RMS_BF16, RMS_SHAPE(2), VALUES(1, 2));
    OK(rms_norm_set_weight(norm, tensor_of(cpu, RMS_F32, RMS_SHAPE(2), VALUES(0.015625, -1))));
    OK(rms_norm_set_convention(
        norm, &(rms_convention){.eps = 1e-5, .weight_offset = 1, .rounding = RMS_ROUND_TO_INPUT}));
    CHECK(holds(applied(norm, x), VALUES(0.64453125, 0)));
    CHECK(describes_as(norm, "RMSNorm(2, eps=1e-05, weight_offset=1, early_rounding=x)"));
    OK(rms_norm_set_convention(
        norm, &(rms_convention){.eps = 1e-5, .weight_offset = 1, .rounding = RMS_ROUND_TO_WEIGHT}));
    CHECK(holds(applied(norm, x), VALUES(0.640625, 0)));

    REFUSED(rms_norm_set_convention(norm, &(rms_convention){.eps = -1}), "eps is -1");
    REFUSED(rms_norm_set_convention(norm, &(rms_convention){.rounding = 3}), "rounding 3");
    REFUSED(rms_norm_set_convention(norm, &(rms_convention){.output = 3}), "output rule 3");
    REFUSED(rms_norm_set_convention(norm, NULL), "convention is NULL");
    CHECK(rms_norm_convention(norm)->rounding == RMS_ROUND_TO_WEIGHT);
    CHECK(describes_as(norm, "RMSNorm(2, eps=1e-05, weight_offset=1, early_rounding=weight)"));
}

TEST(what_a_convention_means_for_given_dtypes) {
    static const rms_convention gemma = {0};
    static const rms_convention llama = {.rounding = RMS_ROUND_TO_INPUT,
                                         .output = RMS_OUTPUT_WIDER};
    static const rms_convention t5 = {.rounding = RMS_ROUND_TO_WEIGHT, .output = RMS_OUTPUT_WEIGHT};
    static const struct {
        const rms_convention *convention;
        rms_dtype x, weight, rounding, output;
    } cases[] = {
        {&gemma, RMS_BF16, RMS_F32, RMS_DTYPE_NONE, RMS_BF16},
        {&llama, RMS_BF16, RMS_BF16, RMS_BF16, RMS_BF16},
        {&llama, RMS_BF16, RMS_F16, RMS_BF16, RMS_F32},
        {&llama, RMS_F16, RMS_F64, RMS_F16, RMS_F64},
        {&llama, RMS_F64, RMS_F16, RMS_DTYPE_NONE, RMS_F64},
        {&t5, RMS_F32, RMS_F16, RMS_F16, RMS_F16},
        {&t5, RMS_F16, RMS_F32, RMS_DTYPE_NONE, RMS_F32},
        {&t5, RMS_F16, RMS_DTYPE_NONE, RMS_F16, RMS_F16},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        const rms_dtype x = cases[i].x, weight = cases[i].weight;
        CHECK(rms_convention_early_rounding(cases[i].convention, x, weight) == cases[i].rounding);
        CHECK(rms_convention_output_dtype(cases[i].convention, x, weight) == cases[i].output);
    }
}

TEST(bad_input) {
    rms_device *cpu = device_named("cpu");
    rms_module *norm = NULL;
    REFUSED(rms_norm_new(NULL, RMS_SHAPE(4), &norm), "device is NULL");
    REFUSED(rms_norm_new(cpu, RMS_SHAPE(4), NULL), "norm is NULL");
    REFUSED(rms_norm_new(cpu, RMS_SHAPE(4, 0), &norm), "[4, 0] has no dimension, or zero width");
    REFUSED(rms_norm_new(cpu, (rms_shape){0}, &norm), "[] has no dimension");
    REFUSED(rms_norm_placeholder(cpu, RMS_SHAPE(INT64_MAX, 2), 0, &norm), "overflows");
    REFUSED(rms_norm_with_eps(cpu, RMS_SHAPE(4), -1, &norm), "eps is -1");
    REFUSED(rms_norm_without_affine(cpu, RMS_SHAPE(4), NAN, &norm), "eps is nan");
    CHECK(!norm);

    norm = new_norm(cpu, RMS_SHAPE(2, 3));
    rms_tensor *swapped = empty(cpu, RMS_F32, RMS_SHAPE(3, 2));
    rms_tensor *flat = empty(cpu, RMS_F32, RMS_SHAPE(6));
    const rms_tensor *remote = empty(device_named("mock"), RMS_F32, RMS_SHAPE(2, 3));
    REFUSED(rms_module_forward(norm, swapped, flat, NULL),
            "x has shape [3, 2], which does not end in the normalized shape [2, 3]");
    REFUSED(rms_module_backward(norm, flat, flat, NULL, NULL), "x has shape [6]");
    REFUSED(rms_module_forward(norm, remote, flat, NULL),
            "x is on mock:0, but the module is on cpu");
}

TEST(a_module_of_another_class) {
    rms_tensor *gain = randn(device_named("cpu"), RMS_F32, RMS_SHAPE(2), 1);
    rms_module *others[] = {new_cached(gain), NULL};
    for (int i = 0; i < LENGTH(others); i++) {
        CHECK(rms_norm_normalized_shape(others[i]).rank == 0 && isnan(rms_norm_eps(others[i])));
        CHECK(!rms_norm_weight(others[i]) && !rms_norm_convention(others[i]));
        REFUSED(rms_norm_set_weight(others[i], gain), "not an RMSNorm");
        REFUSED(rms_norm_set_convention(others[i], &(rms_convention){0}), "not an RMSNorm");
        CHECK(!rms_norm_bias(others[i]) && rms_norm_channel_axis(others[i]) == 0);
        REFUSED(rms_norm_add_bias(others[i]), "not an RMSNorm");
        REFUSED(rms_norm_set_bias(others[i], gain), "not an RMSNorm");
        REFUSED(rms_norm_set_channel_axis(others[i], 1), "not an RMSNorm");
        REFUSED(rms_norm_run(others[i], NULL), "not an RMSNorm");
    }
    CHECK(describes_as(others[0], "Cached()"));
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
    convention.gate_activation = RMS_GATE_SIGMOID;
    OK(rms_norm_set_convention(norm, &convention));
    char text[200];
    rms_module_describe(norm, text, sizeof text);
    CHECK(strstr(text, "groups=3, gate_order=before, gate_activation=sigmoid)"));

    const rms_tensor *weight = rms_norm_weight(norm);
    rms_forward_args forward_args = rms_forward_defaults(x, weight, empty_like(x));
    forward_args.early_rounding = RMS_BF16;
    forward_args.groups = 3;
    OK(rms_forward(&forward_args));
    OK(rms_module_forward(norm, x, y, NULL));
    CHECK(same_values(y, forward_args.y));
    OK(rms_norm_forward_gated(norm, x, NULL, y, NULL));
    CHECK(same_values(y, forward_args.y));

    rms_backward_args backward_args =
        rms_backward_defaults(x, weight, dy, empty_like(x), empty_like(weight));
    forward_args.gate = backward_args.gate = gate;
    forward_args.gate_order = backward_args.gate_order = RMS_GATE_BEFORE;
    forward_args.gate_activation = backward_args.gate_activation = RMS_GATE_SIGMOID;
    backward_args.dgate = empty_like(x);
    backward_args.groups = 3;
    OK(rms_forward(&forward_args));
    OK(rms_backward(&backward_args));
    OK(rms_norm_forward_gated(norm, x, gate, y, NULL));
    CHECK(same_values(y, forward_args.y));
    OK(rms_norm_backward_gated(norm, x, gate, dy, NULL, dgate, NULL));
    CHECK(same_values(dgate, backward_args.dgate) &&
          same_values(rms_tensor_grad(weight), backward_args.dweight));

    OK(rms_norm_set_convention(norm, &(rms_convention){.gating = RMS_GATE_REQUIRED}));
    REFUSED(rms_module_forward(norm, x, y, NULL), "this norm needs a gate");
    REFUSED(rms_norm_forward_gated(norm, x, gate, gate, NULL), "y overlaps the gate");
    REFUSED(rms_norm_forward_gated(norm, gate, x, gate, NULL), "y overlaps x");
    REFUSED(rms_norm_forward_gated(NULL, x, gate, y, NULL), "not an RMSNorm");
    REFUSED(rms_norm_forward_gated(norm, NULL, gate, y, NULL), "x is NULL");
    REFUSED(rms_norm_forward_gated(norm, x, gate, NULL, NULL), "y is NULL");
    REFUSED(rms_norm_backward_gated(NULL, x, gate, dy, y, NULL, NULL), "not an RMSNorm");
    REFUSED(rms_norm_backward_gated(norm, NULL, gate, dy, y, NULL, NULL), "x is NULL");
    REFUSED(rms_norm_backward_gated(norm, x, gate, NULL, y, NULL, NULL), "dy is NULL");
}

TEST(a_bias_is_a_second_parameter) {
    mock.features |= RMS_FEATURE_BIAS;
    for (int b = 0; b < LENGTH(backends); b++) {
        rms_device *device = device_named(backends[b]);
        rms_module *norm;
        OK(rms_norm_with_eps(device, RMS_SHAPE(2), 0, &norm));
        const rms_tensor *x = tensor_of(device, RMS_F32, RMS_SHAPE(2), VALUES(2, -2));
        const rms_tensor *dy = tensor_of(device, RMS_F32, RMS_SHAPE(2), VALUES(3, 5));
        REFUSED(rms_norm_set_bias(keep_module(norm), dy), "call rms_norm_add_bias first");
        OK(rms_norm_add_bias(norm));
        const rms_tensor *bias = rms_norm_bias(norm);
        REFUSED(rms_norm_add_bias(norm), "already has a member named \"bias\"");
        CHECK(rms_norm_bias(norm) == bias && filled_with(bias, 0));
        CHECK(describes_as(norm, "RMSNorm(2, eps=0, bias=true)"));
        CHECK(has_names(state_of(norm, "a"), "a.weight a.bias"));

        OK(rms_norm_set_bias(norm, tensor_of(device, RMS_BF16, RMS_SHAPE(2), VALUES(10, 20))));
        CHECK(rms_tensor_dtype(bias) == RMS_BF16 && holds(applied(norm, x), VALUES(11, 19)));
        OK(rms_module_backward(norm, x, dy, NULL, NULL));
        OK(rms_tensor_set_requires_grad(rms_norm_weight(norm), false));
        OK(rms_module_backward(norm, x, dy, NULL, NULL));
        CHECK(holds(rms_tensor_grad(bias), VALUES(6, 10)));

        OK(rms_module_to(norm, device_named("reference")));
        CHECK(holds(bias, VALUES(10, 20)) && holds(rms_tensor_grad(bias), VALUES(6, 10)));
        OK(rms_module_zero_grad(norm, NULL));
        CHECK(filled_with(rms_tensor_grad(bias), 0));
    }
}

TEST(the_norm_of_a_video_model_loads_its_parameters_as_they_are_stored) {
    rms_device *cpu = device_named("cpu");
    const rms_shape stored = RMS_SHAPE(4, 1, 1, 1);
    rms_args call = affine_call(cpu, RMS_SHAPE(2, 4, 1, 3, 5), stored, stored);
    const rms_convention wan = {.eps = 1e-12,
                                .statistic = RMS_STATISTIC_L2_CLAMPED,
                                .factor = 2,
                                .activation = RMS_ACTIVATION_SILU};
    call.options[RMS_AXIS] = NAN;
    call.options[RMS_CHANNEL_AXIS] = 1;
    OK(rms_args_follow(&call, &wan));
    run_both(call);

    rms_module *norm = new_norm(cpu, RMS_SHAPE(4));
    OK(rms_norm_add_bias(norm));
    OK(rms_norm_set_channel_axis(norm, 1));
    OK(rms_norm_set_convention(norm, &wan));
    CHECK(rms_norm_channel_axis(norm) == 1);
    CHECK(describes_as(norm, "RMSNorm(4, eps=1e-12, bias=true, channel_axis=1, "
                             "statistic=l2-clamped, factor=2, activation=silu)"));
    rms_dict *state;
    OK(rms_dict_new(&state));
    OK(rms_dict_add(keep_dict(state), "weight", packed_copy(call.tensors[RMS_WEIGHT])));
    FAILS(rms_module_load_state_dict(norm, NULL, state, true), RMS_ERROR_NOT_FOUND,
          "missing \"bias\"");
    OK(rms_dict_add(state, "bias", packed_copy(call.tensors[RMS_BIAS])));
    OK(rms_module_load_state_dict(norm, NULL, state, true));
    CHECK(rms_tensor_shape(rms_norm_weight(norm)).rank == 1);

    const rms_tensor *x = call.tensors[RMS_X];
    rms_tensor *dx = empty_like(x);
    CHECK(same_values(applied(norm, x), call.tensors[RMS_Y]));
    OK(rms_norm_set_channel_axis(norm, -4));
    OK(rms_module_backward(norm, x, call.tensors[RMS_DY], dx, NULL));
    CHECK(same_values(dx, call.tensors[RMS_DX]));
    CHECK(same_values(rms_tensor_grad(rms_norm_weight(norm)), call.tensors[RMS_DWEIGHT]));
    CHECK(same_values(rms_tensor_grad(rms_norm_bias(norm)), call.tensors[RMS_DBIAS]));
    FAILS(rms_norm_forward_gated(norm, x, x, dx, NULL), RMS_ERROR_UNSUPPORTED, "a gate and bias");
}

TEST(bad_channel_axes_and_conventions) {
    rms_device *cpu = device_named("cpu");
    rms_module *norm = new_norm(cpu, RMS_SHAPE(3)), *square = new_norm(cpu, RMS_SHAPE(3, 3));
    REFUSED(rms_norm_set_channel_axis(square, 1), "but the normalized shape is [3, 3]");
    OK(rms_norm_set_channel_axis(square, 0));
    REFUSED(rms_norm_set_channel_axis(norm, RMS_MAX_RANK), "no tensor has an axis 8");
    REFUSED(rms_norm_set_channel_axis(norm, -9), "no tensor has an axis -9");
    const rms_tensor *x = randn(cpu, RMS_F32, RMS_SHAPE(3, 2, 3), 1);
    for (int i = 0; i < 3; i++) {
        OK(rms_norm_set_channel_axis(norm, (int32_t[]){1, 3, -4}[i]));
        REFUSED(rms_module_forward(norm, x, empty_like(x), NULL),
                "x has shape [3, 2, 3], which does not have 3 channels on axis");
    }
    REFUSED(rms_norm_set_convention(norm, &(rms_convention){.statistic = 3}), "statistic 3");
    REFUSED(rms_norm_set_convention(norm, &(rms_convention){.activation = 2}), "activation 2");
    REFUSED(rms_norm_set_convention(norm, &(rms_convention){.factor = NAN}), "factor is nan");
    const rms_convention tiny = {.eps = 1e-200, .statistic = RMS_STATISTIC_L2_CLAMPED};
    REFUSED(rms_norm_set_convention(norm, &tiny), "for l2-clamped");
}

TEST(a_call_brings_the_scale_and_shift_of_a_norm_that_has_no_parameters) {
    rms_device *cpu = device_named("cpu");
    const rms_shape per_sample = RMS_SHAPE(2, 1, 4);
    rms_args direct = affine_call(cpu, RMS_SHAPE(2, 3, 4), per_sample, per_sample);
    rms_args brought = copy_of_call(direct, cpu);
    direct.options[RMS_WEIGHT_OFFSET] = direct.options[RMS_ACCUMULATE] = 1;
    run_both(direct);

    rms_module *norm;
    OK(rms_norm_without_affine(cpu, RMS_SHAPE(4), 1e-6, &norm));
    OK(rms_norm_set_convention(keep_module(norm), rms_convention_named("gemma")));
    brought.options[RMS_AXIS] = NAN;
    brought.options[RMS_FACTOR] = 5; /* it is ignored */
    OK(rms_norm_run(norm, &brought));
    brought.direction = RMS_BACKWARD;
    OK(rms_norm_run(norm, &brought));
    CHECK(same_outputs(&brought, &direct));

    REFUSED(rms_norm_run(new_norm(cpu, RMS_SHAPE(4)), &brought), "has a weight of its own");
    OK(rms_norm_add_bias(norm));
    brought.tensors[RMS_BIAS] = NULL;
    REFUSED(rms_norm_run(norm, &brought), "a call cannot bring bias or dbias");
    brought.tensors[RMS_X] = NULL;
    REFUSED(rms_norm_run(norm, &brought), "x is NULL");
    REFUSED(rms_norm_run(norm, NULL), "args is NULL");
}

TEST(a_call_brings_a_residual_which_is_summed_as_the_convention_says) {
    rms_device *cpu = device_named("cpu");
    rms_module *norm = new_norm(cpu, RMS_SHAPE(4));
    OK(rms_norm_set_convention(norm, &(rms_convention){.exact_sum = true}));
    CHECK(describes_as(norm, "RMSNorm(4, eps=0, exact_sum=true)"));
    rms_tensor *x = tensor_of(cpu, RMS_BF16, RMS_SHAPE(4), VALUES(1, 1, 1, 1));
    CHECK(filled_with(applied(norm, x), 1));

    rms_args args = rms_args_defaults();
    args.tensors[RMS_X] = args.tensors[RMS_Y] = x;
    REFUSED(rms_norm_run(norm, &args), "y overlaps x, which backward needs");
    args.tensors[RMS_RESIDUAL] = args.tensors[RMS_SUM] =
        tensor_of(cpu, RMS_BF16, RMS_SHAPE(4), VALUES(0x1p-8, 0x1p-8, 0x1p-8, 0));
    args.tensors[RMS_GATE] = x;
    REFUSED(rms_norm_run(norm, &args), "y overlaps the gate");
    args.tensors[RMS_GATE] = NULL;
    OK(rms_norm_run(norm, &args));
    CHECK(filled_with(args.tensors[RMS_SUM], 1) && holds(x, VALUES(1, 1, 1, 0.99609375)));
}
