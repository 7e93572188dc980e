/* Modulation and the channel axis: the calls that a backend gets for them, and that the bits are
 * the same whichever features it lacks. */
#include "affine_calls.h"
#include "limited.h"

#define MIB (INT64_C(1) << 20)

static const rms_shape none;

/* Runs a call on its own device and on cpu. Returns how many calls the backend got. */
static int64_t calls_for(rms_direction direction, rms_args args) {
    const rms_args on_cpu = copy_of_call(args, device_named("cpu"));
    limited_seen = (limited_record){0};
    OK(run_in(direction, args));
    OK(run_in(direction, on_cpu));
    CHECK(same_outputs(&args, &on_cpu));
    return limited_seen.calls;
}

TEST(a_backend_without_modulation_gets_a_call_for_each_sample) {
    const struct {
        rms_shape weight;
        int64_t samples;
    } cases[] = {{RMS_SHAPE(8), 1},
                 {RMS_SHAPE(1, 1, 8), 1},
                 {RMS_SHAPE(3, 1, 8), 3},
                 {RMS_SHAPE(3, 5, 8), 15},
                 {RMS_SHAPE(5, 8), 5}};
    for (int i = 0; i < LENGTH(cases); i++) {
        const rms_shape x = RMS_SHAPE(3, 5, 8), weight = cases[i].weight;
        for (rms_direction direction = RMS_FORWARD; direction <= RMS_BACKWARD; direction++) {
            CHECK(calls_for(direction, affine_call(limited_cpu(0), x, weight, weight)) == 1);
            const rms_args args = affine_call(limited_cpu(LACKS_ALL), x, weight, weight);
            CHECK_THAT(calls_for(direction, args) == cases[i].samples, "case %d", i);
            CHECK(limited_seen.latest.rows == 15 / cases[i].samples);
        }
    }
}

/* Such a weight steps through all rows as through one axis, but dweight has a row for each sample.
 */
TEST(samples_stay_apart_where_the_weight_repeats_through_a_stride_of_zero) {
    const rms_shape weight = RMS_SHAPE(3, 1, 8);
    rms_args args = affine_call(limited_cpu(0), RMS_SHAPE(3, 5, 8), weight, none);
    args.tensors[RMS_WEIGHT] = view_of(args.tensors[RMS_WEIGHT], weight, STRIDES(0, 0, 1), 0);
    CHECK(calls_for(RMS_FORWARD, args) == 1 && limited_seen.latest.sample_rows == 5);
    CHECK(calls_for(RMS_BACKWARD, args) == 1 && limited_seen.latest.sample_rows == 5);
}

/* --- Every pattern of broadcasting over seven leading axes of size 2 --- */

enum { LEADING = RMS_MAX_RANK - 1, ROWS = 1 << LEADING, ALL_AXES = ROWS - 1, WIDTH = 3 };

static rms_shape shape_with_axes(axis_set axes) {
    rms_shape shape = {.rank = RMS_MAX_RANK, .dims[LEADING] = WIDTH};
    for (int axis = 0; axis < LEADING; axis++) shape.dims[axis] = has_axis(axes, axis) ? 2 : 1;
    return shape;
}

/* Broadcasts a tensor to x's shape, and copies it to [samples, rows, WIDTH], where `axes` count the
 * samples. */
static rms_tensor *by_samples(const rms_tensor *tensor, axis_set axes) {
    int64_t strides[RMS_MAX_RANK] = {[LEADING] = 1};
    const int sample_axes = __builtin_popcount(axes);
    for (int axis = 0, front = 0, back = sample_axes; axis < LEADING; axis++) {
        const bool repeats = rms_tensor_shape(tensor).dims[axis] == 1;
        strides[has_axis(axes, axis) ? front++ : back++] =
            repeats ? 0 : rms_tensor_strides(tensor)[axis];
    }
    const rms_tensor *copy = packed_copy(view_of(tensor, shape_with_axes(ALL_AXES), strides, 0));
    return view_of(copy, RMS_SHAPE(1 << sample_axes, ROWS >> sample_axes, WIDTH), NULL, 0);
}

