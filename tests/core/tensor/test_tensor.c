/* What a user can do with a tensor, on the host and on both kinds of device. */
#include "fixtures.h"

static const double counting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};

TEST(zeros_and_ones_in_every_dtype_and_rank) {
    for (int b = 0; b < LENGTH(backends); b++) {
        rms_device *device = device_named(backends[b]);
        for (int32_t rank = 0; rank <= RMS_MAX_RANK; rank++) {
            const rms_shape shape = {rank, {2, 2, 2, 2, 2, 2, 2, 2}};
            const rms_dtype dtype = dtypes[rank % LENGTH(dtypes)];
            rms_tensor *zeros, *ones;
            OK(rms_tensor_zeros(device, dtype, shape, &zeros));
            OK(rms_tensor_ones(device, dtype, shape, &ones));
            CHECK(filled_with(keep(zeros), 0) && filled_with(keep(ones), 1));
            CHECK(rms_tensor_device(ones) == device && rms_tensor_dtype(ones) == dtype);
            CHECK(rms_tensor_shape(ones).rank == rank && rms_tensor_count(ones) == 1 << rank);
            CHECK(rank == 0 || rms_tensor_strides(ones)[0] == 1 << (rank - 1));
        }
    }
}

TEST(an_empty_tensor_needs_no_memory) {
    for (int b = 0; b < LENGTH(backends); b++) {
        rms_tensor *none = randn(device_named(backends[b]), RMS_F16, RMS_SHAPE(3, 0), 1);
        CHECK(rms_tensor_count(packed_copy(none)) == 0 && !rms_tensor_data(none));
        OK(rms_tensor_write(none, NULL, RMS_F32, 0, NULL));
        OK(rms_tensor_read(none, NULL, RMS_F32, 0, NULL));
        CHECK(rms_tensor_count(view_of(none, RMS_SHAPE(0, 9), STRIDES(5, 7), 100)) == 0);
    }
    CHECK(mock.allocations == 0 && mock.transfers == 0 && mock.copies == 0);
}

TEST(views_share_memory_with_any_strides) {
    for (int b = 0; b < LENGTH(backends); b++) {
        for (int i = 0; i < LENGTH(dtypes); i++) {
            rms_tensor *base =
                tensor_of(device_named(backends[b]), dtypes[i], RMS_SHAPE(3, 4), counting);
            CHECK(holds(view_of(base, RMS_SHAPE(2, 2), STRIDES(1, 4), 5), VALUES(5, 9, 6, 10)));
            CHECK(holds(view_of(base, RMS_SHAPE(2, 2), STRIDES(0, 3), 0), VALUES(0, 3, 0, 3)));
            CHECK(holds(view_of(base, (rms_shape){0}, NULL, 11), VALUES(11)));
            rms_tensor *reversed = view_of(base, RMS_SHAPE(3), STRIDES(-4), 9);
            CHECK(holds(view_of(reversed, RMS_SHAPE(2), NULL, -9), VALUES(0, 1)));
            OK(rms_tensor_write(reversed, (float[]){-9, -5, -1}, RMS_F32, 3, NULL));
            CHECK(holds(base, VALUES(0, -1, 2, 3, 4, -5, 6, 7, 8, -9, 10, 11)));
        }
    }
}

static void count_release(void *owner) { ++*(int *)owner; }

TEST(wrapped_memory_is_not_copied_and_is_released_once) {
    float data[] = {1, 2, 3, 4, 5, 6};
    int releases = 0;
    rms_external external = host_memory(data, RMS_F32, RMS_SHAPE(2, 2));
    external.buffer.offset = 4 * sizeof *data;
    external.strides = STRIDES(-3, 1);
    external.release = count_release;
    external.owner = &releases;
    rms_tensor *wrapped, *view;
    OK(rms_tensor_wrap(device_named("cpu"), &external, &wrapped));
    CHECK(rms_tensor_data(wrapped) == data + 4 && rms_tensor_buffer(wrapped).handle == data);
    data[1] = 20;
    CHECK(holds(wrapped, VALUES(5, 6, 20, 3)));
    REFUSED(rms_tensor_view(wrapped, RMS_SHAPE(1), NULL, -4, &view), "outside the 20 bytes");
    OK(rms_tensor_view(wrapped, RMS_SHAPE(5), NULL, -3, &view));
    rms_tensor_release(rms_tensor_retain(wrapped));
    rms_tensor_release(wrapped);
    CHECK(releases == 0 && holds(view, VALUES(20, 3, 4, 5, 6)));
    rms_tensor_release(view);
    CHECK(releases == 1);
}

TEST(device_memory_can_be_wrapped) {
    for (int opaque = 0; opaque < 2; opaque++) {
        rms_device *device = device_named(opaque ? "mock:1" : "flat:1");
        const rms_tensor *base = tensor_of(device, RMS_F16, RMS_SHAPE(12), counting);
        rms_external external = host_memory(rms_tensor_buffer(base).handle, RMS_F16, RMS_SHAPE(2));
        external.location = rms_device_location(device);
        external.buffer.offset = 6;
        rms_tensor *wrapped;
        OK(rms_tensor_wrap(device, &external, &wrapped));
        CHECK(holds(keep(wrapped), VALUES(3, 4)));
        CHECK((rms_tensor_data(wrapped) == NULL) == opaque);
    }
}

