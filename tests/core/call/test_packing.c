/* What a backend is handed for each kind of layout. The results are those of a packed copy. */
#include <sys/mman.h>

#include "fixtures.h"

static int64_t scratch_for(const rms_tensor *x, const rms_tensor *weight, rms_tensor *y) {
    const rms_forward_args args = rms_forward_defaults(x, weight, y);
    int64_t bytes;
    OK(rms_forward_scratch_size(&args, &bytes));
    return bytes;
}

/* With x as an input, then with its layout as an output unless that repeats elements. */
static void compare_with_packed(rms_tensor *x, const rms_tensor *weight, bool writable) {
    rms_tensor *packed = packed_copy(x), *y = empty_like(x), *expected = empty_like(x);
    rms_tensor *dweight = empty_like(weight), *expected_dweight = empty_like(weight);
    const rms_tensor *other = randn(rms_tensor_device(x), RMS_F32, rms_tensor_shape(x), 9);
    OK(backward(other, packed_copy(weight), packed, expected, expected_dweight));
    OK(backward(other, weight, x, y, dweight));
    CHECK(same_values(y, expected) && same_values(dweight, expected_dweight));
    OK(forward(packed, packed_copy(weight), expected));
    OK(forward(x, weight, y));
    CHECK(same_values(y, expected) && same_values(x, packed));
    if (!writable) return;
    OK(forward(x, weight, x));
    CHECK(same_values(x, expected));
}

TEST(each_layout_is_packed_only_if_it_must_be) {
    static const struct {
        rms_shape shape;
        int64_t strides[RMS_MAX_RANK], offset;
        int64_t outer[RMS_OUTER_RANK]; /* zeros where it needs packing */
    } cases[] = {
        {{4, {2, 3, 4, 5}}, {60, 20, 5, 1}, 0, {1, 1, 24}},
        {{4, {2, 3, 4, 5}}, {96, 32, 8, 1}, 3, {1, 1, 24}},
        {{4, {1, 2, 2, 5}}, {999, 5, 10, 1}, 0, {1, 2, 2}},
        {{4, {2, 3, 4, 5}}, {5, 10, 30, 1}, 0, {2, 3, 4}},
        {{4, {2, 3, 4, 5}}, {-60, -20, -5, 1}, 115, {1, 1, 24}},
        {{3, {6, 4, 5}}, {0, 5, 1}, 0, {1, 6, 4}},
        {{8, {2, 2, 1, 2, 2, 2, 2, 5}}, {10, 5, 7, 40, 20, 160, 80, 1}, 0, {4, 4, 4}},
        {{5, {2, 2, 2, 3, 5}}, {5, 10, 20, 40, 1}, 0, {0}},
        {{8, {2, 2, 2, 2, 2, 2, 2, 5}}, {5, 10, 20, 40, 80, 160, 320, 1}, 0, {0}},
        {{2, {4, 5}}, {1, 4}, 0, {0}},
        {{2, {4, 5}}, {5, -1}, 4, {0}},
        {{2, {4, 5}}, {0, 0}, 0, {0}},
    };
    for (int i = 0; i < LENGTH(cases) * LENGTH(backends); i++) {
        const int c = i % LENGTH(cases), b = i / LENGTH(cases);
        rms_device *device = device_named(backends[b]);
        const rms_tensor *weight = randn(device, RMS_F32, RMS_SHAPE(5), 2);
        rms_tensor *x = view_of(randn(device, RMS_F32, RMS_SHAPE(640), 1), cases[c].shape,
                                cases[c].strides, cases[c].offset);
        rms_tensor *y = empty_like(x);
        const bool direct = cases[c].outer[0] != 0;
        CHECK_THAT((scratch_for(x, weight, y) == 0) == direct, "case %d", c);
        const long transfers = mock.transfers;
        OK(forward(x, weight, y));
        CHECK(mock.transfers == transfers);
        if (b > 0 && direct)
            CHECK_THAT(memcmp(mock_latest.call.outer, cases[c].outer, sizeof cases[c].outer) == 0,
                       "case %d", c);
        compare_with_packed(x, weight, cases[c].strides[0] != 0);
        release_all();
    }
}

TEST(rows_of_several_dimensions_with_a_strided_weight) {
    for (int b = 0; b < LENGTH(backends); b++) {
        rms_device *device = device_named(backends[b]);
        const rms_tensor *base = randn(device, RMS_F32, RMS_SHAPE(100), 1);
        const rms_tensor *weight =
            view_of(randn(device, RMS_F32, RMS_SHAPE(12), 2), RMS_SHAPE(3, 4), STRIDES(1, 3), 0);
        compare_with_packed(view_of(base, RMS_SHAPE(2, 3, 4), STRIDES(30, 8, 1), 0), weight, true);

        rms_tensor *x = view_of(base, RMS_SHAPE(2, 3, 4), NULL, 0), *y = empty_like(x);
        rms_tensor *flat_y = empty(device, RMS_F32, RMS_SHAPE(2, 12));
        const rms_tensor *flat_weight = view_of(packed_copy(weight), RMS_SHAPE(12), NULL, 0);
        rms_forward_args args = rms_forward_defaults(x, flat_weight, y);
        args.normalized_rank = 2;
        OK(rms_forward(&args));
        OK(forward(view_of(base, RMS_SHAPE(2, 12), NULL, 0), flat_weight, flat_y));
        CHECK(same_values(y, flat_y));
    }
}

