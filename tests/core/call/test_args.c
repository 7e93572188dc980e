/* A call as data: its defaults, and structs of other versions. */
#include <rmsnorm/args.h>

#include "fixtures.h"

static rms_args with_dtypes(rms_dtype x, rms_dtype weight, rms_dtype residual) {
    rms_device *cpu = device_named("cpu");
    rms_args args = rms_args_defaults();
    args.tensors[RMS_X] = randn(cpu, x, RMS_SHAPE(2, 3, 4), 1);
    if (weight) args.tensors[RMS_WEIGHT] = randn(cpu, weight, RMS_SHAPE(3, 4), 2);
    if (residual) args.tensors[RMS_RESIDUAL] = randn(cpu, residual, RMS_SHAPE(2, 3, 4), 3);
    return args;
}

TEST(outputs_get_their_default_dtypes) {
    static const struct {
        rms_dtype x, weight, residual, sum, dweight;
    } cases[] = {
        {RMS_BF16, 0, 0, 0, 0},
        {RMS_BF16, RMS_BF16, RMS_BF16, RMS_BF16, RMS_F32},
        {RMS_F32, RMS_F16, RMS_BF16, RMS_F32, RMS_F32},
        {RMS_F16, RMS_F64, RMS_BF16, RMS_F32, RMS_F64},
        {RMS_F64, RMS_F32, RMS_F16, RMS_F64, RMS_F64},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        rms_args args = with_dtypes(cases[i].x, cases[i].weight, cases[i].residual);
        OK(rms_resolve(&args));
        CHECK(args.dtypes[RMS_Y] == cases[i].x && args.dtypes[RMS_DX] == cases[i].x);
        CHECK(args.dtypes[RMS_SUM] == cases[i].sum && args.dtypes[RMS_DWEIGHT] == cases[i].dweight);
        CHECK(args.options[RMS_AXIS] == (cases[i].weight ? -2 : -1));
    }
}

TEST(resolving_keeps_what_the_caller_chose_and_refuses_bad_values) {
    rms_args args = with_dtypes(RMS_BF16, RMS_BF16, 0);
    args.dtypes[RMS_Y] = args.dtypes[RMS_SUM] = RMS_F16;
    args.dtypes[RMS_DX] = RMS_F64;
    args.options[RMS_AXIS] = 1;
    args.options[RMS_EARLY_ROUNDING] = RMS_F32;
    OK(rms_resolve(&args));
    CHECK(args.dtypes[RMS_Y] == RMS_F16 && args.dtypes[RMS_DWEIGHT] == RMS_F64);
    CHECK(!args.dtypes[RMS_SUM] && args.options[RMS_EARLY_ROUNDING] == 0);
    CHECK(args.options[RMS_AXIS] == -2);

    args.options[RMS_AXIS] = 3;
    REFUSED(rms_resolve(&args), "has no axis 3");
    args.options[RMS_AXIS] = -1.5;
    REFUSED(rms_resolve(&args), "has no axis -1.5");
    args.options[RMS_AXIS] = -2;
    args.dtypes[RMS_Y] = (rms_dtype)7;
    REFUSED(rms_resolve(&args), "dtype 0x7");
    for (int i = 0; i < 3; i++) {
        args.options[RMS_EARLY_ROUNDING] = VALUES(NAN, -1, 1e300)[i];
        REFUSED(rms_resolve(&args), "is not an rms_dtype");
    }
    args.options[RMS_EARLY_ROUNDING] = 0;
    REFUSED(rms_resolve(NULL), "args is NULL");
    args.tensors[RMS_X] = NULL;
    REFUSED(rms_resolve(&args), "x is NULL");
    REFUSED(rms_args_follow(&args, rms_convention_named("t5")), "x is NULL");
}

