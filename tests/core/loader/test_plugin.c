/* Vtables that are incomplete, and backends that misbehave. */
#include "fixtures.h"

static rms_backend changeable;

static const rms_backend *changeable_entry(uint32_t host_abi_version) {
    (void)host_abi_version;
    return &changeable;
}

static void refuse_without(size_t offset, size_t size, const char *words) {
    changeable = *mock_entry(RMS_ABI_VERSION);
    memset((char *)&changeable + offset, 0, size);
    FAILS(rms_backend_register(changeable_entry), RMS_ERROR_UNAVAILABLE, words);
}

TEST(each_required_slot_is_required) {
    static const struct {
        size_t offset;
        const char *words;
    } slots[] = {
        {offsetof(rms_backend, name), "`name`"},
        {offsetof(rms_backend, priority), "`memory`"},
        {offsetof(rms_backend, open), "`open`"},
        {offsetof(rms_backend, free), "`free`"},
        {offsetof(rms_backend, upload), "`upload`"},
        {offsetof(rms_backend, download), "`download`"},
        {offsetof(rms_backend, copy), "`copy`"},
        {offsetof(rms_backend, synchronize), "`synchronize`"},
    };
    for (int i = 0; i < LENGTH(slots); i++)
        refuse_without(slots[i].offset, sizeof(void *), slots[i].words);
    changeable = *mock_entry(RMS_ABI_VERSION);
    changeable.backward_without_affine = changeable.backward;
    changeable.backward = NULL;
    FAILS(rms_backend_register(changeable_entry), RMS_ERROR_UNAVAILABLE, "`backward`");
    refuse_without(0, sizeof changeable.size, "size as 0");
    changeable.size = sizeof changeable - 1;
    FAILS(rms_backend_register(changeable_entry), RMS_ERROR_UNAVAILABLE, "use sizeof");

    const char *const names[] = {"", "auto", "Mock", "a b", memset(new_memory(65), 'a', 64)};
    changeable.size = sizeof changeable;
    for (int i = 0; i < LENGTH(names); i++) {
        changeable.name = names[i];
        FAILS(rms_backend_register(changeable_entry), RMS_ERROR_UNAVAILABLE, "calls itself");
    }
}

static rms_status open_rudely(int32_t index, rms_device_info *info, void **state,
                              rms_error *error) {
    (void)state;
    memset(info, 'x', sizeof *info);
    if (index == 1) memset(error->message, 'x', sizeof error->message);
    return index == 1 ? RMS_ERROR_UNAVAILABLE : RMS_OK;
}

static rms_status fail_silently(void *state, void *stream, rms_error *error) {
    (void)state, (void)stream, (void)error;
    return (rms_status)-1;
}

TEST(a_backends_unterminated_text_and_unknown_status_give_a_clean_error) {
    changeable = *mock_entry(RMS_ABI_VERSION);
    changeable.name = "rude";
    changeable.open = open_rudely;
    changeable.close = NULL;
    changeable.synchronize = fail_silently;
    OK(rms_backend_register(changeable_entry));
    rms_device *device = device_named("rude");
    CHECK(strlen(rms_device_get_info(device)->description) == 127);
    CHECK(rms_device_get_info(device)->size == sizeof(rms_device_info));
    FAILS(rms_device_synchronize(device, NULL), RMS_ERROR_DEVICE, "rude:0: device failure");
    FAILS(rms_device_open("rude:1", &device), RMS_ERROR_UNAVAILABLE, "rude:1: xxx");
    CHECK(strlen(rms_last_error()) == strlen("rude:1: ") + sizeof(rms_error));
}

TEST(a_device_with_no_dtype_is_closed_again) {
    rms_device *device = NULL;
    mock.features = RMS_FEATURE_RESIDUAL;
    FAILS(rms_device_open("mock", &device), RMS_ERROR_UNAVAILABLE, "mock:0 declares no dtype");
    CHECK(!device && mock.opens == 1 && mock.open_devices == 0);
}

static rms_device *forward_only_mock(void) {
    changeable = *mock_entry(RMS_ABI_VERSION);
    changeable.name = "inference";
    changeable.priority = 1;
    changeable.backward = NULL;
    mock.features |= RMS_FEATURE_BACKWARD; /* The slot decides, and not this. */
    OK(rms_backend_register(changeable_entry));
    return device_named("inference");
}

TEST(a_forward_only_backend_refuses_every_backward_and_changes_nothing) {
    rms_device *device = forward_only_mock();
    CHECK(!(rms_device_get_info(device)->features & RMS_FEATURE_BACKWARD));
    const char *const refusal = "inference:0 does not support backward: it is a forward-only";
    rms_tensor *x = tensor_of(device, RMS_F32, RMS_SHAPE(1, 2), VALUES(1e6, 1e6));
    rms_tensor *y = empty_like(x), *no_rows = empty(device, RMS_F32, RMS_SHAPE(0, 2));
    rms_module *norm = new_norm(device, RMS_SHAPE(2));
    OK(rms_module_forward(norm, x, y, NULL));
    CHECK(filled_with(y, 1));

    FAILS(backward(x, NULL, x, y, NULL), RMS_ERROR_UNSUPPORTED, refusal);
    FAILS(backward(no_rows, NULL, no_rows, no_rows, NULL), RMS_ERROR_UNSUPPORTED, refusal);
    FAILS(rms_module_backward(norm, x, x, y, NULL), RMS_ERROR_UNSUPPORTED, refusal);
    CHECK(filled_with(y, 1) && filled_with(rms_tensor_grad(rms_norm_weight(norm)), 0));
}

TEST(auto_takes_a_forward_only_backend_for_memory_that_no_other_can_use) {
    const rms_device *expected = forward_only_mock();
    rms_device *device = NULL;
    OK(rms_device_open_for("auto", rms_device_location(expected), &device));
    CHECK(device == expected);
    rms_device_release(device);
}
