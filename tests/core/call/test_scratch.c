/* Scratch: its size, the caller's own, and the cache. */
#include "fixtures.h"

/* A backward that needs packing of an input and an output, and the backend's own scratch. */
static rms_backward_args hungry_call(rms_device *device, int64_t rows) {
    const rms_shape shape = RMS_SHAPE(rows, 24);
    const rms_tensor *x = view_of(randn(device, RMS_F32, shape, 1), shape, STRIDES(1, rows), 0);
    return rms_backward_defaults(x, randn(device, RMS_F32, RMS_SHAPE(24), 2),
                                 randn(device, RMS_F32, shape, 3), empty_like(x),
                                 empty(device, RMS_BF16, RMS_SHAPE(24)));
}

static bool quiet_since(const mock_state *before, long allocations) {
    return heap_allocations == allocations && mock.allocations == before->allocations &&
           mock.synchronizations == before->synchronizations &&
           mock.transfers == before->transfers &&
           mock.on_default_stream == before->on_default_stream;
}

TEST(a_warmed_up_call_neither_allocates_nor_waits) {
    for (int b = 0; b < LENGTH(backends); b++) {
        rms_device *device = device_named(backends[b]);
        rms_backward_args small = hungry_call(device, 9), large = hungry_call(device, 2000);
        rms_forward_args without_affine = rms_forward_defaults(small.x, NULL, small.dx);
        rms_module *norm = new_norm(device, RMS_SHAPE(24));
        void *stream = small.stream = large.stream = without_affine.stream = &mock;
        for (int round = 0; round < 3; round++) {
            const mock_state before = mock;
            const long allocations = heap_allocations;
            OK(rms_backward(&small));
            OK(rms_backward(&large));
            OK(rms_forward(&without_affine));
            OK(rms_module_forward(norm, small.x, small.dx, stream));
            OK(rms_module_backward(norm, small.x, small.dy, small.dx, stream));
            OK(rms_module_zero_grad(norm, stream));
            CHECK(quiet_since(&before, allocations) == (round > 0));
        }
    }
}

TEST(the_callers_scratch_serves_at_any_alignment_with_nothing_allocated) {
    for (int b = 0; b < LENGTH(backends); b++) {
        rms_device *device = device_named(backends[b]);
        const rms_backward_args cached = hungry_call(device, 9);
        rms_backward_args args = hungry_call(device, 9);
        OK(rms_backward_scratch_size(&args, &args.scratch_size));
        args.stream = &mock;
        for (int64_t offset = 0; offset < 300; offset += 37) {
            const int64_t count = (offset + args.scratch_size + 1) / 2;
            args.scratch = rms_tensor_buffer(empty(device, RMS_F16, RMS_SHAPE(count)));
            args.scratch.offset += offset;
            const mock_state before = mock;
            const long allocations = heap_allocations;
            OK(rms_backward(&args));
            CHECK(quiet_since(&before, allocations));
        }
        OK(rms_backward(&cached));
        CHECK(same_values(args.dx, cached.dx) && same_values(args.dweight, cached.dweight));
    }
}

TEST(the_callers_scratch_is_checked) {
    rms_device *device = device_named("mock");
    rms_backward_args args = hungry_call(device, 9);
    const rms_tensor *arena = randn(device, RMS_F32, RMS_SHAPE(1000), 1);
    args.dx = view_of(arena, RMS_SHAPE(9, 24), NULL, 300);
    const rms_tensor *before = packed_copy(arena);
    args.scratch = rms_tensor_buffer(arena);
    OK(rms_backward_scratch_size(&args, &args.scratch_size));
    REFUSED(rms_backward(&args), "the scratch overlaps dx");
    args.scratch_size--;
    REFUSED(rms_backward(&args), "the scratch has 2046 bytes, but the call needs 2047");
    CHECK(same_values(arena, before));
}

TEST(an_absurd_request_for_scratch_is_an_error) {
    const rms_tensor *x = randn(device_named("mock"), RMS_F32, RMS_SHAPE(4), 1);
    mock.extra_scratch = -1;
    FAILS(forward(x, x, empty_like(x)), RMS_ERROR_MEMORY, "mock:0 asks for -1 bytes");
    mock.extra_scratch = INT64_MAX;
    FAILS(forward(x, x, empty_like(x)), RMS_ERROR_MEMORY, "asks for 9223372036854775807 bytes");
    mock.extra_scratch = INT64_C(1) << 56;
    FAILS(forward(x, x, empty_like(x)), RMS_ERROR_MEMORY, "the device is full");
}