TEST(conventions_by_name) {
    static const struct {
        const char *name;
        rms_dtype x, weight, rounding, y;
        double offset;
    } cases[] = {
        {"plain", RMS_BF16, 0, 0, RMS_BF16, 0},
        {"llama", RMS_BF16, RMS_F32, RMS_BF16, RMS_F32, 0},
        {"gemma", RMS_F16, RMS_F32, 0, RMS_F16, 1},
        {"t5", RMS_F32, RMS_F16, RMS_F16, RMS_F16, 0},
        {"t5", RMS_F64, RMS_F32, 0, RMS_F64, 0},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        rms_args args = with_dtypes(cases[i].x, cases[i].weight, 0);
        OK(rms_args_follow(&args, rms_convention_named(cases[i].name)));
        CHECK(args.options[RMS_EARLY_ROUNDING] == cases[i].rounding);
        CHECK(args.dtypes[RMS_Y] == cases[i].y &&
              args.options[RMS_WEIGHT_OFFSET] == cases[i].offset);
    }
    CHECK(!rms_convention_named("mamba") && !rms_convention_named(NULL));
    CHECK(rms_dtype_named("BFloat16") == RMS_BF16 && rms_dtype_named("f8") == RMS_DTYPE_NONE);
    rms_args args = with_dtypes(RMS_F32, 0, 0);
    REFUSED(rms_args_follow(&args, NULL), "convention is NULL");
    REFUSED(rms_args_follow(NULL, NULL), "args is NULL");
}

TEST(following_a_convention_leaves_the_axis_as_it_was_given) {
    rms_args args = with_dtypes(RMS_F32, 0, 0);
    OK(rms_args_follow(&args, rms_convention_named("plain")));
    CHECK(isnan(args.options[RMS_AXIS]));
    args.options[RMS_AXIS] = 1;
    OK(rms_args_follow(&args, rms_convention_named("plain")));
    CHECK(args.options[RMS_AXIS] == 1);
}

TEST(a_resolved_call_says_which_axes_each_operand_is_broadcast_over) {
    rms_args args = with_dtypes(RMS_F32, 0, 0);
    args.tensors[RMS_WEIGHT] = randn(device_named("cpu"), RMS_F32, RMS_SHAPE(4), 2);
    norm_call call;
    call_shape shape;
    OK(rms_call_from_args(&args, &call));
    OK(rms_call_resolve(&call, &shape));
    CHECK(shape.outer_rank == 2 && shape.normalized_rank == 1 && shape.rows == 6 &&
          shape.width == 4);
    EACH_ROLE (r) CHECK(shape.broadcast_axes[r] == (is_broadcast(r) ? 3 : 0));
    CHECK(shape.modulated_axes == 0);

    /* With the channels moved last, x is [2, 4, 3]. */
    call.options = (call_options){.channel_axis = 1};
    call.tensors[RMS_WEIGHT] = empty(device_named("cpu"), RMS_F32, RMS_SHAPE(2, 3, 1));
    call.tensors[RMS_BIAS] = empty(device_named("cpu"), RMS_F32, RMS_SHAPE(3, 4));
    OK(rms_call_resolve(&call, &shape));
    CHECK(shape.rows == 8 && shape.width == 3 && shape.modulated_axes == 3);
    CHECK(shape.broadcast_axes[RMS_WEIGHT] == 2 && shape.broadcast_axes[RMS_BIAS] == 1);
    CHECK(real_axis(&shape, 0) == 0 && real_axis(&shape, 1) == 2 && real_axis(&shape, 2) == 1);
}

TEST(resolving_names_the_row_and_clears_options_that_change_nothing) {
    rms_args args = with_dtypes(RMS_BF16, 0, 0);
    args.options[RMS_CHANNEL_AXIS] = 1;
    args.options[RMS_FACTOR] = args.options[RMS_GROUPS] = 1;
    OK(rms_resolve(&args));
    CHECK(args.options[RMS_CHANNEL_AXIS] == -2 && isnan(args.options[RMS_AXIS]));
    CHECK(args.options[RMS_FACTOR] == 0 && args.options[RMS_GROUPS] == 0);
    CHECK(!args.dtypes[RMS_DBIAS]);
    OK(rms_resolve(&args));
    CHECK(args.options[RMS_CHANNEL_AXIS] == -2);
    args.options[RMS_CHANNEL_AXIS] = 0.5;
    REFUSED(rms_resolve(&args), "channel_axis is 0.5, which is not an axis");

    for (int i = 0; i < LENGTH(dtypes); i++) {
        args = with_dtypes(RMS_BF16, 0, 0);
        args.tensors[RMS_BIAS] = empty(device_named("cpu"), dtypes[i], RMS_SHAPE(3, 4));
        OK(rms_resolve(&args));
        CHECK(args.options[RMS_AXIS] == -2 && args.dtypes[RMS_Y] == RMS_BF16);
        CHECK(args.dtypes[RMS_DBIAS] == (dtypes[i] == RMS_F64 ? RMS_F64 : RMS_F32));
    }
}