TEST(q_and_k_are_normalized_inside_one_qkv_buffer_with_no_packing) {
    for (int b = 0; b < LENGTH(backends); b++) {
        rms_device *device = device_named(backends[b]);
        const rms_tensor *qkv = randn(device, RMS_BF16, RMS_SHAPE(2, 5, 3, 4, 16), 1);
        const rms_tensor *weight = randn(device, RMS_BF16, RMS_SHAPE(16), 2);
        rms_tensor *part[3], *expected[3];
        for (int64_t i = 0; i < 3; i++) {
            part[i] = view_of(qkv, RMS_SHAPE(2, 5, 4, 16), STRIDES(960, 192, 16, 1), 64 * i);
            expected[i] = packed_copy(part[i]);
        }
        const int64_t unpacked = scratch_for(expected[0], weight, expected[1]);
        CHECK(scratch_for(part[0], weight, part[1]) == unpacked);
        for (int i = 0; i < 2; i++) {
            CHECK(scratch_for(part[i], weight, part[i]) == unpacked);
            OK(forward(part[i], weight, part[i]));
            OK(forward(expected[i], weight, expected[i]));
        }
        for (int i = 0; i < 3; i++) CHECK(same_values(part[i], expected[i]));
    }
}

TEST(a_backend_with_no_without_affine_slots_gets_ones) {
    for (int i = 0; i < LENGTH(dtypes); i++) {
        rms_tensor *y[2], *dx[2];
        for (int side = 0; side < 2; side++) {
            rms_device *device = device_named(side ? "mock" : "reference");
            const rms_tensor *x = randn(device, dtypes[i], RMS_SHAPE(3, 300), 1);
            OK(forward(x, NULL, y[side] = empty_like(x)));
            OK(backward(x, NULL, randn(device, dtypes[i], RMS_SHAPE(3, 300), 2),
                        dx[side] = empty_like(x), NULL));
        }
        CHECK(mock_latest.weight.dtype == dtypes[i]);
        CHECK(same_values(y[0], y[1]) && same_values(dx[0], dx[1]));
    }
}

TEST(dweight_of_any_dtype_and_stride_is_rounded_from_a_wide_one) {
    for (int i = 0; i < LENGTH(backends) * LENGTH(dtypes); i++) {
        rms_device *device = device_named(backends[i / LENGTH(dtypes)]);
        const rms_dtype dtype = dtypes[i % LENGTH(dtypes)];
        const rms_tensor *x = randn(device, RMS_F32, RMS_SHAPE(20, 6), 1);
        rms_tensor *dweight =
            view_of(randn(device, dtype, RMS_SHAPE(12), 2), RMS_SHAPE(6), STRIDES(-2), 11);
        rms_tensor *wide =
            tensor_of(device, dtype == RMS_F64 ? dtype : RMS_F32, RMS_SHAPE(6), values_of(dweight));
        rms_backward_args args = rms_backward_defaults(x, packed_copy(wide), x, NULL, dweight);
        args.accumulate = true;
        OK(rms_backward(&args));
        args.dweight = wide;
        OK(rms_backward(&args));
        CHECK(same_values(dweight, tensor_of(device, dtype, RMS_SHAPE(6), values_of(wide))));
    }
}

TEST(a_backend_without_the_exact_sum_gets_a_wide_sum_which_is_converted) {
    for (int i = 0; i < LENGTH(dtypes) * LENGTH(dtypes); i++) {
        const rms_dtype dtype = dtypes[i % LENGTH(dtypes)], sum_dtype = dtypes[i / LENGTH(dtypes)];
        const rms_shape shape = RMS_SHAPE(3, 40);
        rms_forward_args calls[2];
        for (int side = 0; side < 2; side++) {
            rms_device *device = device_named(side ? "mock" : "reference");
            rms_tensor *x = randn(device, dtype, shape, 1);
            calls[side] = rms_forward_defaults(x, NULL, x);
            calls[side].residual = calls[side].sum = randn(device, sum_dtype, shape, 2);
            calls[side].exact_sum = true;
            OK(rms_forward(&calls[side]));
        }
        CHECK(!mock_latest.call.exact_sum);
        CHECK(same_values(calls[0].y, calls[1].y) && same_values(calls[0].sum, calls[1].sum));
    }
}