/* Makes the call again on cpu with two leading axes, and with a row of the other affine operand for
 * each row of x. */
static bool agrees_with_two_axes(const rms_args *done, rms_role gradient, axis_set axes) {
    const rms_args on_cpu = copy_of_call(*done, device_named("cpu"));
    const rms_role affine = rms_roles[gradient].like;
    const rms_shape per_sample = RMS_SHAPE(1 << __builtin_popcount(axes), 1, WIDTH);
    rms_args again = on_cpu;
    EACH_ROLE (r) {
        if (!on_cpu.tensors[r]) continue;
        again.tensors[r] = r == affine || r == gradient
                               ? view_of(on_cpu.tensors[r], per_sample, NULL, 0)
                               : by_samples(on_cpu.tensors[r], axes);
        if (rms_roles[r].is_output) again.tensors[r] = empty_like(again.tensors[r]);
    }
    run_both(again);
    return same_values(again.tensors[gradient], on_cpu.tensors[gradient]) &&
           same_values(again.tensors[RMS_Y], by_samples(on_cpu.tensors[RMS_Y], axes)) &&
           same_values(again.tensors[RMS_DX], by_samples(on_cpu.tensors[RMS_DX], axes));
}

TEST(any_pattern_of_broadcasting_sums_the_right_rows_in_their_order) {
    seed_draws(1);
    for (axis_set weight = 0; weight <= ALL_AXES; weight++) {
        const axis_set biases[] = {weight, ALL_AXES & ~weight, (axis_set)draw(0, ALL_AXES)};
        const axis_set bias = biases[draw(0, 2)];
        const int lacks = draw(0, 1) ? 0 : (int)draw(0, LACKS_ALL);
        rms_args args = affine_call(limited_cpu(lacks), shape_with_axes(ALL_AXES),
                                    shape_with_axes(weight), shape_with_axes(bias));
        if (bias == weight || !(lacks & LACKS_PIECES))
            args.options[RMS_ACTIVATION] = (double)draw(0, 1);
        /* With dy's axes in reverse order, no two of them merge. */
        if (draw(0, 1))
            args.tensors[RMS_DY] = view_of(args.tensors[RMS_DY], shape_with_axes(ALL_AXES),
                                           STRIDES(3, 6, 12, 24, 48, 96, 192, 1), 0);
        run_both(args);
        CHECK_THAT(agrees_with_two_axes(&args, RMS_DWEIGHT, weight) &&
                       agrees_with_two_axes(&args, RMS_DBIAS, bias),
                   "the weight has axes %#x and the bias %#x, on %d", weight, bias, lacks);
        release_all();
    }
}

/* --- A channel axis --- */

static rms_args image_call(rms_device *device, rms_shape x, rms_shape affine) {
    rms_args args = affine_call(device, x, affine, affine);
    args.options[RMS_AXIS] = NAN;
    args.options[RMS_CHANNEL_AXIS] = 1;
    return args;
}

TEST(an_image_reaches_a_backend_where_it_lies_or_else_packed) {
    const rms_shape x = RMS_SHAPE(2, 6, 3, 4);
    const rms_shape weights[] = {RMS_SHAPE(6), RMS_SHAPE(6, 1, 1), RMS_SHAPE(2, 6, 1, 1)};
    for (int i = 0; i < LENGTH(weights); i++) {
        for (rms_direction direction = RMS_FORWARD; direction <= RMS_BACKWARD; direction++) {
            CHECK(calls_for(direction, image_call(limited_cpu(0), x, weights[i])) == 1);
            CHECK(limited_seen.channels_first_calls == 1);
            CHECK(limited_seen.latest.rows == 24 && limited_seen.latest.width == 6);
            const int64_t calls =
                calls_for(direction, image_call(limited_cpu(LACKS_MODULATION), x, weights[i]));
            CHECK(calls == (i == 2 ? 2 : 1) && limited_seen.channels_first_calls == calls);
            rms_device *packing = limited_cpu(LACKS_CHANNELS_FIRST);
            CHECK(calls_for(direction, image_call(packing, x, weights[i])) == 1);
            CHECK(limited_seen.channels_first_calls == 0);
        }
    }
}

