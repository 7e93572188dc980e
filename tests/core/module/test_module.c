/* Trees of modules: their parameters, their children and their modes. */
#include "classes.h"

TEST(parameters_are_named_through_children_and_counted_once) {
    rms_device *cpu = device_named("cpu");
    rms_module *shared = new_norm(cpu, RMS_SHAPE(4)), *last = new_norm(cpu, RMS_SHAPE(2, 3));
    rms_module *tree = new_chain(new_chain(shared, shared), last);
    rms_tensor *bias = empty(cpu, RMS_F32, RMS_SHAPE(100));
    OK(rms_module_add_parameter(tree, "bias", bias));
    OK(rms_module_add_parameter(last, "tied", bias));

    const rms_tensor *found[4] = {NULL};
    CHECK(rms_module_parameters(tree, found, 2) == 3 && !found[2]);
    CHECK(found[0] == bias && found[1] == rms_norm_weight(shared));
    rms_tensor *mutable[3];
    CHECK(rms_module_mutable_parameters(tree, mutable, 3) == 3);
    CHECK(mutable[2] == rms_norm_weight(last) && rms_module_num_parameters(tree) == 110);

    rms_dict *named;
    OK(rms_module_named_parameters(tree, "m", &named));
    CHECK(has_names(keep_dict(named), "m.bias m.first.first.weight m.first.second.weight "
                                      "m.second.weight m.second.tied"));
    CHECK(rms_dict_find(named, "m.second.weight") == rms_norm_weight(last));
}

TEST(modes_and_zero_grad_reach_the_children) {
    rms_device *device = device_named("mock");
    rms_module *leaf = random_norm(device, RMS_F32, 4, 1);
    rms_module *tree = new_chain(random_chain(device, 2), new_chain(leaf, leaf));
    rms_module_eval(tree);
    CHECK(!rms_module_training(tree) && !rms_module_training(leaf));
    rms_module_train(tree);
    CHECK(rms_module_training(tree) && rms_module_training(leaf));

    const rms_tensor *x = randn(device, RMS_F32, RMS_SHAPE(4), 3);
    OK(rms_module_backward(tree, x, x, NULL, NULL));
    CHECK(values_of(rms_tensor_grad(rms_norm_weight(leaf)))[0] != 0);
    OK(rms_module_zero_grad(tree, NULL));
    CHECK(filled_with(rms_tensor_grad(rms_norm_weight(leaf)), 0));
}

TEST(bad_members) {
    rms_device *cpu = device_named("cpu"), *device = device_named("mock");
    rms_module *norm = new_norm(cpu, RMS_SHAPE(4)), *chain = new_chain(norm, norm);
    rms_tensor *tensor = empty(cpu, RMS_F32, RMS_SHAPE(4));
    REFUSED(rms_module_add_parameter(chain, "", tensor), "\"\" is empty or has a dot");
    REFUSED(rms_module_add_child(chain, "a.b", norm), "\"a.b\" is empty or has a dot");
    REFUSED(rms_module_add_parameter(chain, "first", tensor), "Chain already has a member named");
    REFUSED(rms_module_add_child(norm, "weight", chain), "named \"weight\"");
    REFUSED(rms_module_add_parameter(chain, "far", empty(device, RMS_F32, RMS_SHAPE(4))),
            "\"far\" is on mock:0, but Chain is on cpu");
    REFUSED(rms_module_add_child(chain, "self", chain), "contain itself");
    REFUSED(rms_module_add_child(norm, "parent", chain), "contain itself");
    CHECK(has_names(state_of(chain, NULL), "first.weight second.weight"));
}

TEST(null_is_named) {
    rms_device *cpu = device_named("cpu");
    rms_module *norm = new_norm(cpu, RMS_SHAPE(4)), *made = NULL;
    rms_tensor *x = empty(cpu, RMS_F32, RMS_SHAPE(4));
    rms_dict *dict = NULL;
    rms_module_class bare = {.size = sizeof bare};
    REFUSED(rms_module_new(NULL, cpu, NULL, &made), "module_class is NULL");
    REFUSED(rms_module_new(&bare, cpu, NULL, &made), "name is NULL");
    bare.name = "Bare";
    REFUSED(rms_module_new(&bare, cpu, NULL, &made), "forward is NULL");
    bare.forward = rms_module_forward;
    REFUSED(rms_module_new(&bare, NULL, NULL, &made), "device is NULL");
    REFUSED(rms_module_new(&bare, cpu, NULL, NULL), "module is NULL");
    REFUSED(rms_module_add_parameter(NULL, "a", x), "module is NULL");
    REFUSED(rms_module_add_parameter(norm, NULL, x), "name is NULL");
    REFUSED(rms_module_add_parameter(norm, "a", NULL), "parameter is NULL");
    REFUSED(rms_module_add_child(norm, "a", NULL), "child is NULL");
    REFUSED(rms_module_forward(NULL, x, x, NULL), "module is NULL");
    REFUSED(rms_module_forward(norm, NULL, x, NULL), "x is NULL");
    REFUSED(rms_module_forward(norm, x, NULL, NULL), "y is NULL");
    REFUSED(rms_module_backward(NULL, x, x, x, NULL), "module is NULL");
    REFUSED(rms_module_backward(norm, NULL, x, x, NULL), "x is NULL");
    REFUSED(rms_module_backward(norm, x, NULL, x, NULL), "dy is NULL");
    REFUSED(rms_module_zero_grad(NULL, NULL), "module is NULL");
    REFUSED(rms_module_refresh_caches(NULL), "module is NULL");
    REFUSED(rms_module_named_parameters(norm, NULL, NULL), "parameters is NULL");
    REFUSED(rms_module_state_dict(NULL, NULL, &dict), "module is NULL");
    REFUSED(rms_module_state_dict(norm, NULL, NULL), "state is NULL");
    REFUSED(rms_module_load_state_dict(NULL, NULL, state_of(norm, NULL), true), "module is NULL");
    REFUSED(rms_module_load_state_dict(norm, NULL, NULL, true), "state is NULL");
    REFUSED(rms_module_to(NULL, cpu), "module is NULL");
    REFUSED(rms_module_to(norm, NULL), "device is NULL");
    CHECK(!made && !dict);
}
