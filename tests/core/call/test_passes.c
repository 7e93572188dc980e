/* A backward with a bias takes one pass or two. Either way it fails whole, or not at all. */
#include "affine_calls.h"
#include "limited.h"

#define X RMS_SHAPE(3, 5, 8)
#define FLAT RMS_SHAPE(8)
#define PER_SAMPLE RMS_SHAPE(3, 1, 8)

static int64_t backward_calls(rms_args args) {
    limited_seen = (limited_record){0};
    OK(run_in(RMS_BACKWARD, args));
    return limited_seen.calls;
}

TEST(dbias_gets_its_own_pass_only_if_it_sums_other_rows_than_dweight) {
    rms_device *device = limited_cpu(0);
    CHECK(backward_calls(affine_call(device, X, FLAT, RMS_SHAPE(1, 1, 8))) == 1);
    CHECK(backward_calls(affine_call(device, X, PER_SAMPLE, PER_SAMPLE)) == 1);
    CHECK(backward_calls(affine_call(device, X, (rms_shape){0}, PER_SAMPLE)) == 1);
    CHECK(backward_calls(affine_call(device, X, PER_SAMPLE, FLAT)) == 2);

    rms_args args = affine_call(device, X, FLAT, PER_SAMPLE);
    CHECK(backward_calls(args) == 2 && !limited_seen.latest.bias);
    args.tensors[RMS_DX] = args.tensors[RMS_DWEIGHT] = NULL;
    args.options[RMS_WEIGHT_OFFSET] = 1;
    CHECK(backward_calls(args) == 1 && !limited_seen.latest.weight);
}

TEST(a_bias_that_no_gradient_depends_on_is_left_out) {
    rms_args args = affine_call(limited_cpu(LACKS_ALL), X, FLAT, X);
    args.tensors[RMS_DBIAS] = NULL;
    CHECK(backward_calls(args) == 1 && !limited_seen.latest.bias);
}

TEST(an_f64_bias_gives_dx_the_precision_that_an_f64_weight_does) {
    rms_args args = affine_call(limited_cpu(0), X, FLAT, PER_SAMPLE);
    rms_args with_f64_weight = copy_of_call(args, NULL);
    rms_tensor *bias, *weight;
    OK(rms_tensor_to(args.tensors[RMS_BIAS], NULL, RMS_F64, &bias));
    OK(rms_tensor_to(args.tensors[RMS_WEIGHT], NULL, RMS_F64, &weight));
    args.tensors[RMS_BIAS] = bias;
    with_f64_weight.tensors[RMS_WEIGHT] = weight;
    OK(run_in(RMS_BACKWARD, args));
    OK(run_in(RMS_BACKWARD, with_f64_weight));
    CHECK(same_outputs(&args, &with_f64_weight));
    rms_tensor_release(bias);
    rms_tensor_release(weight);
}

/* Without the weight, the default row would be the bias's three dimensions. */
TEST(both_passes_have_the_same_rows) {
    rms_args args = affine_call(limited_cpu(0), X, FLAT, PER_SAMPLE);
    const rms_args with_axis = copy_of_call(args, NULL);
    args.options[RMS_AXIS] = NAN;
    run_both(args);
    run_both(with_axis);
    CHECK(same_outputs(&args, &with_axis));
}

TEST(dx_may_lie_over_either_input_of_both_passes) {
    for (int i = 0; i < 4; i++) {
        rms_args apart = affine_call(limited_cpu(0), X, FLAT, PER_SAMPLE);
        apart.options[RMS_ACTIVATION] = i % 2;
        rms_args in_place = copy_of_call(apart, NULL);
        in_place.tensors[RMS_DX] = in_place.tensors[i < 2 ? RMS_X : RMS_DY];
        OK(run_in(RMS_BACKWARD, apart));
        OK(run_in(RMS_BACKWARD, in_place));
        CHECK(same_outputs(&apart, &in_place));
    }
}

TEST(through_an_activation_a_sum_over_several_samples_comes_in_pieces_or_is_refused) {
    rms_args args = affine_call(limited_cpu(0), X, FLAT, PER_SAMPLE);
    args.options[RMS_ACTIVATION] = RMS_ACTIVATION_SILU;
    CHECK(backward_calls(args) == 4 && limited_seen.partial_sums == 3);

    /* The pass for dbias, which comes first, could run there. */
    rms_args refused = copy_of_call(args, limited_cpu(LACKS_PIECES));
    refused.options[RMS_ACCUMULATE] = true;
    FAILS(run_in(RMS_BACKWARD, refused), RMS_ERROR_UNSUPPORTED,
          "cannot compute dweight through an activation where the weight and the bias have");
    CHECK(same_outputs(&refused, &args));
    refused.options[RMS_ACCUMULATE] = false;
    refused.tensors[RMS_DWEIGHT] = NULL;
    CHECK(backward_calls(refused) == 2 && same_outputs(&refused, &args));
}

/* Only the second pass packs, since only it has dx. */
static rms_args call_with_a_hungry_second_pass(rms_device *device) {
    const rms_shape x = RMS_SHAPE(3, 100, 8);
    rms_args args = affine_call(device, x, FLAT, PER_SAMPLE);
    args.tensors[RMS_DX] = view_of(args.tensors[RMS_DX], x, STRIDES(800, 8, -1), 7);
    args.direction = RMS_BACKWARD;
    args.options[RMS_ACCUMULATE] = true;
    return args;
}

TEST(the_callers_scratch_serves_both_passes_and_is_checked_before_either) {
    mock.features |= RMS_FEATURE_BIAS;
    rms_device *device = device_named("mock");
    rms_args args = call_with_a_hungry_second_pass(device);
    const rms_args before = copy_of_call(args, device), cached = copy_of_call(args, device);
    OK(rms_scratch_size(&args, &args.scratch_size));
    const rms_tensor *arena = empty(device, RMS_F16, RMS_SHAPE(args.scratch_size / 2 + 1));
    args.scratch = rms_tensor_buffer(arena);

    rms_args bad = args;
    bad.scratch_size--;
    REFUSED(rms_run(&bad), "but the call needs");
    bad = args;
    bad.tensors[RMS_DBIAS] = NULL;
    bad.tensors[RMS_BIAS] = view_of(arena, PER_SAMPLE, NULL, 0);
    REFUSED(rms_run(&bad), "the scratch overlaps bias");
    CHECK(mock.launches == 0 && same_outputs(&args, &before));

    args.stream = &mock;
    OK(run_in(RMS_BACKWARD, cached));
    const long allocations = mock.allocations;
    OK(rms_run(&args));
    CHECK(mock.allocations == allocations && same_outputs(&args, &cached));
}

TEST(a_call_that_finds_no_memory_has_run_neither_pass) {
    int faults = 0;
    for (bool struck = true; struck; faults += struck) {
        const rms_args args = call_with_a_hungry_second_pass(limited_cpu(0));
        const rms_args before = copy_of_call(args, NULL);
        fault_arm(FAULT_ALLOCATION, faults, false);
        const rms_status status = rms_run(&args);
        struck = fault_disarm();
        CHECK(status == (struck ? RMS_ERROR_MEMORY : RMS_OK));
        CHECK_THAT(same_outputs(&args, &before) == struck, "after %d allocations", faults);
        release_all();
    }
    CHECK(faults > 0);
}
