/* Tensors of several pieces: the report of one call, in bounded memory. */
#include <malloc.h>
#include <rmsnorm/check.h>
#include <stdlib.h>

#include "mock.h"
#include "suite.h"

static size_t live_bytes, peak_bytes;

static void *allocate(size_t bytes, size_t alignment) {
    void *memory = NULL;
    if (posix_memalign(&memory, alignment < sizeof memory ? sizeof memory : alignment, bytes) != 0)
        return NULL;
    live_bytes += malloc_usable_size(memory);
    if (live_bytes > peak_bytes) peak_bytes = live_bytes;
    return memory;
}

static void release(void *memory) {
    live_bytes -= malloc_usable_size(memory);
    free(memory);
}

static rms_tensor *drawn(rms_device *device, rms_shape shape, uint64_t seed) {
    rms_tensor *tensor = NULL;
    OK(rms_tensor_randn(device, RMS_F32, shape, seed, &tensor));
    return tensor;
}

/* y, dx and dweight from one call each, on packed copies. */
static void compute(rms_device *device, const rms_check_args *args, rms_tensor *outputs[]) {
    rms_tensor *x = NULL, *weight = NULL, *dy = NULL;
    OK(rms_tensor_to(args->x, device, RMS_F32, &x));
    OK(rms_tensor_to(args->weight, device, RMS_F32, &weight));
    OK(rms_tensor_to(args->dy, device, RMS_F32, &dy));
    OK(rms_tensor_to(x, NULL, RMS_F32, &outputs[RMS_CHECK_Y]));
    OK(rms_tensor_to(x, NULL, RMS_F32, &outputs[RMS_CHECK_DX]));
    OK(rms_tensor_to(weight, NULL, RMS_F32, &outputs[RMS_CHECK_DWEIGHT]));
    const rms_forward_args forward = rms_forward_defaults(x, weight, outputs[RMS_CHECK_Y]);
    const rms_backward_args backward =
        rms_backward_defaults(x, weight, dy, outputs[RMS_CHECK_DX], outputs[RMS_CHECK_DWEIGHT]);
    OK(rms_forward(&forward));
    OK(rms_backward(&backward));
    rms_tensor_release(x);
    rms_tensor_release(weight);
    rms_tensor_release(dy);
}

TEST(pieces_of_a_strided_x_give_the_report_of_one_call) {
    rms_check_args args = rms_check_defaults(NULL, NULL);
    OK(rms_device_open("cpu", &args.devices[0]));
    OK(rms_device_open("mock", &args.devices[1]));
    const rms_shape shape = RMS_SHAPE(3, 700, 300);
    rms_tensor *base = drawn(args.devices[0], shape, 1), *x = NULL;
    OK(rms_tensor_view(base, shape, (const int64_t[]){1, 3, 2100}, 0, &x));
    rms_tensor *weight = drawn(args.devices[0], RMS_SHAPE(300), 2);
    rms_tensor *dy = drawn(args.devices[1], shape, 3);
    args.x = x, args.weight = weight, args.dy = dy;

    rms_check_report report;
    rms_tensor *sides[2][RMS_CHECK_OUTPUTS] = {0};
    OK(rms_check(&args, &report));
    CHECK(report.passed && report.cases == 2);
    for (int side = 0; side < 2; side++) compute(args.devices[side], &args, sides[side]);
    for (int k = 0; k < RMS_CHECK_OUTPUTS; k++) {
        if (k == RMS_CHECK_SUM || k == RMS_CHECK_DGATE) continue;
        const rms_difference *found = &report.outputs[k].between;
        rms_difference expected;
        int64_t beyond;
        OK(rms_compare(sides[0][k], sides[1][k], (rms_tolerance){0}, &expected, &beyond));
        CHECK(expected.unequal > 0 && found->unequal == expected.unequal);
        CHECK(found->count == expected.count && found->worst_index == expected.worst_index);
        CHECK(found->max_ulp == expected.max_ulp && found->bias_ulp == expected.bias_ulp);
        CHECK(strstr(found->worst_case, "rows 2100,"));
        rms_tensor_release(sides[0][k]);
        rms_tensor_release(sides[1][k]);
    }
    rms_tensor *const tensors[] = {base, x, weight, dy};
    for (int i = 0; i < 4; i++) rms_tensor_release(tensors[i]);
    for (int side = 0; side < 2; side++) rms_device_release(args.devices[side]);
}

static size_t bytes_beyond_the_inputs(int64_t rows) {
    rms_set_allocator(&(rms_allocator){allocate, release});
    rms_device *cpu = NULL;
    OK(rms_device_open("cpu", &cpu));
    rms_tensor *x = drawn(cpu, RMS_SHAPE(rows, 1024), 1), *weight = drawn(cpu, RMS_SHAPE(1024), 2);
    rms_check_args args = rms_check_defaults(cpu, cpu);
    args.x = args.dy = x;
    args.weight = weight;
    const size_t before = peak_bytes = live_bytes;
    rms_check_report report;
    OK(rms_check(&args, &report));
    CHECK(report.passed);
    rms_tensor_release(x);
    rms_tensor_release(weight);
    rms_device_release(cpu);
    rms_set_allocator(NULL);
    return peak_bytes - before;
}

TEST(more_rows_take_no_more_memory) {
    const size_t few = bytes_beyond_the_inputs(512), many = bytes_beyond_the_inputs(2048);
    CHECK_THAT(few > 0 && many < few + (1 << 20), "%zu bytes, then %zu", few, many);
}

static rms_status give_the_outline(void *user, const rms_tensor *outline, int64_t first,
                                   rms_shape shape, rms_tensor **piece) {
    (void)user, (void)shape;
    return rms_tensor_view(outline, rms_tensor_shape(outline), NULL, first, piece);
}

TEST(a_reader_must_give_what_is_asked_for) {
    rms_device *cpu = NULL;
    OK(rms_device_open("cpu", &cpu));
    rms_tensor *x = drawn(cpu, RMS_SHAPE(2, 3), 1);
    rms_difference difference;
    int64_t beyond;
    FAILS(rms_compare_from(give_the_outline, NULL, x, x, (rms_tolerance){0}, &difference, &beyond),
          RMS_ERROR_ARGUMENT, "the reader did not give f32 of shape [6]");
    rms_tensor_release(x);
    rms_device_release(cpu);
}
