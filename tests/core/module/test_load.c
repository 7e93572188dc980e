/* Loading and moving the parameters of modules. */
#include "classes.h"

static rms_dict *dict_of(const char *name, rms_tensor *tensor) {
    rms_dict *dict;
    OK(rms_dict_new(&dict));
    OK(rms_dict_add(keep_dict(dict), name, tensor));
    return dict;
}

static bool same_state(const rms_dict *a, const rms_dict *b) {
    bool same = rms_dict_count(a) > 0 && rms_dict_count(a) == rms_dict_count(b);
    for (size_t i = 0; same && i < rms_dict_count(a); i++)
        same = same_values(rms_dict_tensor(a, i), rms_dict_tensor(b, i));
    return same;
}

TEST(a_state_is_a_copy_that_loads_on_any_device) {
    rms_module *source = random_chain(device_named("flat"), 1);
    const rms_dict *state = state_of(source, "model.0");
    CHECK(has_names(state, "model.0.first.weight model.0.second.weight"));
    for (int b = 0; b < LENGTH(backends); b++) {
        rms_module *target = random_chain(device_named(backends[b]), 2);
        CHECK(!same_state(state_of(target, NULL), state));
        OK(rms_module_load_state_dict(target, "model.0", state, true));
        CHECK(same_state(state_of(target, NULL), state));
    }
    rms_tensor *parameter;
    rms_module_mutable_parameters(source, &parameter, 1);
    OK(rms_tensor_write(parameter, VALUES(1, 2, 3, 4), RMS_F64, 4, NULL));
    CHECK(!same_state(state_of(source, NULL), state));
}

TEST(a_load_keeps_the_handle_the_dtype_and_the_gradient) {
    rms_device *cpu = device_named("cpu");
    rms_module *norm = new_norm(cpu, RMS_SHAPE(1, 2));
    const rms_tensor *weight = rms_norm_weight(norm);
    OK(rms_tensor_write(rms_tensor_grad(weight), VALUES(8, 9), RMS_F64, 2, NULL));
    rms_tensor *flat = tensor_of(cpu, RMS_F64, RMS_SHAPE(2), VALUES(0.1, 3));
    OK(rms_module_load_state_dict(norm, "", dict_of("weight", flat), true));
    CHECK(holds(weight, VALUES(0.1F, 3)) && rms_tensor_shape(weight).rank == 2);
    CHECK(holds(rms_tensor_grad(weight), VALUES(8, 9)));
}

TEST(a_load_writes_device_memory_in_place_and_leaves_host_memory_alone) {
    for (int b = 0; b < LENGTH(backends); b++) {
        rms_device *device = device_named(backends[b]);
        const bool in_place = rms_device_location(device).memory != RMS_MEMORY_HOST;
        rms_module *norm = new_norm(device, RMS_SHAPE(2));
        const rms_tensor *weight = rms_norm_weight(norm);
        const rms_tensor *older = view_of(weight, RMS_SHAPE(2), NULL, 0);
        rms_tensor *reversed = view_of(tensor_of(device, RMS_F16, RMS_SHAPE(2), VALUES(2, 3)),
                                       RMS_SHAPE(2), STRIDES(-1), 1);
        OK(rms_module_load_state_dict(norm, NULL, dict_of("weight", reversed), true));
        CHECK(holds(weight, VALUES(3, 2)));
        CHECK(in_place ? same_values(older, weight) : filled_with(older, 1));

        OK(rms_norm_set_weight(norm, view_of(weight, RMS_SHAPE(2), STRIDES(-1), 1)));
        CHECK(holds(weight, VALUES(2, 3)));
        CHECK(in_place ? same_values(older, weight) : filled_with(older, 1));

        OK(rms_norm_set_weight(norm, reversed)); /* another dtype needs other memory */
        CHECK(holds(weight, VALUES(3, 2)) && !same_values(older, weight));
    }
}

TEST(a_broadcast_parameter_loads_into_memory_of_its_own) {
    rms_device *device = device_named("flat");
    rms_module *norm = new_norm(device, RMS_SHAPE(2));
    rms_tensor *bias =
        view_of(randn(device, RMS_F32, RMS_SHAPE(1), 1), RMS_SHAPE(2), STRIDES(0), 0);
    OK(rms_module_add_parameter(norm, "bias", bias));
    rms_tensor *values = tensor_of(device, RMS_F32, RMS_SHAPE(2), VALUES(2, 3));
    OK(rms_module_load_state_dict(norm, NULL, dict_of("bias", values), false));
    CHECK(holds(bias, VALUES(2, 3)));
}

/* PyTorch's prefixes end in a dot. */
TEST(a_prefix_means_the_same_with_a_dot_at_its_end) {
    rms_device *cpu = device_named("cpu");
    rms_module *norm = new_norm(cpu, RMS_SHAPE(4));
    rms_dict *state = dict_of("model.norm.weight", randn(cpu, RMS_F32, RMS_SHAPE(4), 1));
    OK(rms_module_load_state_dict(norm, "model.norm.", state, false));
    CHECK(same_state(state_of(norm, NULL), state));
    CHECK(has_names(state_of(norm, "model.norm."), "model.norm.weight"));
    OK(rms_dict_add(state, "model.norm.bias", rms_norm_weight(norm)));
    FAILS(rms_module_load_state_dict(norm, "model.norm.", state, true), RMS_ERROR_NOT_FOUND,
          "unexpected \"model.norm.bias\"");
}