TEST(a_tensor_moves_between_any_devices_and_dtypes_with_one_rounding) {
    static const char *const places[] = {"cpu", "reference", "mock", "mock:1", "flat"};
    /* Rounding the last two by way of f32 would make them ties. */
    const double values[] = {0.1, -1e5, 1e-7, INFINITY, 0x1.01000001p0, 0x1.00200001p0};
    for (int i = 0; i < LENGTH(places) * LENGTH(places) * LENGTH(dtypes); i++) {
        rms_device *to = device_named(places[i / LENGTH(dtypes) % LENGTH(places)]);
        rms_device *from = device_named(places[i / LENGTH(dtypes) / LENGTH(places)]);
        const rms_dtype dtype = dtypes[i % LENGTH(dtypes)];
        const rms_tensor *base = tensor_of(from, RMS_F64, RMS_SHAPE(6), values);
        rms_tensor *moved, *back;
        OK(rms_tensor_to(view_of(base, RMS_SHAPE(3, 2), STRIDES(1, 3), 0), to, dtype, &moved));
        OK(rms_tensor_to(view_of(keep(moved), RMS_SHAPE(2, 3), STRIDES(1, 2), 0), from,
                         RMS_DTYPE_NONE, &back));
        double rounded[6];
        for (int k = 0; k < 6; k++) rounded[k] = rms_round(values[k], dtype);
        CHECK(rms_tensor_device(moved) == to && rms_tensor_dtype(back) == dtype);
        CHECK(holds(keep(back), rounded));
    }
}

TEST(a_copy_on_a_device_stays_there_and_on_its_stream) {
    rms_device *device = device_named("mock");
    const rms_tensor *source = tensor_of(device, RMS_F32, RMS_SHAPE(2, 3), counting);
    rms_tensor *base = empty(device, RMS_BF16, RMS_SHAPE(6));
    const mock_state before = mock;
    OK(rms_tensor_copy(view_of(base, RMS_SHAPE(2, 3), STRIDES(1, 2), 0), source, &mock));
    CHECK(mock.transfers == before.transfers && mock.synchronizations == before.synchronizations);
    float host[6];
    OK(rms_tensor_read(base, host, RMS_F32, 6, &mock));
    OK(rms_tensor_write(base, host, RMS_F32, 6, &mock));
    CHECK(mock.on_default_stream == before.on_default_stream);
    CHECK(holds(base, VALUES(0, 3, 1, 4, 2, 5)));
}

TEST(a_gradient_is_zeros_in_f32_or_wider) {
    for (int i = 0; i < LENGTH(dtypes); i++) {
        rms_tensor *tensor = randn(device_named("mock"), dtypes[i], RMS_SHAPE(2, 3), 1);
        CHECK(!rms_tensor_requires_grad(tensor) && !rms_tensor_grad(tensor));
        OK(rms_tensor_set_requires_grad(tensor, true));
        const rms_tensor *grad = rms_tensor_grad(tensor);
        CHECK(rms_tensor_requires_grad(tensor) && filled_with(grad, 0));
        CHECK(rms_tensor_dtype(grad) == (dtypes[i] == RMS_F64 ? RMS_F64 : RMS_F32));
        OK(rms_tensor_set_requires_grad(tensor, true));
        CHECK(rms_tensor_grad(tensor) == grad && !rms_tensor_requires_grad(packed_copy(tensor)));
        OK(rms_tensor_set_requires_grad(tensor, false));
        CHECK(!rms_tensor_requires_grad(tensor) && !rms_tensor_grad(tensor));
    }
}

TEST(a_piece_lies_within_its_tensor) {
    const rms_tensor *x = randn(device_named("cpu"), RMS_F32, RMS_SHAPE(2, 3, 4), 1);
    rms_tensor *piece = NULL;
    OK(rms_tensor_view_piece(x, 4, 11, &piece));
    CHECK(rms_tensor_count(keep(piece)) == 8 && values_of(piece)[0] == values_of(x)[4]);
    REFUSED(rms_tensor_view_piece(x, 24, 1, &piece), "no piece");
    REFUSED(rms_tensor_view_piece(x, -1, 1, &piece), "no piece");
    REFUSED(rms_tensor_view_piece(x, 0, 0, &piece), "no piece");
    REFUSED(rms_tensor_view_piece(NULL, 0, 1, &piece), "base is NULL");
}

TEST(a_wrapped_tensor_moves_to_other_memory_unless_that_is_refused) {
    float first[2] = {1, 2}, second[3] = {3, 4, 5};
    const rms_external external = {.size = sizeof external,
                                   .location = {RMS_MEMORY_HOST, 0},
                                   .buffer = {first, 0},
                                   .dtype = RMS_F32,
                                   .shape = RMS_SHAPE(2)};
    rms_tensor *tensor = NULL, *view = NULL;
    OK(rms_tensor_wrap(device_named("cpu"), &external, &tensor));
    REFUSED(rms_tensor_rewrap(keep(tensor), (rms_buffer){NULL, 0}), "is NULL");
    REFUSED(rms_tensor_rewrap(tensor, (rms_buffer){second, 1}), "not aligned");
    CHECK(values_of(tensor)[1] == 2);
    OK(rms_tensor_rewrap(tensor, (rms_buffer){second, sizeof *second}));
    OK(rms_tensor_view(tensor, RMS_SHAPE(1), NULL, 1, &view));
    CHECK(values_of(keep(view))[0] == 5);
    REFUSED(rms_tensor_view(tensor, RMS_SHAPE(1), NULL, -1, &view), "outside");
}
