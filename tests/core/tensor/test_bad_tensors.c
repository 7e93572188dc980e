/* Bad input to tensors: a message with the cause and the values, and nothing changed. */
#include "fixtures.h"

static rms_tensor *made; /* every call here is refused, so this stays NULL */

TEST(shapes_and_dtypes) {
    rms_device *cpu = device_named("cpu");
    const int64_t big = INT64_C(1) << 32;
    REFUSED(rms_tensor_empty(cpu, RMS_F32, (rms_shape){.rank = 9}, &made), "rank 9");
    REFUSED(rms_tensor_zeros(cpu, RMS_F32, (rms_shape){.rank = -1}, &made), "rank -1");
    REFUSED(rms_tensor_ones(cpu, RMS_F32, RMS_SHAPE(2, -3), &made), "[2, -3] has a negative size");
    REFUSED(rms_tensor_randn(cpu, RMS_F32, RMS_SHAPE(big, big), 1, &made),
            "f32 [4294967296, 4294967296] overflows");
    REFUSED(rms_tensor_empty(cpu, RMS_F16, RMS_SHAPE(0, INT64_C(1) << 56), &made), "2^56");
    REFUSED(rms_tensor_empty(cpu, RMS_DTYPE_NONE, RMS_SHAPE(1), &made), "dtype 0 is not");
    REFUSED(rms_tensor_empty(cpu, (rms_dtype)0x2000, RMS_SHAPE(1), &made), "dtype 0x2000");
    FAILS(rms_tensor_empty(cpu, RMS_F32, RMS_SHAPE(big), &made), RMS_ERROR_MEMORY,
          "17179869184 bytes");
    FAILS(rms_tensor_empty(device_named("mock"), RMS_F32, RMS_SHAPE(big), &made), RMS_ERROR_MEMORY,
          "mock:0: the device is full");
    CHECK(!made);
}

TEST(a_dtype_that_the_device_lacks) {
    mock.features = RMS_FEATURE_F16;
    rms_device *device = device_named("mock");
    const rms_tensor *wide = randn(device_named("cpu"), RMS_F64, RMS_SHAPE(2), 1);
    FAILS(rms_tensor_to(wide, device, RMS_DTYPE_NONE, &made), RMS_ERROR_UNSUPPORTED,
          "mock:0 does not support f64");
    CHECK(!made);
    CHECK(holds(tensor_of(device, RMS_F32, RMS_SHAPE(1), VALUES(3)), VALUES(3)));
}

TEST(views_that_leave_their_base) {
    const rms_tensor *base = empty(device_named("cpu"), RMS_F32, RMS_SHAPE(12));
    const int64_t far = INT64_C(1) << 53;
    REFUSED(rms_tensor_view(base, RMS_SHAPE(13), NULL, 0, &made), "outside the 48 bytes");
    REFUSED(rms_tensor_view(base, RMS_SHAPE(3, 4), NULL, 1, &made), "[3, 4] at offset 1");
    REFUSED(rms_tensor_view(base, RMS_SHAPE(2), STRIDES(-1), 0, &made), "outside");
    REFUSED(rms_tensor_view(base, RMS_SHAPE(1), NULL, INT64_MAX, &made), "outside");
    REFUSED(rms_tensor_view(base, RMS_SHAPE(1), NULL, INT64_MIN, &made), "outside");
    REFUSED(rms_tensor_view(base, RMS_SHAPE(2), STRIDES(INT64_MIN), 0, &made),
            "strides [-9223372036854775808] overflows");
    REFUSED(rms_tensor_view(base, RMS_SHAPE(2), STRIDES(4 * far), 0, &made), "overflows");
    REFUSED(rms_tensor_view(base, RMS_SHAPE(2), STRIDES(-4 * far), 0, &made), "overflows");
    REFUSED(rms_tensor_view(base, RMS_SHAPE(2, 2), STRIDES(far, -far), 0, &made), "overflows");
    CHECK(!made);
}

static void never_called(void *owner) { CHECK_THAT(false, "released %p", owner); }

TEST(memory_that_cannot_be_wrapped) {
    rms_device *cpu = device_named("cpu"), *device = device_named("mock:1");
    float data[4];
    rms_external good = host_memory(data, RMS_F32, RMS_SHAPE(4));
    good.release = never_called;
    REFUSED(rms_tensor_wrap(device, &good, &made), "mock cannot use host memory: choose");

    rms_external bad = good;
    bad.buffer.handle = NULL;
    REFUSED(rms_tensor_wrap(cpu, &bad, &made), "shape [4] is NULL");
    bad.buffer = (rms_buffer){data, 2};
    REFUSED(rms_tensor_wrap(cpu, &bad, &made), "not aligned for f32");
    bad.buffer.offset = INT64_MIN;
    REFUSED(rms_tensor_wrap(cpu, &bad, &made), "offset -9223372036854775808");
    bad.buffer.offset = INT64_MAX;
    REFUSED(rms_tensor_wrap(cpu, &bad, &made), "offset 9223372036854775807");
    bad = good;
    bad.shape.dims[0] = -4;
    REFUSED(rms_tensor_wrap(cpu, &bad, &made), "negative size");
    bad = good;
    bad.location = (rms_location){RMS_MEMORY_OTHER, 0};
    REFUSED(rms_tensor_wrap(cpu, &bad, &made), "cpu cannot use memory of DLPack device type 12");
    REFUSED(rms_tensor_wrap(device, &bad, &made), "on device 0, not on mock:1");
    bad.location.index = 1;
    bad.strides = STRIDES(-1);
    REFUSED(rms_tensor_wrap(device, &bad, &made), "12 bytes before the start of its buffer");
    CHECK(!made);

    rms_tensor *none;
    good = host_memory(NULL, RMS_F32, RMS_SHAPE(0, 4));
    OK(rms_tensor_wrap(cpu, &good, &none));
    keep(none);
}