TEST(strict_loads_name_what_is_missing_and_unexpected) {
    rms_device *cpu = device_named("cpu");
    rms_module *chain = random_chain(cpu, 1);
    const rms_dict *before = state_of(chain, NULL);
    rms_tensor *values = randn(cpu, RMS_F32, RMS_SHAPE(4), 5);
    rms_dict *state = dict_of("a.first.weight", values);
    const char *const others[] = {"a.third", "ab.weight", "b.first.weight", "a.fourth"};
    for (int i = 0; i < LENGTH(others); i++) OK(rms_dict_add(state, others[i], values));
    FAILS(rms_module_load_state_dict(chain, "a", state, true), RMS_ERROR_NOT_FOUND,
          "Chain; missing \"a.second.weight\"; unexpected \"a.third\", \"a.fourth\"");
    CHECK(same_state(state_of(chain, NULL), before));

    OK(rms_module_load_state_dict(chain, "a", state, false));
    const rms_dict *after = state_of(chain, NULL);
    CHECK(same_values(rms_dict_tensor(after, 0), values));
    CHECK(same_values(rms_dict_tensor(after, 1), rms_dict_tensor(before, 1)));
}

TEST(one_bad_entry_loads_nothing) {
    rms_device *cpu = device_named("cpu");
    rms_module *chain = random_chain(cpu, 1);
    const rms_dict *before = state_of(chain, NULL);
    rms_dict *state = dict_of("first.weight", randn(cpu, RMS_F32, RMS_SHAPE(4), 5));
    OK(rms_dict_add(state, "second.weight", randn(cpu, RMS_F32, RMS_SHAPE(2, 2), 6)));
    REFUSED(rms_module_load_state_dict(chain, NULL, state, false),
            "second.weight has shape [2, 2], but the parameter has [4]");
    CHECK(same_state(state_of(chain, NULL), before));
}

TEST(a_module_moves_with_its_gradients_and_caches) {
    static const char *const route[] = {"mock", "mock", "mock:1", "flat", "reference"};
    rms_device *start = device_named("reference");
    rms_module *norm = random_norm(start, RMS_BF16, 4, 1);
    rms_module *tree =
        new_chain(new_chain(norm, norm), new_cached(randn(start, RMS_F16, RMS_SHAPE(4), 2)));
    const rms_tensor *weight = rms_norm_weight(norm), *x = randn(start, RMS_F32, RMS_SHAPE(4), 3);
    rms_tensor *expected = empty_like(x);
    OK(rms_module_forward(tree, x, expected, NULL));
    OK(rms_module_backward(norm, x, expected, NULL, NULL));
    const rms_tensor *grad = packed_copy(rms_tensor_grad(weight));
    for (int i = 0; i < LENGTH(route); i++) {
        rms_device *device = device_named(route[i]);
        OK(rms_module_to(tree, device));
        CHECK(rms_module_device(tree) == device && rms_module_device(norm) == device);
        CHECK(rms_tensor_device(rms_tensor_grad(weight)) == device);
        CHECK(rms_tensor_dtype(weight) == RMS_BF16 && same_values(rms_tensor_grad(weight), grad));
        rms_tensor *y = empty(device, RMS_F32, RMS_SHAPE(4));
        OK(rms_module_forward(tree, randn(device, RMS_F32, RMS_SHAPE(4), 3), y, NULL));
        CHECK(same_values(y, expected));
    }
}

TEST(a_move_that_one_parameter_cannot_make_moves_none) {
    mock.features = RMS_FEATURE_F32;
    rms_device *cpu = device_named("cpu");
    rms_module *chain = random_chain(cpu, 1);
    FAILS(rms_module_to(chain, device_named("mock")), RMS_ERROR_UNSUPPORTED, "f16");
    CHECK(rms_module_device(chain) == cpu && mock.live_buffers == 0);
}

TEST(caches_follow_loads_and_refresh_caches) {
    rms_device *cpu = device_named("cpu");
    rms_tensor *gain = tensor_of(cpu, RMS_F32, RMS_SHAPE(1), VALUES(2));
    rms_module *tree = new_chain(new_norm(cpu, RMS_SHAPE(1)), new_cached(gain));
    rms_tensor *x = tensor_of(cpu, RMS_F16, RMS_SHAPE(1), VALUES(300)), *y = empty_like(x);
    OK(rms_tensor_write(gain, VALUES(3), RMS_F64, 1, NULL));
    OK(rms_module_forward(tree, x, y, NULL));
    CHECK(filled_with(y, 2));
    OK(rms_module_refresh_caches(tree));
    OK(rms_module_forward(tree, x, y, NULL));
    CHECK(filled_with(y, 3));
    OK(rms_module_load_state_dict(tree, NULL, dict_of("second.gain", x), false));
    OK(rms_module_forward(tree, x, y, NULL));
    CHECK(filled_with(y, 300));
    FAILS(rms_module_backward(tree, x, x, NULL, NULL), RMS_ERROR_UNSUPPORTED,
          "Cached has no backward");
}
