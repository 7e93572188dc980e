/* Tensors that take several pieces give the report of one call, in a bounded amount of memory. */
#include "tests/check/fixtures.h"

/* These go by their indices in a report. The sum and dgate stay NULL. */
typedef struct call_outputs {
    rms_tensor *of[RMS_CHECK_OUTPUTS];
} call_outputs;

static void release_call_outputs(call_outputs *outputs) {
    for (int i = 0; i < RMS_CHECK_OUTPUTS; i++) rms_tensor_release(outputs->of[i]);
}

static rms_tensor *packed_copy(const rms_tensor *tensor, rms_device *device) {
    rms_tensor *copy = NULL;
    OK(rms_tensor_to(tensor, device, RMS_F32, &copy));
    return copy;
}

static call_outputs compute_in_one_call(const char *backend, const rms_check_args *args) {
    SCOPED(rms_device) *device = open_device(backend);
    SCOPED(rms_tensor) *x = packed_copy(args->x, device);
    SCOPED(rms_tensor) *weight = packed_copy(args->weight, device);
    SCOPED(rms_tensor) *dy = packed_copy(args->dy, device);
    rms_tensor *y = packed_copy(x, device), *dx = packed_copy(x, device);
    rms_tensor *dweight = packed_copy(weight, device);
    const rms_forward_args forward = rms_forward_defaults(x, weight, y);
    const rms_backward_args backward = rms_backward_defaults(x, weight, dy, dx, dweight);
    OK(rms_forward(&forward));
    OK(rms_backward(&backward));
    return (call_outputs){{[RMS_CHECK_Y] = y, [RMS_CHECK_DX] = dx, [RMS_CHECK_DWEIGHT] = dweight}};
}

TEST(pieces_of_a_strided_x_give_the_report_of_one_call) {
    const rms_shape shape = RMS_SHAPE(3, 700, 300);
    SCOPED(rms_tensor) *memory = random_tensor("cpu", RMS_F32, shape, 1);
    SCOPED(rms_tensor) *x = NULL;
    OK(rms_tensor_view(memory, shape, (const int64_t[]){1, 3, 2100}, 0, &x));
    SCOPED(rms_tensor) *weight = random_tensor("cpu", RMS_F32, RMS_SHAPE(300), 2);
    SCOPED(rms_tensor) *dy = random_tensor("mock", RMS_F32, shape, 3);
    rms_check_args args = args_with_x(x);
    args.weight = weight;
    args.dy = dy;
    rms_check_report report;
    OK(check_on("cpu", "mock", args, &report));
    CHECK(report.passed && report.cases == 2);

    SCOPED(call_outputs) first = compute_in_one_call("cpu", &args);
    SCOPED(call_outputs) second = compute_in_one_call("mock", &args);
    for (int i = 0; i < RMS_CHECK_OUTPUTS; i++) {
        if (i == RMS_CHECK_SUM || i == RMS_CHECK_DGATE) continue;
        rms_difference expected;
        int64_t beyond;
        OK(rms_compare(first.of[i], second.of[i], (rms_tolerance){0}, &expected, &beyond));
        const rms_difference *found = &report.outputs[i].between;
        CHECK(expected.unequal > 0 && found->unequal == expected.unequal);
        CHECK(found->count == expected.count && found->worst_index == expected.worst_index);
        CHECK(found->max_ulp == expected.max_ulp && found->bias_ulp == expected.bias_ulp);
        CHECK(strstr(found->worst_case, "rows 2100,"));
    }
}

static size_t bytes_beyond_the_inputs(int64_t rows) {
    watch_allocations();
    SCOPED(rms_tensor) *x = random_tensor("cpu", RMS_F32, RMS_SHAPE(rows, 1024), 1);
    SCOPED(rms_tensor) *weight = random_tensor("cpu", RMS_F32, RMS_SHAPE(1024), 2);
    rms_check_args args = args_with_x(x);
    args.dy = x;
    args.weight = weight;
    const size_t before = allocations.live_bytes;
    allocations.peak_bytes = before;
    rms_check_report report;
    OK(check_on("cpu", "cpu", args, &report));
    CHECK(report.passed);
    return allocations.peak_bytes - before;
}

TEST(more_rows_take_no_more_memory) {
    const size_t for_few = bytes_beyond_the_inputs(512), for_many = bytes_beyond_the_inputs(2048);
    CHECK_THAT(for_few > 0 && for_many < for_few + (1 << 20), "%zu bytes, then %zu", for_few,
               for_many);
}