/* --- Batches that are empty, and large --- */

TEST(a_sample_without_rows_has_gradients_of_zeros) {
    rms_device *device = limited_cpu(0);
    limited_seen.calls = 0;
    const rms_shape weight = RMS_SHAPE(3, 1, 8);
    const rms_shape biases[] = {weight, RMS_SHAPE(8)};
    for (int i = 0; i < LENGTH(biases); i++) {
        rms_args args = affine_call(device, RMS_SHAPE(3, 0, 8), weight, biases[i]);
        const rms_args before = copy_of_call(args, device);
        args.direction = RMS_BACKWARD;
        args.options[RMS_ACCUMULATE] = true;
        OK(rms_scratch_size(&args, &args.scratch_size));
        CHECK(args.scratch_size == 0);
        run_both(args);
        CHECK(same_values(args.tensors[RMS_DWEIGHT], before.tensors[RMS_DWEIGHT]));
        CHECK(same_values(args.tensors[RMS_DBIAS], before.tensors[RMS_DBIAS]));
        args.options[RMS_ACCUMULATE] = false;
        run_both(args);
        CHECK(filled_with(args.tensors[RMS_DWEIGHT], 0) && filled_with(args.tensors[RMS_DBIAS], 0));
    }
    run_both(affine_call(device, RMS_SHAPE(0, 5, 8), RMS_SHAPE(0, 1, 8), RMS_SHAPE(0, 5, 8)));
    const rms_args image = image_call(device, RMS_SHAPE(2, 6, 0, 4), RMS_SHAPE(6, 1, 1));
    run_both(image);
    CHECK(filled_with(image.tensors[RMS_DBIAS], 0) && limited_seen.calls == 0);
}

/* x and dy are windows on a few values, with elements that are not adjacent. The gradients of 16
 * bits are packed too. */
static rms_args call_that_packs(int lacks, int64_t samples, int64_t rows) {
    rms_device *device = limited_cpu(lacks | LACKS_CHANNELS_FIRST);
    const rms_shape affine = RMS_SHAPE(samples, 1, 256), x = RMS_SHAPE(samples, rows, 256);
    rms_args args = affine_call(device, affine, affine, affine);
    const rms_tensor *values = randn(device, RMS_F32, RMS_SHAPE(samples * rows + 768), 1);
    args.direction = RMS_BACKWARD;
    args.tensors[RMS_X] = view_of(values, x, STRIDES(rows, 1, 2), 0);
    args.tensors[RMS_DY] = view_of(values, x, STRIDES(rows, 1, 3), 0);
    args.tensors[RMS_DBIAS] = randn(device, RMS_BF16, affine, 2);
    args.tensors[RMS_Y] = args.tensors[RMS_DX] = NULL;
    args.options[RMS_ACCUMULATE] = true;
    return args;
}

/* A piece of these has room for 2048 rows. */
TEST(a_piece_of_a_large_packing_holds_whole_samples_or_lies_within_one) {
    const struct {
        int lacks;
        int64_t samples, rows, calls, partial_sums;
    } cases[] = {{0, 25, 100, 2, 0},
                 {LACKS_PIECES, 25, 100, 2, 0},
                 {0, 2, 2100, 4, 4},
                 {LACKS_MODULATION, 2, 2100, 4, 4},
                 {LACKS_PIECES, 2, 2100, 2, 0}};
    for (int i = 0; i < LENGTH(cases); i++) {
        const rms_args args = call_that_packs(cases[i].lacks, cases[i].samples, cases[i].rows);
        CHECK_THAT(calls_for(RMS_BACKWARD, args) == cases[i].calls, "case %d", i);
        CHECK_THAT(limited_seen.partial_sums == cases[i].partial_sums, "case %d", i);
        release_all();
    }
    const rms_args many = call_that_packs(LACKS_PIECES, 200, 100);
    int64_t bytes;
    OK(rms_scratch_size(&many, &bytes));
    CHECK(bytes > 3 * MIB && bytes < 5 * MIB);
}
