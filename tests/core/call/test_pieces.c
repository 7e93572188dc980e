/* Packing takes bounded scratch, and leaves the bits alone. */
#include "limited.h"

#define MIB (INT64_C(1) << 20)

static int64_t scratch_of(const rms_backward_args *args) {
    int64_t bytes = -1;
    OK(rms_backward_scratch_size(args, &bytes));
    return bytes;
}

TEST(a_broadcast_operand_is_packed_as_one_row) {
    for (int b = 0; b < LENGTH(backends); b++) {
        rms_device *device = device_named(backends[b]);
        const rms_shape shape = RMS_SHAPE(5, 40, 64);
        const rms_tensor *x = randn(device, RMS_F32, shape, 1);
        const rms_tensor *weight = randn(device, RMS_F32, RMS_SHAPE(64), 2);
        const rms_tensor *dy = view_of(weight, shape, STRIDES(0, 0, 0), 3);
        rms_backward_args spread =
            rms_backward_defaults(x, weight, dy, empty_like(x), empty_like(weight));
        rms_backward_args packed =
            rms_backward_defaults(x, weight, packed_copy(dy), empty_like(x), empty_like(weight));
        CHECK(scratch_of(&spread) == scratch_of(&packed) + INT64_C(64) * 4);
        OK(rms_backward(&spread));
        OK(rms_backward(&packed));
        CHECK(same_values(spread.dx, packed.dx) && same_values(spread.dweight, packed.dweight));
    }
}

/* The last axis has the largest stride, so rows are not adjacent elements. Drawing so many values
 * would be slow, so they repeat, with a period that is a prime. */
static rms_tensor *channels_first(rms_device *device, rms_dtype dtype, rms_shape shape, int seed) {
    const int64_t *dims = shape.dims;
    const int64_t period = 70039, repeats = dims[0] * dims[1] * dims[2] / period + 1;
    const rms_tensor *drawn = randn(device, dtype, RMS_SHAPE(period), (uint64_t)seed);
    const rms_tensor *values =
        packed_copy(view_of(drawn, RMS_SHAPE(repeats, period), STRIDES(0, 1), 0));
    return view_of(values, shape, STRIDES(dims[1], 1, dims[0] * dims[1]), 0);
}

TEST(scratch_does_not_grow_with_a_strided_tensor) {
    for (int b = 0; b < LENGTH(backends); b++) {
        rms_device *device = device_named(backends[b]);
        const rms_tensor *weight = randn(device, RMS_F32, RMS_SHAPE(64), 2);
        const rms_tensor *values = empty(device, RMS_F32, RMS_SHAPE(200000));
        const rms_shape shape = RMS_SHAPE(30000, 30000, 64);
        const rms_tensor *x = view_of(values, shape, STRIDES(1, 1, 2), 0);
        rms_backward_args args = rms_backward_defaults(x, weight, x, NULL, empty_like(weight));
        if (b == 0) CHECK(scratch_of(&args) <= 5 * MIB); /* only cpu takes dweight in pieces */

        x = view_of(values, RMS_SHAPE(3, 50000, 64), STRIDES(1, 1, 2), 0);
        args =
            rms_backward_defaults(x, weight, x, empty(device, RMS_F16, rms_tensor_shape(x)), NULL);
        CHECK(scratch_of(&args) <= (b == 0 ? 5 : 33) * MIB);
    }
}

static void compare_with_packed(rms_device *device, rms_dtype dtype, rms_shape shape) {
    const rms_tensor *x = channels_first(device, dtype, shape, 1);
    const rms_tensor *dy = channels_first(device, dtype, shape, 2);
    const rms_tensor *weight = randn(device, dtype, RMS_SHAPE(shape.dims[2]), 3);
    rms_backward_args cut = rms_backward_defaults(
        x, weight, dy, channels_first(device, dtype, shape, 4), packed_copy(weight));
    rms_backward_args whole = rms_backward_defaults(packed_copy(x), weight, packed_copy(dy),
                                                    empty_like(x), packed_copy(weight));
    cut.accumulate = whole.accumulate = shape.dims[0] % 2;
    CHECK(scratch_of(&cut) < 3 * rms_tensor_count(x) * rms_dtype_size(dtype));
    OK(rms_backward(&cut));
    OK(rms_backward(&whole));
    CHECK_THAT(same_values(cut.dx, whole.dx) && same_values(cut.dweight, whole.dweight),
               "backward, %s, %s, %s", rms_device_name(device), rms_dtype_name(dtype),
               rms_shape_format(shape).text);

    OK(forward(whole.x, weight, whole.dx));
    OK(forward(x, weight, (rms_tensor *)x));
    CHECK(same_values(x, whole.dx));
    release_all();
}

/* Pieces end inside dweight's blocks and at their ends, on either outer axis. cpu takes most of
 * these operands where they lie, so every other call goes to a device that needs them packed. */
TEST(pieces_give_the_bits_of_one_call) {
    const rms_shape shapes[] = {RMS_SHAPE(3, 701, 500), RMS_SHAPE(150, 7, 1030),
                                RMS_SHAPE(1, 70001, 17), RMS_SHAPE(2, 2, 300000)};
    for (int i = 0; i < LENGTH(shapes); i++) {
        limited_seen.partial_sums = 0;
        for (int d = 0; d < LENGTH(dtypes); d++) {
            const bool packs = (i + d) % 2;
            compare_with_packed(packs ? limited_cpu(LACKS_CHANNELS_FIRST) : device_named("cpu"),
                                dtypes[d], shapes[i]);
        }
        CHECK(limited_seen.partial_sums > 0);
    }
    compare_with_packed(device_named("reference"), RMS_F32, shapes[0]);
}

TEST(a_device_gets_pieces_too) {
    rms_device *device = device_named("mock");
    const rms_shape shape = RMS_SHAPE(3, 1500, 1000);
    const rms_tensor *x = channels_first(device, RMS_F64, shape, 1), *packed = packed_copy(x);
    rms_tensor *cut = empty_like(x), *whole = empty_like(x);
    const long before = mock.launches;
    OK(forward(x, NULL, cut));
    CHECK(mock.launches == before + 2);
    OK(forward(packed, NULL, whole));
    CHECK(same_values(cut, whole));
}
