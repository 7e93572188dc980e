/* Names, messages, the allocator, and the life of a device. */
#include <sys/wait.h>
#include <unistd.h>

#include "fixtures.h"

static bool is(const char *text, const char *expected) { return strcmp(text, expected) == 0; }

TEST(names) {
    CHECK(is(rms_version(), VERSION));
    for (int a = RMS_OK; a <= RMS_ERROR_FORMAT + 1; a++) {
        for (int b = RMS_OK; b < a; b++) CHECK(!is(rms_status_name(a), rms_status_name(b)));
    }
    CHECK(is(rms_status_name(RMS_ERROR_MEMORY), "out of memory"));
    CHECK(is(rms_status_name((rms_status)99), "unknown"));
    CHECK(is(rms_dtype_name(RMS_BF16), "bf16") && is(rms_dtype_name(RMS_DTYPE_NONE), "none"));
    CHECK(is(rms_dtype_name((rms_dtype)7), "unknown") && is(rms_feature_name(3), "unknown"));

    rms_shape longest = {.rank = INT32_MAX};
    for (int axis = 0; axis < RMS_MAX_RANK; axis++) longest.dims[axis] = INT64_MIN;
    const rms_shape_text formatted = rms_shape_format(longest);
    CHECK(strlen(formatted.text) == 176 && formatted.text[175] == ']');
}

TEST(a_message_can_quote_the_last_and_is_cut_when_long) {
    CHECK(rms_set_error(RMS_ERROR_IO, "inner %d", 7) == RMS_ERROR_IO);
    rms_set_error(RMS_ERROR_IO, "outer: %s", rms_last_error());
    CHECK(is(rms_last_error(), "outer: inner 7"));
    rms_set_error(RMS_ERROR_IO, "%9000s", "");
    CHECK(strlen(rms_last_error()) == 2047);
}

TEST(host_memory_is_zeroed_and_its_size_checked) {
    char *memory = rms_allocate(3, 5);
    REQUIRE(memory);
    CHECK(memory[0] == 0 && memory[14] == 0 && heap_live == 1);
    rms_free(memory);
    rms_free(rms_allocate(0, 0));
    CHECK(!rms_allocate(SIZE_MAX / 2, 3) && strstr(rms_last_error(), "out of host memory"));
}

TEST(the_default_allocator_comes_back_and_aligns_tensors) {
    const long before = heap_allocations;
    rms_set_allocator(NULL);
    rms_device *cpu = device_named("cpu");
    CHECK((uintptr_t)rms_tensor_data(empty(cpu, RMS_F16, RMS_SHAPE(3))) % 256 == 0);
    CHECK((uintptr_t)rms_tensor_data(empty(cpu, RMS_F16, RMS_SHAPE(1 << 20))) % (2 << 20) == 0);
    release_all();
    heap_install();
    CHECK(heap_allocations == before);
}

TEST(a_device_is_shared_and_closes_after_its_last_tensor) {
    rms_device *first, *again;
    rms_tensor *tensor;
    OK(rms_device_open("mock", &first));
    OK(rms_device_open(" MOCK:0\n", &again));
    CHECK(first == again && mock.opens == 1 && device_named("mock:1") != first);
    CHECK(mock.allocations == 0);
    OK(rms_tensor_ones(first, RMS_F32, RMS_SHAPE(2), &tensor));
    rms_device_release(first);
    rms_device_release(again);
    CHECK(mock.open_devices == 2 && filled_with(tensor, 1));
    rms_tensor_release(tensor);
    CHECK(mock.open_devices == 1 && mock.live_buffers == 0);
}

TEST(memory_picks_its_backend) {
    rms_device *device = NULL;
    const rms_location host = {RMS_MEMORY_HOST, 5}, second = {RMS_MEMORY_OTHER, 1};
    REFUSED(rms_device_open_for("mock", host, &device), "mock cannot use host memory");
    REFUSED(rms_device_open_for("mock:0", second, &device), "on device 1, but the backend is");
    REFUSED(rms_device_open_for(NULL, (rms_location){0, 0}, &device), "memory of kind 0");
    REFUSED(rms_device_open_for(NULL, (rms_location){1, -1}, &device), "index -1");
    FAILS(rms_device_open_for(NULL, second, &device), RMS_ERROR_UNAVAILABLE, "for this memory");
    CHECK(!device && mock.opens == 0);
    OK(rms_device_open_for("", host, &device));
    CHECK(is(rms_device_name(device), "cpu"));
    rms_device_release(device);
    OK(rms_device_open_for("mock:1", second, &device));
    CHECK(is(rms_device_name(device), "mock:1") && rms_device_location(device).index == 1);
    CHECK(rms_device_get_info(device)->features == mock.features);
    rms_device_release(device);
}

TEST(bad_specifiers) {
    rms_device *device = NULL;
    char *endless = memset(new_memory(5001), 'x', 5000);
    FAILS(rms_device_open("tpu", &device), RMS_ERROR_NOT_FOUND,
          "unknown backend \"tpu\"; the backends are auto, mock, flat, cpu");
    FAILS(rms_device_open("mock:2", &device), RMS_ERROR_NOT_FOUND, "no device 2: it has 2");
    REFUSED(rms_device_open("mock:12345678901", &device), "the index is not a number");
    REFUSED(rms_device_open("mock:1x", &device), "the index is not a number");
    REFUSED(rms_device_open(endless, &device), "longer than any path");
    REFUSED(rms_device_open("cpu", NULL), "device is NULL");
    REFUSED(rms_device_open_for("cpu", (rms_location){RMS_MEMORY_HOST, 0}, NULL), "device is NULL");
    REFUSED(rms_device_synchronize(NULL, NULL), "device is NULL");
    REFUSED(rms_backend_list(NULL, NULL), "visit is NULL");
    REFUSED(rms_backend_register(NULL), "entry is NULL");
    CHECK(!device);
}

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

TEST(a_backends_unterminated_text_and_unknown_status_are_tamed) {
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

static void run_a_helper(void) {
    const pid_t child = fork();
    if (child == 0) _exit(0);
    CHECK(waitpid(child, NULL, 0) == child);
}

/* A driver may run a helper program as it starts. */
TEST(a_backend_may_fork_as_it_opens) {
    mock.on_open = run_a_helper;
    CHECK(device_named("mock") && mock.opens == 1);
}

static rms_device *inner;
static void open_inner(void) { CHECK(rms_device_open("reference", &inner) == RMS_OK); }
static void close_inner(void) { rms_device_release(inner); }

TEST(a_linked_backend_may_hold_another_device) {
    mock.on_open = open_inner;
    mock.on_close = close_inner;
    CHECK(device_named("mock") && inner == device_named("reference"));
}