TEST(a_bias_widens_y_where_the_weight_may) {
    rms_args args = with_dtypes(RMS_BF16, RMS_BF16, 0);
    args.tensors[RMS_BIAS] = empty(device_named("cpu"), RMS_F32, RMS_SHAPE(3, 4));
    OK(rms_args_follow(&args, rms_convention_named("t5")));
    CHECK(args.dtypes[RMS_Y] == RMS_F32);
    OK(rms_args_follow(&args, rms_convention_named("gemma")));
    CHECK(args.dtypes[RMS_Y] == RMS_BF16);
}

TEST(backward_takes_the_options_of_a_forward_with_an_exact_sum) {
    rms_args args = with_dtypes(RMS_BF16, 0, 0);
    args.tensors[RMS_DY] = args.tensors[RMS_X];
    args.tensors[RMS_Y] = args.tensors[RMS_DX] = empty_like(args.tensors[RMS_X]);
    args.options[RMS_EXACT_SUM] = true;
    REFUSED(rms_run(&args), "exact_sum is set, but there is no residual");
    args.direction = RMS_BACKWARD;
    OK(rms_run(&args));
}

TEST(one_description_runs_in_both_directions) {
    rms_args args = with_dtypes(RMS_F32, RMS_F32, 0);
    const rms_tensor *x = args.tensors[RMS_X], *weight = args.tensors[RMS_WEIGHT];
    rms_tensor *y = empty_like(x), *dx = empty_like(x), *dweight = empty_like(weight);
    OK(forward(x, weight, y));
    OK(backward(x, weight, x, dx, dweight));
    args.tensors[RMS_DY] = x;
    args.tensors[RMS_Y] = empty_like(x);
    args.tensors[RMS_DX] = empty_like(x);
    args.tensors[RMS_DWEIGHT] = empty_like(weight);
    OK(rms_run(&args));
    CHECK(same_values(args.tensors[RMS_Y], y) && !same_values(args.tensors[RMS_DX], dx));
    args.direction = RMS_BACKWARD;
    args.options[RMS_EARLY_ROUNDING] = RMS_BF16;
    OK(rms_scratch_size(&args, &args.scratch_size));
    OK(rms_run(&args));
    CHECK(same_values(args.tensors[RMS_DX], dx) && same_values(args.tensors[RMS_DWEIGHT], dweight));
    REFUSED(rms_run(NULL), "args is NULL");
    REFUSED(rms_scratch_size(&args, NULL), "bytes is NULL");
}

TEST(what_only_a_later_version_knows_is_refused) {
    const rms_args usual = with_dtypes(RMS_F32, 0, 0);
    rms_args later[3] = {usual, usual, usual};
    later[0].tensors[RMS_ROLES] = usual.tensors[RMS_X];
    later[1].options[RMS_OPTIONS] = 1;
    later[2].direction = (rms_direction)2;
    for (int i = 0; i < 3; i++) {
        FAILS(rms_run(&later[i]), RMS_ERROR_UNSUPPORTED, "does not have");
        FAILS(rms_resolve(&later[i]), RMS_ERROR_UNSUPPORTED, "does not have");
    }
    later[0] = usual;
    rms_tensor *out = empty_like(usual.tensors[RMS_X]);
    rms_forward_args ahead = rms_forward_defaults(usual.tensors[RMS_X], NULL, out);
    rms_backward_args back = rms_backward_defaults(ahead.x, NULL, ahead.x, out, NULL);
    ahead.reserved[2] = back.reserved[3] = 1;
    FAILS(rms_forward(&ahead), RMS_ERROR_UNSUPPORTED, "does not have");
    FAILS(rms_backward(&back), RMS_ERROR_UNSUPPORTED, "does not have");
    FAILS(rms_args_follow(&later[0], &(rms_convention){.reserved = {1}}), RMS_ERROR_UNSUPPORTED,
          "does not have");
    CHECK(rms_dtype_named(NULL) == RMS_DTYPE_NONE);

    struct {
        rms_convention known;
        int64_t added;
    } longer = {*rms_convention_named("llama"), 0};
    OK(rms_args_follow_sized(sizeof longer, &later[0], &longer.known));
    longer.added = 1;
    FAILS(rms_args_follow_sized(sizeof longer, &later[0], &longer.known), RMS_ERROR_UNSUPPORTED,
          "does not have");
}
