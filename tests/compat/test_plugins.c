/* The example plugin of each release serves the calls that the core can break down for it.
 * It is never given the others. */
#include "affine_calls.h"

static const char *const old_plugins[] = {OLD_PLUGINS};

static rms_args call_on(const char *plugin, rms_shape weight, int channel_axis) {
    rms_args args = affine_call(device_named(plugin), RMS_SHAPE(2, 3, 4), weight, (rms_shape){0});
    args.options[RMS_AXIS] = channel_axis ? NAN : -1;
    args.options[RMS_CHANNEL_AXIS] = channel_axis;
    return args;
}

static bool is_close(const rms_tensor *tensor, const rms_tensor *exact) {
    const double *values = values_of(tensor), *expected = values_of(exact);
    bool close = rms_tensor_count(tensor) > 0;
    for (int64_t i = 0; i < rms_tensor_count(tensor); i++)
        close &= fabs(values[i] - expected[i]) < 1e-5;
    return close;
}

TEST(a_channel_axis_and_modulation_are_served) {
    const struct {
        rms_shape weight;
        int channel_axis;
    } cases[] = {
        {RMS_SHAPE(3), 1}, {RMS_SHAPE(2, 3, 1), 1}, {RMS_SHAPE(2, 1, 4), 0}, {RMS_SHAPE(3, 4), 0}};
    for (int i = 0; i < LENGTH(old_plugins) * LENGTH(cases); i++) {
        const int c = i % LENGTH(cases);
        const rms_args old =
            call_on(old_plugins[i / LENGTH(cases)], cases[c].weight, cases[c].channel_axis);
        const rms_args exact = copy_of_call(old, device_named("reference"));
        run_both(old);
        run_both(exact);
        EACH_OUTPUT (r) {
            if (old.tensors[r])
                CHECK_THAT(is_close(old.tensors[r], exact.tensors[r]), "case %d: %s", i,
                           role_name(r));
        }
    }
}

TEST(the_epilogue_and_the_statistic_are_refused) {
    for (int i = 0; i < LENGTH(old_plugins); i++) {
        rms_args args = call_on(old_plugins[i], RMS_SHAPE(4), 0);
        const rms_args before = copy_of_call(args, NULL);
        args.tensors[RMS_BIAS] = args.tensors[RMS_WEIGHT];
        args.options[RMS_STATISTIC] = RMS_STATISTIC_L2;
        args.options[RMS_FACTOR] = 2;
        args.options[RMS_ACTIVATION] = RMS_ACTIVATION_SILU;
        const char *const words = "does not support bias, l2, factor, activation";
        FAILS(run_in(RMS_FORWARD, args), RMS_ERROR_UNSUPPORTED, words);
        FAILS(run_in(RMS_BACKWARD, args), RMS_ERROR_UNSUPPORTED, words);
        CHECK(same_outputs(&args, &before));
    }
}
