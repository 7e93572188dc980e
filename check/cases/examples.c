/* Cases small enough to work by hand, each for a fault that other implementations have had. A
 * report lists the titles of those that fail, which often names the bug. */
#include <math.h>

#include "check/internal.h"

static const double ones[] = {1, 1, 1, 1}, one_two[] = {1, 2};

static spec example(const char *title, spec s, const double *x) {
    s.title = title;
    s.given[RMS_X] = x;
    s.given[RMS_WEIGHT] = s.given[RMS_DY] = ones;
    return s;
}

static spec with_eps(spec s, double eps) {
    s.options[RMS_EPS] = eps;
    return s;
}

static void add_range_examples(suite *all) {
    static const double large[] = {300, 300}, huge[] = {1e20, 1e20, 3e38, 3e38};
    static const double tiny[] = {1e-30, 1e-30}, spoiled[] = {INFINITY, 1, NAN, 1, 0, 0};
    add_case(all, example("statistics need more than 16 bits", forward_spec(RMS_F16, 1, 2), large));

    spec s = example("squares may overflow f32", forward_spec(RMS_F32, 2, 2), huge);
    s.fill = EXTREME_X;
    add_case(all, s);
    s = example("squares may underflow f32", forward_spec(RMS_F32, 1, 2), tiny);
    s.fill = EXTREME_X;
    add_case(all, with_eps(s, 0));
    s = example("NaN and infinity stay in their rows", forward_spec(RMS_F32, 3, 2), spoiled);
    s.fill = NON_FINITE;
    add_case(all, s);

    static const double small[] = {1e-3};
    s = example("eps is added under the root", forward_spec(RMS_F32, 1, 1), small);
    add_case(all, s);
    s.title = "eps is the caller's";
    add_case(all, with_eps(s, 1e-5));
}

static void add_rounding_examples(suite *all) {
    static const double weight[] = {1.015625, 1.015625};
    add_case(all, example("bf16 rounds to nearest", forward_spec(RMS_BF16, 1, 2), one_two));
    spec s = example("y is rounded once", forward_spec(RMS_BF16, 1, 2), one_two);
    s.given[RMS_WEIGHT] = weight;
    add_case(all, s);
    s.title = "early rounding comes before the weight";
    s.options[RMS_EARLY_ROUNDING] = RMS_BF16;
    add_case(all, s);

    static const double above_half[] = {0x3p-9}, half[] = {0x1p-8, 0x1p-8, 0x1p-8, 0};
    s = example("the sum rounds to nearest", with_residual(forward_spec(RMS_BF16, 1, 1)), ones);
    s.given[RMS_RESIDUAL] = above_half;
    add_case(all, s);
    s = example("a bf16 sum is normalized as stored", with_residual(forward_spec(RMS_BF16, 1, 4)),
                ones);
    s.given[RMS_RESIDUAL] = half;
    add_case(all, s);
    s.title = "an f32 sum is normalized as stored";
    s.dtypes[RMS_SUM] = RMS_F32;
    add_case(all, s);
}

static void add_gradient_examples(suite *all) {
    static const double weight[] = {2, 3}, first[] = {1, 0, 0, 0};
    spec s = example("dx with a weight of ones", backward_spec(RMS_F32, 1, 2), one_two);
    add_case(all, s);
    s.title = "the weight applies once in dx";
    s.given[RMS_WEIGHT] = weight;
    add_case(all, s);
    s.title = "accumulating adds to dweight";
    s.given[RMS_WEIGHT] = s.given[RMS_DWEIGHT] = ones;
    s.options[RMS_ACCUMULATE] = true;
    add_case(all, s);

    s = example("dx may be written over dy", backward_spec(RMS_F32, 1, 4), first);
    s.given[RMS_DY] = first;
    s.over[RMS_DX] = RMS_DY;
    add_case(all, with_eps(s, 1e-4));
}

static void add_gate_and_group_examples(suite *all) {
    static const double gate[] = {1, -2}, far[] = {-95, 95}, rising[] = {1, 2, 3, 4};
    spec s = example("a gate after the weight",
                     with_gate(forward_spec(RMS_F32, 1, 2), RMS_GATE_AFTER, RMS_SILU), one_two);
    s.given[RMS_GATE] = gate;
    add_case(all, s);
    s.title = "a gate before the norm counts in the statistic";
    add_case(all, with_gate(s, RMS_GATE_BEFORE, RMS_SILU));
    s.title = "a gate may be a sigmoid";
    add_case(all, with_gate(s, RMS_GATE_AFTER, RMS_SIGMOID));
    s.title = "a gate's exponential may overflow";
    s.given[RMS_GATE] = far;
    s.fill = EXTREME_X;
    add_case(all, s);

    s = example("dgate takes the derivative of SiLU",
                with_gate(backward_spec(RMS_F32, 1, 2), RMS_GATE_AFTER, RMS_SILU), one_two);
    s.given[RMS_GATE] = gate;
    add_case(all, s);

    s = example("each group has its own statistic and weights",
                with_groups(forward_spec(RMS_F32, 1, 4), 2), rising);
    s.given[RMS_WEIGHT] = rising;
    add_case(all, s);
}

void add_examples(suite *all) {
    add_range_examples(all);
    add_rounding_examples(all);
    add_gradient_examples(all);
    add_gate_and_group_examples(all);
}