static void *scratch_used(rms_backward_args args, void *stream) {
    args.stream = stream;
    OK(rms_backward(&args));
    CHECK(mock_latest.call.stream == stream);
    return mock_latest.call.scratch.handle;
}

TEST(each_stream_keeps_its_own_scratch) {
    rms_device *device = device_named("mock");
    const rms_backward_args small = hungry_call(device, 9), large = hungry_call(device, 500);
    int streams[2];
    void *first = scratch_used(small, &streams[0]), *second = scratch_used(small, &streams[1]);
    void *third = scratch_used(small, NULL);
    CHECK(first != second && second != third && first != third);
    CHECK(scratch_used(small, &streams[0]) == first && scratch_used(small, &streams[1]) == second);

    /* A captured graph may still point into the outgrown one. */
    const long live = mock.live_buffers;
    CHECK(scratch_used(large, &streams[0]) != first && mock.live_buffers == live + 1);
}

TEST(ever_larger_calls_keep_few_buffers) {
    const rms_tensor *x = randn(device_named("mock"), RMS_F32, RMS_SHAPE(4), 1);
    rms_tensor *y = empty_like(x);
    for (mock.extra_scratch = 1000; mock.extra_scratch < 1 << 20; mock.extra_scratch += 10000)
        OK(forward(x, x, y));
    CHECK(mock.live_buffers <= 2 + 9);
}

/* The rows repeat one another, so that they take no memory. */
static int64_t cpu_scratch(rms_direction direction, rms_dtype dtype, int64_t rows, int64_t width) {
    rms_device *cpu = device_named("cpu");
    rms_tensor *weight = empty(cpu, dtype, RMS_SHAPE(width));
    const rms_tensor *x = view_of(weight, RMS_SHAPE(rows, width), STRIDES(0, 1), 0);
    int64_t bytes;
    if (direction == RMS_FORWARD) {
        rms_forward_args args = rms_forward_defaults(x, weight, empty_like(x));
        args.residual = x;
        args.sum = empty_like(x);
        args.weight_offset = 1;
        args.early_rounding = RMS_BF16;
        OK(rms_forward_scratch_size(&args, &bytes));
    } else {
        const rms_backward_args args =
            rms_backward_defaults(x, weight, x, NULL, empty_like(weight));
        OK(rms_backward_scratch_size(&args, &bytes));
    }
    release_all();
    return bytes;
}

TEST(cpus_scratch_does_not_grow_with_the_rows) {
    static const int64_t widths[] = {1, 128, 4096, 100000};
    for (int i = 0; i < LENGTH(dtypes) * LENGTH(widths); i++) {
        const rms_dtype dtype = dtypes[i % LENGTH(dtypes)];
        const int64_t width = widths[i / LENGTH(dtypes)];
        const int64_t per_thread = 12 * width + (65 << 10);
        CHECK(cpu_scratch(RMS_FORWARD, dtype, 1, width) <= per_thread);
        CHECK(cpu_scratch(RMS_FORWARD, dtype, 90, width) <= 3 * per_thread);
        const int64_t most = cpu_scratch(RMS_BACKWARD, dtype, 1 << 24, width);
        for (int64_t rows = 1; rows < INT64_C(1) << 36; rows *= 10)
            CHECK(cpu_scratch(RMS_BACKWARD, dtype, rows, width) <= most);
    }
}

TEST(a_large_scratch_is_given_back) {
    rms_device *cpu = device_named("cpu");
    const int64_t width = 20 << 20;
    const rms_tensor *one = tensor_of(cpu, RMS_F32, RMS_SHAPE(1), VALUES(3));
    const rms_tensor *x = view_of(one, RMS_SHAPE(width), STRIDES(0), 0);
    rms_tensor *y = empty(cpu, RMS_F16, RMS_SHAPE(width));
    const long before = heap_live;
    OK(forward(x, NULL, y));
    CHECK(heap_live == before && rms_load(rms_tensor_data(y), RMS_F16, width - 1) == 1);
}

static bool ask_for_more_scratch(void) {
    mock.extra_scratch += 1000;
    return false;
}

TEST(a_backend_that_asks_for_more_scratch_in_a_later_piece_is_stopped) {
    const rms_tensor *x = randn(device_named("mock"), RMS_F32, RMS_SHAPE(3, 4), 1);
    rms_forward_args args = rms_forward_defaults(x, x, empty_like(x));
    args.normalized_rank = 1;
    mock.fails = ask_for_more_scratch;
    FAILS(rms_forward(&args), RMS_ERROR_DEVICE, "asks for more scratch for one piece");
    CHECK(mock.launches == 1 && mock.violations == 1); /* it changed its mind during that call */
    mock.violations = 0;
}
