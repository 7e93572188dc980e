/* The factor, the bias and the activation, each alone and all together. */
#include "check/cases/families/families.h"
#include "check/cases/families/variations.h"

/* These are the bits of a set of steps. */
enum { FACTOR = 1, BIAS = 2, ACTIVATION = 4, ALL_STEPS = 7 };

static case_spec with_steps(case_spec spec, int steps) {
    if (steps & FACTOR) spec = with_factor(spec, INEXACT_FACTOR);
    if (steps & BIAS) spec = with_bias(spec);
    return steps & ACTIVATION ? with_silu(spec) : spec;
}

static void add_one_step(case_list *list, case_spec spec) {
    add_case(list, sized(spec, 11, 67));
    if (dtype_of(&spec, RMS_X) != RMS_F32) return;
    add_case(list, sized(spec, 35, 3));
    add_case(list, sized(spec, 3, 264));
    add_case(list, without_affine(sized(spec, 9, 16)));
    add_case(list, with_values(sized(spec, 12, 8), VALUES_ZEROS_AND_OUTLIERS));
}

static void add_all_steps(case_list *list, case_spec spec) {
    add_case(list, sized(spec, 17, 128));
    add_case(list, sized(spec, 2, 1035));
    add_case(list, in_place(with_many_options(sized(spec, 9, 43))));
    add_case(list, without_affine(sized(spec, 3, 40)));
    add_case(list, grouped(spec, 9, 3, 24));
    for (int i = 0; i < LENGTH(special_values); i++) {
        if (!can_have_values(&spec, special_values[i])) continue;
        const case_spec special =
            with_values(sized(spec, ROWS_FOR_EVERY_KIND, 19), special_values[i]);
        /* With no eps, nothing hides an underflow. But a row of zeros needs one. */
        const double eps = special_values[i] == VALUES_ZEROS_AND_OUTLIERS ? 1e-5 : 0;
        add_case(list, in_place(with_eps(special, eps)));
    }
}

/* After an early rounding, which steps round depends on the steps that the call has, and on the
 * dtypes of the weight and the bias. An f32 y shows a rounding that a 16-bit one could hide. */
static void add_roundings(case_list *list) {
    const case_spec base = with_early_rounding(simple_case(RMS_FORWARD, RMS_BF16, 3, 40));
    for (int steps = 1; steps <= ALL_STEPS; steps++) {
        const case_spec spec = with_steps(base, steps);
        add_case(list, spec);
        add_case(list, without_affine(spec));
        add_case(list, with_dtype(spec, RMS_Y, RMS_F32));
        add_case(list, with_dtype(spec, RMS_WEIGHT, RMS_F32));
        if (steps & BIAS) add_case(list, with_dtype(spec, RMS_BIAS, RMS_F32));
    }
    case_spec in_f16 = with_epilogue(with_early_rounding(simple_case(RMS_FORWARD, RMS_F16, 3, 43)));
    add_case(list, in_f16);
    in_f16.options.early_rounding = RMS_BF16;
    add_case(list, in_f16);
}

/* Every choice among the three gradients. */
static void add_choices_of_gradients(case_list *list, case_spec spec) {
    static const rms_role gradients[] = {RMS_DX, RMS_DWEIGHT, RMS_DBIAS};
    const int all = (1 << LENGTH(gradients)) - 1;
    for (int wanted = 1; wanted <= all; wanted++) {
        case_spec chosen = spec;
        for (int i = 0; i < LENGTH(gradients); i++) {
            if (!(wanted >> i & 1)) chosen = without_operand(chosen, gradients[i]);
        }
        add_case(list, chosen);
    }
}

/* dbias is summed in dweight's blocks. */
static void add_sums(case_list *list) {
    static const int64_t counts[] = {0, 8, 25, 65, 263};
    const case_spec biased = with_bias(simple_case(RMS_BACKWARD, RMS_F32, 11, 24));
    for (int i = 0; i < LENGTH(counts); i++) add_case(list, sized(biased, counts[i], 8));
    add_choices_of_gradients(list, biased);
    case_spec accumulating = with_epilogue(simple_case(RMS_BACKWARD, RMS_BF16, 11, 24));
    accumulating.options.accumulate = true;
    add_choices_of_gradients(list, accumulating);
    /* The two sums need not have one dtype. */
    add_case(list, with_dtype(accumulating, RMS_DBIAS, RMS_BF16));
    add_case(list, with_dtype(accumulating, RMS_DWEIGHT, RMS_BF16));
    add_case(list, with_dtype(with_dtype(biased, RMS_DWEIGHT, RMS_F16), RMS_DBIAS, RMS_BF16));
}

static void add_dtypes_and_layouts(case_list *list, case_spec spec) {
    EACH_CASE_OPERAND (role, &spec) {
        if (!is_reduced(role)) add_case(list, with_dtype(spec, role, RMS_F16));
    }
    add_case(list, with_dtype(spec, RMS_BIAS, RMS_F32));
    add_case(list, with_dtype(spec, RMS_BIAS, RMS_F64));
    for (int i = 0; i < LENGTH(strided_layouts); i++) {
        const case_layout layout = strided_layouts[i];
        if (!repeats_values(layout))
            add_case(list, with_layout(with_three_outer_axes(spec), layout));
        if (!can_have_layout(&spec, RMS_BIAS, layout)) continue;
        case_spec only_the_bias = spec;
        only_the_bias.operands[RMS_BIAS].layout = only_the_bias.operands[RMS_DBIAS].layout = layout;
        add_case(list, only_the_bias);
    }
}

/* A GPU has a kernel for each class of widths, and each of those must serve the epilogue. */
static void add_wide_rows(case_list *list, rms_direction direction) {
    add_case(list, with_epilogue(simple_case(direction, RMS_BF16, 2, 4096)));
    add_case(list, with_epilogue(simple_case(direction, RMS_F32, 1, 8200)));
    add_case(list, with_epilogue(simple_case(direction, RMS_F16, 1, 33792)));
    const case_spec widest = with_epilogue(simple_case(direction, RMS_BF16, 1, 262152));
    add_case(list, in_place(with_exact_sum(with_statistic(widest, RMS_STATISTIC_L2, 1e-6))));
}

void add_epilogue_cases(case_list *list, rms_direction direction) {
    for (int i = 0; i < LENGTH(all_dtypes); i++) {
        const case_spec base = simple_case(direction, all_dtypes[i], 1, 1);
        for (int step = 1; step <= ALL_STEPS; step *= 2) add_one_step(list, with_steps(base, step));
        add_all_steps(list, with_epilogue(base));
    }
    const case_spec small = simple_case(direction, RMS_F32, 9, 24), full = with_epilogue(small);
    add_case(list, with_steps(small, FACTOR | BIAS));
    add_case(list, with_steps(small, FACTOR | ACTIVATION));
    add_case(list, with_steps(small, BIAS | ACTIVATION));
    add_case(list, with_factor(small, -0.3));
    add_case(list, with_values(full, VALUES_SUBNORMAL));
    /* This factor takes the activation past both ends of the exponential's range in f32. */
    add_case(list, with_values(with_factor(full, 64), VALUES_NON_FINITE));
    for (int i = 0; i < LENGTH(other_modes); i++) add_case(list, with_mode(full, other_modes[i]));

    add_dtypes_and_layouts(list, with_epilogue(simple_case(direction, RMS_BF16, 2, 32)));
    add_wide_rows(list, direction);
    if (direction == RMS_FORWARD) {
        add_roundings(list);
    } else {
        add_sums(list);
    }
}
