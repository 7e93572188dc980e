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
