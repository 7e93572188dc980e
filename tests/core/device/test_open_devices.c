/* Opening, sharing and closing devices. */
#include <sys/wait.h>
#include <unistd.h>

#include "fixtures.h"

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
