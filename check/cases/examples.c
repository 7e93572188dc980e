#include "check/cases/examples.h"

#include <math.h>

static const double ones[] = {1, 1, 1, 1}, counting[] = {1, 2, 3, 4};

/* The weight and dy are ones. */
static case_spec example(rms_direction direction, rms_dtype dtype, int64_t rows, int64_t width,
                         const double *x) {
    const case_spec spec = with_input(simple_case(direction, dtype, rows, width), RMS_X, x);
    return with_input(with_input(spec, RMS_WEIGHT, ones), RMS_DY, ones);
}

/* Says what kind the given values are, so that only a backend that promises the full range gets
 * the example. */
static case_spec marked_as(case_spec spec, case_values values) {
    spec.values = values;
    return spec;
}

static void add_example(case_list *list, const char *title, case_spec spec) {
    spec.title = title;
    add_case(list, spec);
}

static void add_range_examples(case_list *list) {
    static const double large[] = {300, 300}, huge[] = {1e20, 1e20, 3e38, 3e38};
    static const double tiny[] = {1e-30, 1e-30}, non_finite[] = {INFINITY, 1, NAN, 1, 0, 0};
    add_example(list, "statistics need more than 16 bits",
                example(RMS_FORWARD, RMS_F16, 1, 2, large));
    add_example(list, "squares may overflow f32",
                marked_as(example(RMS_FORWARD, RMS_F32, 2, 2, huge), VALUES_EXTREME_X));
    add_example(
        list, "squares may underflow f32",
        with_eps(marked_as(example(RMS_FORWARD, RMS_F32, 1, 2, tiny), VALUES_EXTREME_X), 0));
    add_example(list, "NaN and infinity stay in their rows",
                marked_as(example(RMS_FORWARD, RMS_F32, 3, 2, non_finite), VALUES_NON_FINITE));

    static const double root_of_eps[] = {1e-3};
    const case_spec small = example(RMS_FORWARD, RMS_F32, 1, 1, root_of_eps);
    add_example(list, "eps is added under the root", small);
    add_example(list, "eps is the caller's", with_eps(small, 1e-5));
}

static void add_rounding_examples(case_list *list) {
    static const double weight[] = {1.015625, 1.015625};
    case_spec pair = example(RMS_FORWARD, RMS_BF16, 1, 2, counting);
    add_example(list, "bf16 rounds to nearest", pair);
    pair = with_input(pair, RMS_WEIGHT, weight);
    add_example(list, "y is rounded once", pair);
    pair.options.early_rounding = RMS_BF16;
    add_example(list, "early rounding comes before the weight", pair);

    /* These are added to ones, where an ulp of bf16 is 2^-7. */
    static const double over_half_an_ulp[] = {0x3p-9}, half_an_ulp[] = {0x1p-8, 0x1p-8, 0x1p-8, 0};
    const case_spec one = with_residual(example(RMS_FORWARD, RMS_BF16, 1, 1, ones));
    add_example(list, "the sum rounds to nearest", with_input(one, RMS_RESIDUAL, over_half_an_ulp));
    const case_spec ties = with_input(with_residual(example(RMS_FORWARD, RMS_BF16, 1, 4, ones)),
                                      RMS_RESIDUAL, half_an_ulp);
    add_example(list, "a bf16 sum is normalized as stored", ties);
    add_example(list, "an f32 sum is normalized as stored", with_dtype(ties, RMS_SUM, RMS_F32));
    add_example(list, "an exact sum is normalized before it is rounded",
                with_dtype(with_exact_sum(ties), RMS_Y, RMS_F32));
}