TEST(an_empty_batch_gives_a_dweight_of_zeros) {
    for (int b = 0; b < LENGTH(backends); b++) {
        rms_device *device = device_named(backends[b]);
        rms_tensor *none = empty(device, RMS_F16, RMS_SHAPE(0, 128));
        const rms_tensor *weight = randn(device, RMS_F16, RMS_SHAPE(128), 1);
        rms_tensor *dweight = packed_copy(weight);
        OK(forward(none, weight, none));
        rms_backward_args args = rms_backward_defaults(none, weight, none, none, dweight);
        args.accumulate = true;
        OK(rms_backward(&args));
        CHECK(same_values(dweight, weight));
        OK(backward(none, weight, none, none, dweight));
        CHECK(filled_with(dweight, 0));
    }
    CHECK(mock.launches == 0);
}

/* Conformance covers rows this far apart. These are elements, which the core itself packs. */
TEST(elements_2_to_the_31_apart) {
    const int64_t far = INT64_C(1) << 31;
    const size_t bytes = (size_t)(far + 2) * sizeof(float);
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    rms_device *cpu = device_named("cpu");
    rms_external external = host_memory(memory, RMS_F32, RMS_SHAPE(2, 2));
    external.strides = STRIDES(1, far);
    rms_tensor *x;
    OK(rms_tensor_wrap(cpu, &external, &x));
    OK(rms_tensor_write(keep(x), VALUES(1, 2, 3, 4), RMS_F64, 4, NULL));
    CHECK(((float *)memory)[far + 1] == 4);
    compare_with_packed(x, randn(cpu, RMS_F32, RMS_SHAPE(2), 1), true);
    munmap(memory, bytes);
}

/* A backend that computes nothing. It takes channels-first calls of six or more rows, and keeps
 * what it saw of x and y. */
static rms_operand seen_x, seen_y;

static rms_status record_operands(void *state, const rms_call *call, rms_error *error) {
    (void)state, (void)error;
    seen_x = *call->x;
    seen_y = *call->y;
    return RMS_OK;
}

static bool has_six_rows(void *state, const rms_call *call) {
    (void)state;
    return call->rows >= 6;
}

static rms_status open_channels_first(int32_t index, rms_device_info *info, void **state,
                                      rms_error *error) {
    (void)index, (void)state, (void)error;
    info->features = RMS_FEATURE_F32 | RMS_FEATURE_CHANNELS_FIRST;
    return RMS_OK;
}

static const rms_backend *channels_first_entry(uint32_t host_abi_version) {
    static rms_backend backend;
    backend = *reference_entry(host_abi_version);
    backend.name = "channels-first";
    backend.open = open_channels_first;
    backend.forward = record_operands;
    backend.takes_channels_first = has_six_rows;
    return &backend;
}

TEST(a_backend_that_takes_channels_first_operands_gets_them_where_they_lie) {
    static const struct {
        rms_shape shape; /* its last two axes form a row */
        int64_t strides[RMS_MAX_RANK];
        int64_t element_stride; /* as the backend sees it, which is 1 where the core packs */
    } cases[] = {
        {{3, {6, 2, 2}}, {1, 12, 6}, 6},
        {{3, {6, 4, 1}}, {1, -7, 99}, -7},
        {{4, {2, 3, 2, 2}}, {12, 1, 6, 3}, 3},
        {{3, {5, 2, 2}}, {1, 10, 5}, 1},                    /* the backend declines */
        {{3, {6, 2, 2}}, {1, 6, 12}, 1},                    /* a row has two strides */
        {{3, {6, 2, 2}}, {2, 24, 12}, 1},                   /* the rows are not adjacent */
        {{6, {2, 2, 2, 2, 2, 2}}, {2, 4, 8, 1, 32, 16}, 1}, /* they lie along too many axes */
    };
    OK(rms_backend_register(channels_first_entry));
    rms_device *device = device_named("channels-first");
    const rms_tensor *weight = randn(device, RMS_F32, RMS_SHAPE(4), 2);
    for (int i = 0; i < LENGTH(cases); i++) {
        const rms_tensor *memory = randn(device, RMS_F32, RMS_SHAPE(200), 1);
        rms_tensor *x = view_of(memory, cases[i].shape, cases[i].strides, 100);
        rms_forward_args args = rms_forward_defaults(x, weight, empty_like(x));
        args.normalized_rank = 2;
        OK(rms_forward(&args));
        CHECK_THAT(seen_x.element_stride == cases[i].element_stride, "case %d", i);
        CHECK_THAT(seen_y.element_stride == 1, "case %d", i);
        const bool is_packed = rms_address(seen_x.buffer) != rms_tensor_data(x);
        CHECK_THAT(is_packed == (cases[i].element_stride == 1), "case %d", i);
    }
}
