/* What a user can do with a tensor, on the host and on both kinds of device. */
#include <fenv.h>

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

TEST(randn_depends_on_seed_dtype_and_index_alone) {
    rms_device *cpu = device_named("cpu");
    for (int i = 0; i < LENGTH(dtypes); i++) {
        const rms_tensor *drawn = randn(cpu, dtypes[i], RMS_SHAPE(35), 7);
        fesetround(FE_UPWARD);
        const rms_tensor *elsewhere = randn(device_named("mock"), dtypes[i], RMS_SHAPE(5, 7), 7);
        CHECK(fegetround() == FE_UPWARD);
        fesetround(FE_TONEAREST);
        CHECK(same_values(drawn, elsewhere));
        CHECK(holds(randn(cpu, dtypes[i], RMS_SHAPE(10), 7), values_of(drawn)));
        CHECK(!same_values(drawn, randn(cpu, dtypes[i], RMS_SHAPE(35), 8)));
    }
}

/* Each limit is five standard errors. */
TEST(randn_is_standard_normal) {
    const int count = 100000;
    const double *x = values_of(randn(device_named("cpu"), RMS_F64, RMS_SHAPE(count + 1), 0));
    double mean = 0, variance = 0, fourth = 0, neighbours = 0;
    for (int i = 0; i < count; i++) {
        mean += x[i] / count;
        variance += x[i] * x[i] / count;
        fourth += pow(x[i], 4) / count;
        neighbours += x[i] * x[i + 1] / count;
    }
    CHECK(fabs(mean) < 0.016 && fabs(neighbours) < 0.016);
    CHECK(fabs(variance - 1) < 0.023 && fabs(fourth - 3) < 0.16);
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

TEST(a_copy_narrows_f32_as_rms_store_does) {
    static const uint32_t low_halves[] = {0,      1,      0xfff,  0x1000, 0x1001,
                                          0x3000, 0x7fff, 0x8000, 0x8001, 0xffff};
    rms_device *cpu = device_named("cpu");
    const int64_t count = 65536 + 7;
    rms_tensor *wide = empty(cpu, RMS_F32, RMS_SHAPE(count));
    uint32_t *words = rms_tensor_data(wide);
    for (int i = 0; i < 2 * LENGTH(low_halves); i++) {
        const rms_dtype dtype = i % 2 ? RMS_F16 : RMS_BF16;
        rms_tensor *narrow = empty(cpu, dtype, RMS_SHAPE(count));
        for (uint32_t at = 0; at < count; at++)
            words[at] = at % 41 ? at << 16 | low_halves[i / 2] : at << 31;
        OK(rms_tensor_copy(narrow, wide, NULL));
        const uint16_t *halves = rms_tensor_data(narrow);
        int64_t wrong = 0;
        for (int64_t at = 0; at < count; at++)
            wrong += halves[at] != rms_encode(rms_decode(words[at], RMS_F32), dtype);
        CHECK(wrong == 0);
    }
}

TEST(a_copy_takes_any_order_of_axes_to_any_other) {
    static const int orders[][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2},
                                    {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
    const rms_shape shape = RMS_SHAPE(35, 3, 66);
    rms_device *cpu = device_named("cpu");
    for (int i = 0; i < 36 * 3; i++) {
        int64_t strides[2][3];
        for (int side = 0; side < 2; side++) {
            const int *order = orders[side ? i % 6 : i / 6 % 6];
            for (int64_t k = 0, stride = 1; k < 3; stride *= shape.dims[order[k++]])
                strides[side][order[k]] = stride;
        }
        const rms_dtype from = (rms_dtype[]){RMS_BF16, RMS_F32, RMS_F64}[i / 36],
                        to = i % 5 ? from : RMS_F64;
        const rms_tensor *source = view_of(randn(cpu, from, shape, 1), shape, strides[0], 0);
        rms_tensor *target = view_of(empty(cpu, to, shape), shape, strides[1], 0);
        OK(rms_tensor_copy(target, source, NULL));
        int64_t wrong = 0;
        for (int64_t at = 0; at < rms_tensor_count(source); at++) {
            const int64_t index[] = {at / 198, at / 66 % 3, at % 66};
            int64_t places[2] = {0};
            for (int k = 0; k < 6; k++) places[k / 3] += index[k % 3] * strides[k / 3][k % 3];
            wrong += rms_load(rms_tensor_data(source), from, places[0]) !=
                     rms_load(rms_tensor_data(target), to, places[1]);
        }
        CHECK(wrong == 0);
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

TEST(a_dict_keeps_order_names_and_tensors) {
    rms_dict *dict;
    OK(rms_dict_new(&dict));
    keep_dict(dict);
    for (int i = 0; i < 12; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "%d", 11 - i);
        rms_tensor *tensor;
        OK(rms_tensor_ones(device_named("cpu"), RMS_F32, RMS_SHAPE(i + 1), &tensor));
        OK(rms_dict_add(dict, name, tensor));
        rms_tensor_release(tensor);
    }
    REFUSED(rms_dict_add(dict, "3", rms_dict_tensor(dict, 0)), "already a tensor named \"3\"");
    CHECK(rms_dict_count(dict) == 12 && strcmp(rms_dict_name(dict, 2), "9") == 0);
    CHECK(rms_dict_find(dict, "9") == rms_dict_tensor(dict, 2));
    CHECK(rms_tensor_count(rms_dict_find(dict, "9")) == 3);
    CHECK(!rms_dict_name(dict, 12) && !rms_dict_tensor(dict, 12));
    CHECK(!rms_dict_find(dict, "12") && !rms_dict_find(dict, NULL));
}
