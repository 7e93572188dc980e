/* The fields of an rms_call that the core derives from the caller's options. */
#include "affine_calls.h"
#include "limited.h"

#define X RMS_SHAPE(3, 8)
#define ROW RMS_SHAPE(8)

typedef struct rounding_case {
    rms_dtype weight, bias; /* RMS_DTYPE_NONE if the call lacks it */
    rms_dtype before_bias, before_activation;
} rounding_case;

static rms_tensor *converted(const rms_tensor *tensor, rms_dtype dtype) {
    rms_tensor *made = NULL;
    if (dtype) OK(rms_tensor_to(tensor, NULL, dtype, &made));
    return made;
}

TEST(an_early_rounding_goes_on_until_it_meets_another_dtype) {
    const rms_dtype none = RMS_DTYPE_NONE;
    const rounding_case cases[] = {
        {RMS_BF16, RMS_BF16, RMS_BF16, RMS_BF16}, {RMS_BF16, RMS_F32, RMS_BF16, none},
        {RMS_F32, RMS_BF16, none, none},          {none, RMS_BF16, RMS_BF16, RMS_BF16},
        {RMS_BF16, none, none, RMS_BF16},         {none, none, none, RMS_BF16}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        rms_args args = affine_call(limited_cpu(0), X, ROW, ROW);
        rms_tensor *weight = converted(args.tensors[RMS_WEIGHT], cases[i].weight);
        rms_tensor *bias = converted(args.tensors[RMS_BIAS], cases[i].bias);
        args.tensors[RMS_WEIGHT] = weight;
        args.tensors[RMS_BIAS] = bias;
        args.options[RMS_EARLY_ROUNDING] = RMS_BF16;
        OK(run_in(RMS_FORWARD, args));
        CHECK(limited_seen.latest.activation_rounding == none);

        args.options[RMS_ACTIVATION] = RMS_ACTIVATION_SILU;
        OK(run_in(RMS_FORWARD, args));
        CHECK(limited_seen.latest.bias_rounding == cases[i].before_bias);
        CHECK(limited_seen.latest.activation_rounding == cases[i].before_activation);
        rms_tensor_release(weight);
        rms_tensor_release(bias);
    }
}

TEST(a_factor_reaches_the_backend_as_an_f32_and_a_factor_of_1_not_at_all) {
    rms_args args = affine_call(limited_cpu(0), X, ROW, ROW);
    args.options[RMS_FACTOR] = 0.1;
    OK(run_in(RMS_FORWARD, args));
    CHECK(limited_seen.latest.factor == (double)0.1F);
    args.options[RMS_FACTOR] = 1;
    OK(run_in(RMS_FORWARD, args));
    CHECK(limited_seen.latest.factor == 0);
}
