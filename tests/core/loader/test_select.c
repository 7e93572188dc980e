/* From a specifier such as "cuda:1" to a device. */
#include "fixtures.h"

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
    CHECK(same_text(rms_device_name(device), "cpu"));
    rms_device_release(device);
    OK(rms_device_open_for("mock:1", second, &device));
    CHECK(same_text(rms_device_name(device), "mock:1") && rms_device_location(device).index == 1);
    CHECK(rms_device_get_info(device)->features == (mock.features | RMS_FEATURE_BACKWARD));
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
