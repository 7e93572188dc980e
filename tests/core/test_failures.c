/* Every allocation and every backend call fails in turn, once and then for good. Each time there is
 * a clear status, nothing leaks, the module is as it was, and the call works when tried again. */
#include "classes.h"

/* Made afresh for each fault, so that first uses and their allocations fail too. */
static struct {
    rms_device *home, *away;
    rms_module *norm, *placeholder, *tree; /* the tree is (cached, norm), then (norm, cached) */
    rms_tensor *x, *y, *strided, *foreign;
    rms_dict *state;
} the;

static rms_module *new_tree(rms_module *norm, uint64_t seed) {
    rms_device *device = rms_module_device(norm);
    rms_module *front = new_chain(new_cached(randn(device, RMS_F16, RMS_SHAPE(6), seed)), norm);
    return new_chain(front,
                     new_chain(norm, new_cached(randn(device, RMS_F32, RMS_SHAPE(6), ~seed))));
}

static void set_scene(const char *home, const char *away) {
    const rms_shape shape = RMS_SHAPE(3, 6);
    the.home = device_named(home);
    the.away = device_named(away);
    the.norm = random_norm(the.home, RMS_F32, 6, 1);
    OK(rms_tensor_copy(rms_tensor_grad(rms_norm_weight(the.norm)), rms_norm_weight(the.norm),
                       NULL));
    OK(rms_norm_placeholder(the.home, RMS_SHAPE(6), 0, &the.placeholder));
    keep_module(the.placeholder);
    the.tree = new_tree(the.norm, 2);
    the.x = randn(the.home, RMS_F32, shape, 3);
    the.y = empty_like(the.x);
    the.strided = view_of(randn(the.home, RMS_F32, shape, 4), shape, STRIDES(1, 3), 0);
    the.foreign = view_of(randn(the.away, RMS_F64, shape, 5), RMS_SHAPE(6), STRIDES(3), 0);
    the.state = state_of(new_tree(random_norm(the.away, RMS_BF16, 6, 6), 7), NULL);
}

/* All that can be seen of the modules. It has no padding, for memcmp. */
typedef struct snapshot {
    const void *devices[3], *memory[3], *grad, *placeholder_memory;
    double values[3][6], grad_values[6];
} snapshot;

static void take_snapshot(snapshot *seen) {
    const rms_tensor *parameters[3], *grad = rms_tensor_grad(rms_norm_weight(the.norm));
    REQUIRE(rms_module_parameters(the.tree, parameters, 3) == 3);
    *seen = (snapshot){.devices = {rms_module_device(the.tree), rms_module_device(the.norm),
                                   rms_tensor_device(parameters[2])},
                       .grad = grad,
                       .placeholder_memory =
                           rms_tensor_buffer(rms_norm_weight(the.placeholder)).handle};
    for (int i = 0; i < 3; i++) {
        seen->memory[i] = rms_tensor_buffer(parameters[i]).handle;
        OK(rms_tensor_read(parameters[i], seen->values[i], RMS_F64, 6, NULL));
    }
    OK(rms_tensor_read(grad, seen->grad_values, RMS_F64, 6, NULL));
}

/* A lasting fault also stops a cache from being rebuilt. It is then refused, never wrong. */
static void check_output_is_as_before(const rms_tensor *before, bool lasting) {
    const rms_status status = rms_module_forward(the.tree, the.x, the.y, NULL);
    if (lasting && status != RMS_OK) {
        REFUSED(status, "caches of Cached are out of date");
        OK(rms_module_refresh_caches(the.tree));
        OK(rms_module_forward(the.tree, the.x, the.y, NULL));
    } else {
        OK(status);
    }
    CHECK(same_values(the.y, before));
}

static rms_status load(void) { return rms_module_load_state_dict(the.tree, NULL, the.state, true); }

/* False once there is no such fault to inject. */
static bool inject(rms_status (*operation)(void), fault_kind kind, int spared, bool lasting) {
    snapshot before, after;
    take_snapshot(&before);
    rms_tensor *output = empty_like(the.x);
    OK(rms_module_forward(the.tree, the.x, output, NULL));
    fault_arm(kind, spared, lasting);
    const rms_status status = operation();
    if (!fault_disarm()) {
        OK(status);
        return false;
    }
    if (kind == FAULT_ALLOCATION) FAILS(status, RMS_ERROR_MEMORY, "out of host memory");
    if (kind == FAULT_BACKEND) FAILS(status, RMS_ERROR_DEVICE, ": injected fault");
    take_snapshot(&after);
    /* A device that fails for good cannot write old values back in place: their copy stands in. */
    if (lasting && kind == FAULT_BACKEND && operation == load)
        memcpy(after.memory, before.memory, sizeof after.memory);
    CHECK_THAT(memcmp((char *)&before, (char *)&after, sizeof after) == 0,
               "fault %d changed the module", spared);
    check_output_is_as_before(output, lasting);
    OK(operation());
    return true;
}

static void fail_in_turn(rms_status (*operation)(void)) {
    static const char *const scenes[][2] = {{"cpu", "mock"}, {"mock", "cpu"}, {"flat", "mock:1"}};
    static int total;
    int injected[3] = {0};
    for (int i = 0; i < 4 * LENGTH(scenes); i++) {
        const fault_kind kind = i % 2 ? FAULT_BACKEND : FAULT_ALLOCATION;
        bool struck = true;
        for (int spared = 0; struck; spared++) {
            set_scene(scenes[i / 4][0], scenes[i / 4][1]);
            struck = inject(operation, kind, spared, i / 2 % 2);
            injected[kind] += struck;
            total += struck;
            release_all();
        }
    }
    CHECK(injected[FAULT_ALLOCATION] > 0 && injected[FAULT_BACKEND] > 0);
    printf("(%d allocations, %d backend calls; %d faults so far) ", injected[FAULT_ALLOCATION],
           injected[FAULT_BACKEND], total);
}

