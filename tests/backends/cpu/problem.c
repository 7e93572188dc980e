#include "problem.h"

#include <math.h>

/* A linear congruential generator, of which only the high bits are used. */
uint32_t random_below(uint32_t limit) {
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)((state >> 32) * limit >> 32);
}

bool one_in(uint32_t chances) { return random_below(chances) == 0; }

/* --- Dtypes and options --- */

static rms_dtype given_or_random(rms_dtype dtype) {
    const rms_dtype choices[] = {RMS_F32, RMS_F16, RMS_BF16};
    return dtype ? dtype : choices[random_below(3)];
}

static test_problem without_operands(int64_t rows, int64_t width) {
    return (test_problem){.spec = {.leading = {1, 1, rows},
                                   .width = width,
                                   .groups = 1,
                                   .weight.leading = {1, 1, 1},
                                   .bias.leading = {1, 1, 1},
                                   .eps = 1e-6}};
}

test_problem draw_plain_problem(int64_t rows, int64_t width, rms_dtype dtype) {
    test_problem problem = without_operands(rows, width);
    rms_dtype *dtypes = problem.dtypes;
    for (int operand = 0; operand < OPERANDS; operand++) dtypes[operand] = given_or_random(dtype);
    dtypes[GATE] = dtypes[DGATE] = dtypes[BIAS] = dtypes[DBIAS] = RMS_DTYPE_NONE;
    if (one_in(4)) dtypes[WEIGHT] = dtypes[DWEIGHT] = RMS_F32;
    if (!one_in(4)) dtypes[ADDEND] = dtypes[SUM] = RMS_DTYPE_NONE;
    if (one_in(6)) dtypes[WEIGHT] = RMS_DTYPE_NONE;
    if (!dtypes[WEIGHT] || one_in(6)) dtypes[DWEIGHT] = RMS_DTYPE_NONE;
    if (dtypes[DWEIGHT] && !dtypes[ADDEND] && one_in(6)) dtypes[DX] = RMS_DTYPE_NONE;

    if (one_in(4)) problem.spec.eps = 0;
    if (dtypes[WEIGHT] && one_in(6)) problem.spec.weight_offset = 1.1;
    if (one_in(6)) problem.spec.early_rounding = given_or_random(dtype);
    problem.accumulate = one_in(2);
    return problem;
}

test_problem draw_gated_or_grouped_problem(int64_t rows, int64_t width, rms_dtype dtype) {
    int64_t groups = 1;
    if (one_in(2)) groups = 2 + random_below(one_in(4) ? 40 : 4);
    const int64_t group_width = (width + groups - 1) / groups;
    test_problem problem = draw_plain_problem(rows, group_width * groups, dtype);
    problem.spec.groups = groups;
    if (dtype && one_in(2)) problem.spec.early_rounding = dtype;
    if (groups > 1 && one_in(2)) return problem;

    problem.dtypes[GATE] = given_or_random(dtype);
    if (!one_in(6)) problem.dtypes[DGATE] = given_or_random(dtype);
    problem.spec.gate_order = one_in(2) ? RMS_GATE_BEFORE : RMS_GATE_AFTER;
    problem.spec.gate_activation = one_in(2) ? RMS_GATE_SILU : RMS_GATE_SIGMOID;
    return problem;
}

/* Removes the lowest bit of `choices`, and returns it. */
static bool take_choice(int *choices) {
    const bool choice = *choices % 2;
    *choices /= 2;
    return choice;
}

test_problem mixed_dtype_problem(int64_t rows, int64_t width, rms_dtype half, int mixture) {
    test_problem problem = without_operands(rows, width);
    const problem_operand varied[] = {X, WEIGHT, ADDEND, SUM, Y, DX};
    for (size_t i = 0; i < sizeof varied / sizeof *varied; i++)
        problem.dtypes[varied[i]] = take_choice(&mixture) ? half : RMS_F32;
    if (take_choice(&mixture)) problem.dtypes[ADDEND] = problem.dtypes[SUM] = RMS_DTYPE_NONE;
    if (take_choice(&mixture)) problem.spec.early_rounding = half;
    problem.dtypes[DY] = problem.dtypes[Y];
    problem.dtypes[DWEIGHT] = RMS_F32;
    return problem;
}