static void add_gradient_examples(case_list *list) {
    static const double weight[] = {2, 3}, only_first[] = {1, 0, 0, 0};
    case_spec pair = example(RMS_BACKWARD, RMS_F32, 1, 2, counting);
    add_example(list, "dx with a weight of ones", pair);
    add_example(list, "the weight applies once in dx", with_input(pair, RMS_WEIGHT, weight));
    pair.options.accumulate = true;
    add_example(list, "accumulating adds to dweight", with_input(pair, RMS_DWEIGHT, ones));

    case_spec in_place = with_eps(example(RMS_BACKWARD, RMS_F32, 1, 4, only_first), 1e-4);
    in_place.operands[RMS_DX].overwrites = RMS_DY;
    add_example(list, "dx may be written over dy", with_input(in_place, RMS_DY, only_first));
}

static void add_gate_and_group_examples(case_list *list) {
    static const double gate[] = {1, -2}, past_exp_range[] = {-95, 95};
    const case_spec pair =
        with_input(example(RMS_FORWARD, RMS_F32, 1, 2, counting), RMS_GATE, gate);
    const case_spec gated = with_gate(pair, RMS_GATE_AFTER, RMS_GATE_SILU);
    add_example(list, "a gate after the weight", gated);
    add_example(list, "a gate before the norm counts in the statistic",
                with_gate(pair, RMS_GATE_BEFORE, RMS_GATE_SILU));
    add_example(list, "a gate may be a sigmoid", with_gate(pair, RMS_GATE_AFTER, RMS_GATE_SIGMOID));
    add_example(list, "a gate's exponential may overflow",
                marked_as(with_input(gated, RMS_GATE, past_exp_range), VALUES_EXTREME_X));

    const case_spec backward =
        with_input(example(RMS_BACKWARD, RMS_F32, 1, 2, counting), RMS_GATE, gate);
    add_example(list, "dgate takes the derivative of SiLU",
                with_gate(backward, RMS_GATE_AFTER, RMS_GATE_SILU));

    const case_spec grouped = with_groups(example(RMS_FORWARD, RMS_F32, 1, 4, counting), 2);
    add_example(list, "each group has its own statistic and weights",
                with_input(grouped, RMS_WEIGHT, counting));
}

static void add_epilogue_examples(case_list *list) {
    static const double weight[] = {2, 3}, bias[] = {1, -2};
    const case_spec forward =
        with_input(example(RMS_FORWARD, RMS_F32, 1, 2, counting), RMS_WEIGHT, weight);
    const case_spec biased = with_input(with_bias(forward), RMS_BIAS, bias);
    add_example(list, "the bias is added after the weight", biased);
    add_example(list, "the activation comes after the bias", with_silu(biased));

    const case_spec backward =
        with_input(example(RMS_BACKWARD, RMS_F32, 2, 2, counting), RMS_WEIGHT, weight);
    add_example(list, "dbias is the sum of dy", with_input(with_bias(backward), RMS_BIAS, bias));
    add_example(list, "the factor scales dx and dweight", with_factor(backward, 2));
}

static void add_l2_examples(case_list *list) {
    static const double of_norm_5[] = {3, 4};
    add_example(
        list, "l2 sums the squares, and does not average them",
        with_statistic(example(RMS_FORWARD, RMS_F32, 1, 2, of_norm_5), RMS_STATISTIC_L2, 0));
    add_example(list, "a clamped row's gradient is divided by eps, and nothing more",
                with_statistic(example(RMS_BACKWARD, RMS_F32, 1, 2, of_norm_5),
                               RMS_STATISTIC_L2_CLAMPED, 8));
}

static void add_shape_examples(case_list *list) {
    const case_spec two_rows = example(RMS_FORWARD, RMS_F32, 2, 2, counting);
    add_example(list, "a row's elements may be strided",
                with_layout_of_rows(two_rows, LAYOUT_IMAGE));
    add_example(
        list, "each sample has its own weight",
        with_input(with_modulation(two_rows, RMS_WEIGHT, ALL_OUTER_AXES), RMS_WEIGHT, counting));
}

void add_examples(case_list *list) {
    add_range_examples(list);
    add_rounding_examples(list);
    add_gradient_examples(list);
    add_gate_and_group_examples(list);
    add_epilogue_examples(list);
    add_l2_examples(list);
    add_shape_examples(list);
}