/* A failure leaves the caller's handle NULL. */
static rms_status checked(rms_status status, const void *handle) {
    CHECK((status == RMS_OK) == (handle != NULL));
    return status;
}

static rms_status open_devices(void) {
    static const char *const specifiers[] = {"flat:1", "reference", REFERENCE_PLUGIN};
    rms_device *device = NULL;
    rms_status status = rms_device_open_for("auto", (rms_location){RMS_MEMORY_HOST, 0}, &device);
    for (int i = 0; i < LENGTH(specifiers) && checked(status, device) == RMS_OK; i++) {
        rms_device_release(device);
        device = NULL;
        status = rms_device_open(specifiers[i], &device);
    }
    rms_device_release(device);
    return status;
}

static rms_status make_tensors(void) {
    rms_tensor *made[6] = {NULL};
    float data[18];
    const rms_external external = host_memory(data, RMS_F32, RMS_SHAPE(6));
    const bool on_host = rms_device_location(the.home).memory == RMS_MEMORY_HOST;
    rms_status status = rms_tensor_zeros(the.away, RMS_F16, RMS_SHAPE(6), &made[0]);
    if (!checked(status, made[0])) status = rms_tensor_set_requires_grad(made[0], true);
    if (!status) status = rms_tensor_randn(the.away, RMS_F16, RMS_SHAPE(6), 1, &made[1]);
    if (!checked(status, made[1])) status = rms_tensor_view(the.x, RMS_SHAPE(6), NULL, 0, &made[2]);
    if (!checked(status, made[2]))
        status = rms_tensor_to(the.strided, the.away, RMS_BF16, &made[3]);
    if (!checked(status, made[3])) status = rms_tensor_to(the.strided, NULL, RMS_BF16, &made[4]);
    if (!checked(status, made[4])) status = rms_tensor_read(the.strided, data, RMS_F16, 18, NULL);
    if (!status) status = rms_tensor_write(the.strided, data, RMS_F16, 18, NULL);
    if (!status && on_host) status = rms_tensor_wrap(the.home, &external, &made[5]);
    for (int i = 0; i < LENGTH(made); i++) rms_tensor_release(made[i]);
    return status;
}

static rms_status make_modules(void) {
    rms_module *made[3] = {NULL};
    rms_status status = rms_norm_new(the.away, RMS_SHAPE(6), &made[0]);
    if (!checked(status, made[0]))
        status = rms_norm_placeholder(the.away, RMS_SHAPE(6), 0, &made[1]);
    if (!checked(status, made[1]))
        status = rms_norm_without_affine(the.away, RMS_SHAPE(6), 0, &made[2]);
    if (!checked(status, made[2])) {
        status = rms_norm_add_bias(made[0]);
        checked(status, rms_norm_bias(made[0]));
        CHECK(rms_module_num_parameters(made[0]) == (status == RMS_OK ? 12 : 6));
    }
    if (!status) status = rms_norm_set_bias(made[0], the.foreign);
    if (!status) status = rms_module_add_child(made[2], "child", made[0]);
    if (!status) status = rms_module_to(made[1], the.home);
    if (!status) status = rms_module_zero_grad(made[2], NULL);
    for (int i = 0; i < LENGTH(made); i++) rms_module_release(made[i]);
    return status;
}

static rms_status set_weight(void) { return rms_norm_set_weight(the.norm, the.foreign); }
static rms_status fill_placeholder(void) {
    return rms_norm_set_weight(the.placeholder, the.foreign);
}
static rms_status move(void) { return rms_module_to(the.tree, the.away); }

static rms_status save(void) {
    rms_dict *state = NULL;
    const rms_status status = rms_module_state_dict(the.tree, "model", &state);
    checked(status, state);
    rms_dict_release(state);
    return status;
}

static rms_status run_forward(void) {
    const rms_status status = forward(the.strided, NULL, the.strided);
    return status ? status : rms_module_forward(the.tree, the.strided, the.y, NULL);
}

static rms_status run_backward(void) {
    return rms_module_backward(the.norm, the.strided, the.x, the.y, NULL);
}

/* The host's scratch is replaced when it is outgrown. */
static rms_status outgrow_scratch(void) {
    const rms_shape shape = RMS_SHAPE(3, 600);
    rms_tensor *x = NULL, *y = NULL;
    rms_status status = forward(the.strided, NULL, the.y);
    if (!status) status = rms_tensor_view(the.x, shape, STRIDES(1, 0), 0, &x);
    if (!status) status = rms_tensor_empty(the.home, RMS_F32, shape, &y);
    if (!status) status = forward(x, NULL, y);
    rms_tensor_release(x);
    rms_tensor_release(y);
    return status;
}

TEST(opening_devices) { fail_in_turn(open_devices); }
TEST(making_tensors) { fail_in_turn(make_tensors); }
TEST(making_modules) { fail_in_turn(make_modules); }
TEST(setting_a_weight) { fail_in_turn(set_weight); }
TEST(filling_a_placeholder) { fail_in_turn(fill_placeholder); }
TEST(state_dict) { fail_in_turn(save); }
TEST(load_state_dict) { fail_in_turn(load); }
TEST(moving_to_a_device) { fail_in_turn(move); }
TEST(forward_with_packing) { fail_in_turn(run_forward); }
TEST(backward_with_packing) { fail_in_turn(run_backward); }
TEST(outgrowing_the_scratch) { fail_in_turn(outgrow_scratch); }