/* --- The statistic, the exact sum and the epilogue --- */

static void draw_statistic(spec_problem *spec) {
    spec->statistic = (rms_statistic)random_below(3);
    if (spec->statistic != RMS_STATISTIC_L2_CLAMPED) return;
    /* The first is the length of a usual row, and so clamps about half of them. The last two have
     * every clamped row rescued. */
    const int64_t n = spec->width / spec->groups;
    const double epsilons[] = {1.33 * sqrt((double)n), 1e-12, 0, 1e-25, 1e31};
    spec->eps = epsilons[random_below(one_in(3) ? 5 : 2)];
}

static void draw_bias(test_problem *problem) {
    rms_dtype *dtypes = problem->dtypes;
    const rms_dtype usual = dtypes[WEIGHT] ? dtypes[WEIGHT] : dtypes[X];
    dtypes[BIAS] = one_in(4) ? given_or_random(RMS_DTYPE_NONE) : usual;
    if (one_in(6)) return;
    dtypes[DBIAS] = one_in(2) ? RMS_F32 : dtypes[BIAS];
    if (one_in(4)) dtypes[DWEIGHT] = RMS_DTYPE_NONE;
    if (!dtypes[ADDEND] && one_in(4)) dtypes[DX] = RMS_DTYPE_NONE;
}

test_problem with_epilogue(test_problem problem) {
    spec_problem *spec = &problem.spec;
    draw_statistic(spec);
    if (problem.dtypes[GATE]) return problem;
    if (one_in(3)) spec->early_rounding = problem.dtypes[X];
    if (one_in(2)) spec->factor = one_in(4) ? -0.3 : sqrt((double)spec->width + 1);
    if (one_in(2)) spec->activation = RMS_ACTIVATION_SILU;
    if (!problem.dtypes[ADDEND] && problem.dtypes[DX] && one_in(6))
        problem.dtypes[ADDEND] = problem.dtypes[SUM] = problem.dtypes[X];
    spec->exact_sum = problem.dtypes[ADDEND] && !one_in(3);
    if (!one_in(3)) draw_bias(&problem);
    return problem;
}

/* --- Modulation --- */

static void draw_leading_dimensions(const spec_problem *spec, spec_affine *affine) {
    enum { FIRST = 1, ALL = (1 << LEADING_RANK) - 1 };
    int axes = one_in(3) ? ALL : FIRST;
    if (one_in(3)) axes = (int)random_below(ALL + 1);
    for (int axis = 0; axis < LEADING_RANK; axis++)
        affine->leading[axis] = take_choice(&axes) ? spec->leading[axis] : 1;
}

test_problem with_modulation(test_problem problem, int64_t first, int64_t second) {
    spec_problem *spec = &problem.spec;
    spec->leading[0] = first;
    spec->leading[1] = second;
    draw_leading_dimensions(spec, &spec->weight);
    spec->bias = spec->weight;
    /* With an activation, the core then hands the backend each sum in pieces. */
    if (one_in(3)) draw_leading_dimensions(spec, &spec->bias);
    if (problem.dtypes[WEIGHT] && one_in(2)) spec->weight_offset = 1;
    for (int operand = 0; operand < OPERANDS; operand++)
        if (!has_shape_of_x(operand) && one_in(3)) problem.layouts[operand] = PADDED_ROWS;
    return problem;
}

/* --- Layouts --- */

test_problem with_layout(test_problem problem, operand_layout layout) {
    for (int operand = 0; operand < OPERANDS; operand++)
        if (has_shape_of_x(operand)) problem.layouts[operand] = layout;
    return problem;
}

test_problem with_mixed_layouts(test_problem problem) {
    for (int operand = 0; operand < OPERANDS; operand++)
        if (has_shape_of_x(operand) && one_in(2)) problem.layouts[operand] = CHANNELS_FIRST;
    return problem;
}
