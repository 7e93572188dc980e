/* The optional slots for streams and for an application's context, and a backend's other devices.
 */
#include "fixtures.h"

static int native, live_streams;

static rms_status create_stream(void *state, void **stream, rms_error *error) {
    if (state) return rms_fail(error, RMS_ERROR_MEMORY, "no stream is left");
    *stream = &live_streams;
    live_streams++;
    return RMS_OK;
}

static void destroy_stream(void *state, void *stream) {
    (void)state;
    --*(int *)stream;
}

static rms_status hold_stream(void *state, void *stream, void **hold, rms_error *error) {
    (void)state, (void)stream, (void)hold;
    return rms_fail(error, RMS_ERROR_DEVICE, "only conformance holds a stream");
}

static rms_status adopt(void *stream, rms_device_info *info, void **state, rms_error *error) {
    if (stream != &native) return rms_fail(error, RMS_ERROR_ARGUMENT, "that is no stream");
    return mock_entry(RMS_ABI_VERSION)->open(0, info, state, error);
}

static rms_backend streaming;

static const rms_backend *streaming_entry(uint32_t version) {
    (void)version;
    return &streaming;
}

static void register_streaming(void) {
    streaming = *mock_entry(RMS_ABI_VERSION);
    streaming.name = "streaming";
    streaming.adopt = adopt;
    streaming.create_stream = create_stream;
    FAILS(rms_backend_register(streaming_entry), RMS_ERROR_UNAVAILABLE, "`destroy_stream`");
    streaming.destroy_stream = destroy_stream;
    streaming.hold_stream = hold_stream;
    FAILS(rms_backend_register(streaming_entry), RMS_ERROR_UNAVAILABLE, "`release_hold`");
    streaming.hold_stream = NULL;
    OK(rms_backend_register(streaming_entry));
}

TEST(streams_and_adopted_devices) {
    register_streaming();
    rms_device *first, *second, *adopted[2];
    OK(rms_device_open("streaming", &first));
    OK(rms_device_open_beside(first, 1, &second));
    CHECK(strcmp(rms_device_name(second), "streaming:1") == 0);
    FAILS(rms_device_open_beside(first, 2, adopted), RMS_ERROR_NOT_FOUND, "no device 2");
    FAILS(rms_device_open_beside(first, -1, adopted), RMS_ERROR_NOT_FOUND, "no device -1");
    FAILS(rms_device_open_beside(NULL, 0, adopted), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_device_open_beside(first, 0, NULL), RMS_ERROR_ARGUMENT, "NULL");

    void *stream = NULL, *state = NULL;
    CHECK(rms_device_backend(second, &state)->adopt == adopt && state == (void *)1);
    FAILS(rms_stream_create(second, &stream), RMS_ERROR_MEMORY, "streaming:1: no stream is left");
    FAILS(rms_stream_create(first, NULL), RMS_ERROR_ARGUMENT, "NULL");
    OK(rms_stream_create(first, &stream));
    const long synchronized = mock.synchronizations;
    rms_stream_destroy(first, stream);
    CHECK(stream && live_streams == 0 && mock.synchronizations == synchronized + 1);

    for (int i = 0; i < 2; i++) {
        OK(rms_device_adopt("streaming", &native, &adopted[i]));
        CHECK(rms_device_location(adopted[i]).index == 2 + i);
    }
    FAILS(rms_device_adopt("streaming", &stream, adopted), RMS_ERROR_ARGUMENT, "that is no stream");
    FAILS(rms_device_adopt("streaming:1", &native, adopted), RMS_ERROR_ARGUMENT, "with no index");
    rms_device_release(adopted[0]);
    rms_device_release(adopted[1]);
    rms_device_release(first);
    rms_device_release(second);
    CHECK(mock.open_devices == 0);
}

TEST(backends_without_those_slots) {
    rms_device *device;
    void *stream = &native;
    FAILS(rms_stream_create(device_named("mock"), &stream), RMS_ERROR_UNSUPPORTED,
          "cannot create a stream");
    FAILS(rms_device_adopt("mock", &native, &device), RMS_ERROR_UNSUPPORTED, "adopts no context");
    FAILS(rms_device_adopt("auto", &native, &device), RMS_ERROR_ARGUMENT, "name the stream's");
    FAILS(rms_device_adopt(NULL, &native, &device), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_device_adopt("mock", NULL, &device), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_device_adopt("mock", &native, NULL), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(rms_stream_create(NULL, &stream), RMS_ERROR_ARGUMENT, "NULL");
    OK(rms_device_open("cpu", &device));
    OK(rms_stream_create(device, &stream));
    CHECK(stream == NULL);
    rms_stream_destroy(device, stream);
    rms_device_release(device);
}