TEST(reads_writes_and_copies) {
    rms_device *cpu = device_named("cpu");
    rms_tensor *tensor = tensor_of(cpu, RMS_F32, RMS_SHAPE(2, 2), VALUES(1, 2, 3, 4));
    rms_tensor *repeated = view_of(tensor, RMS_SHAPE(2, 2), STRIDES(0, 1), 0);
    float values[5] = {0};
    REFUSED(rms_tensor_write(tensor, values, RMS_F32, 5, NULL), "5 values do not match");
    REFUSED(rms_tensor_read(tensor, values, RMS_F32, 3, NULL), "shape [2, 2]");
    REFUSED(rms_tensor_read(tensor, values, RMS_DTYPE_NONE, 4, NULL), "dtype 0");
    REFUSED(rms_tensor_write(tensor, NULL, RMS_F32, 4, NULL), "values is NULL");
    REFUSED(rms_tensor_write(repeated, values, RMS_F32, 4, NULL), "overlaps itself");
    for (int offset = 0; offset < 4; offset++) {
        REFUSED(rms_tensor_read(tensor, (char *)rms_tensor_data(tensor) + offset, RMS_F16, 4, NULL),
                "the values overlap the tensor");
    }
    REFUSED(rms_tensor_copy(tensor, empty(cpu, RMS_F32, RMS_SHAPE(4)), NULL),
            "target has shape [2, 2], but source has [4]");
    REFUSED(rms_tensor_copy(tensor, empty(device_named("mock"), RMS_F32, RMS_SHAPE(2, 2)), NULL),
            "target is on cpu and source on mock:0");
    REFUSED(rms_tensor_copy(repeated, empty_like(tensor), NULL), "overlaps itself");
    REFUSED(rms_tensor_copy(tensor, repeated, NULL), "target overlaps source");
    CHECK(holds(tensor, VALUES(1, 2, 3, 4)) && values[0] == 0);
}

TEST(null_is_named) {
    rms_device *cpu = device_named("cpu");
    rms_tensor *tensor = empty(cpu, RMS_F32, RMS_SHAPE(1));
    const rms_shape one = RMS_SHAPE(1);
    float value;
    const rms_external external = host_memory(&value, RMS_F32, one);
    REFUSED(rms_tensor_empty(NULL, RMS_F32, one, &made), "device is NULL");
    REFUSED(rms_tensor_empty(cpu, RMS_F32, one, NULL), "tensor is NULL");
    REFUSED(rms_tensor_zeros(cpu, RMS_F32, one, NULL), "tensor is NULL");
    REFUSED(rms_tensor_randn(cpu, RMS_F32, one, 1, NULL), "tensor is NULL");
    REFUSED(rms_tensor_wrap(NULL, &external, &made), "device is NULL");
    REFUSED(rms_tensor_wrap(cpu, NULL, &made), "external is NULL");
    REFUSED(rms_tensor_wrap(cpu, &external, NULL), "tensor is NULL");
    REFUSED(rms_tensor_view(NULL, one, NULL, 0, &made), "base is NULL");
    REFUSED(rms_tensor_view(tensor, one, NULL, 0, NULL), "view is NULL");
    REFUSED(rms_tensor_to(NULL, cpu, RMS_F32, &made), "source is NULL");
    REFUSED(rms_tensor_to(tensor, cpu, RMS_F32, NULL), "copy is NULL");
    REFUSED(rms_tensor_write(NULL, &value, RMS_F32, 1, NULL), "tensor is NULL");
    REFUSED(rms_tensor_copy(NULL, tensor, NULL), "target is NULL");
    REFUSED(rms_tensor_copy(tensor, NULL, NULL), "source is NULL");
    REFUSED(rms_tensor_set_requires_grad(NULL, true), "tensor is NULL");
    CHECK(!made && !rms_tensor_retain(NULL));

    rms_dict *dict;
    REFUSED(rms_dict_new(NULL), "dict is NULL");
    OK(rms_dict_new(&dict));
    REFUSED(rms_dict_add(NULL, "a", tensor), "dict is NULL");
    REFUSED(rms_dict_add(dict, NULL, tensor), "name is NULL");
    REFUSED(rms_dict_add(dict, "a", NULL), "tensor is NULL");
    CHECK(rms_dict_count(keep_dict(dict)) == 0);
}
