#include "problem.h"

#include <math.h>
#include <rmsnorm/scalar.h>
#include <stdlib.h>

#include "checks.h"

/* A linear congruential generator, of which only the high bits are used. */
uint32_t random_below(uint32_t limit) {
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)((state >> 32) * limit >> 32);
}

bool one_in(uint32_t chances) { return random_below(chances) == 0; }

static bool is_one_row(problem_operand operand) { return operand == WEIGHT || operand == DWEIGHT; }

int64_t element_count(const test_problem *problem, problem_operand operand) {
    return (is_one_row(operand) ? 1 : problem->spec.rows) * problem->spec.width;
}

/* --- Layouts --- */

int64_t place_of_element(const test_problem *problem, problem_operand operand, int64_t i) {
    const int64_t rows = problem->spec.rows, width = problem->spec.width;
    return problem->is_channels_first[operand] ? i % width * rows + i / width : i;
}

test_problem with_channels_first(test_problem problem) {
    for (int operand = 0; operand < OPERANDS; operand++)
        problem.is_channels_first[operand] = !is_one_row(operand);
    return problem;
}

test_problem with_mixed_layouts(test_problem problem) {
    for (int operand = 0; operand < OPERANDS; operand++)
        problem.is_channels_first[operand] = !is_one_row(operand) && one_in(2);
    return problem;
}

/* --- Dtypes and options --- */

static rms_dtype given_or_random(rms_dtype dtype) {
    const rms_dtype choices[] = {RMS_F32, RMS_F16, RMS_BF16};
    return dtype ? dtype : choices[random_below(3)];
}

test_problem draw_plain_problem(int64_t rows, int64_t width, rms_dtype dtype) {
    test_problem problem = {.spec = {.rows = rows, .width = width, .groups = 1}};
    rms_dtype *dtypes = problem.dtypes;
    for (int operand = 0; operand < OPERANDS; operand++) dtypes[operand] = given_or_random(dtype);
    dtypes[GATE] = dtypes[DGATE] = RMS_DTYPE_NONE;
    if (one_in(4)) dtypes[WEIGHT] = dtypes[DWEIGHT] = RMS_F32;
    if (!one_in(4)) dtypes[ADDEND] = dtypes[SUM] = RMS_DTYPE_NONE;
    if (one_in(6)) dtypes[WEIGHT] = RMS_DTYPE_NONE;
    if (!dtypes[WEIGHT] || one_in(6)) dtypes[DWEIGHT] = RMS_DTYPE_NONE;
    if (dtypes[DWEIGHT] && !dtypes[ADDEND] && one_in(6)) dtypes[DX] = RMS_DTYPE_NONE;

    problem.spec.eps = one_in(4) ? 0 : 1e-6;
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
    problem.spec.gate_activation = one_in(2) ? RMS_SILU : RMS_SIGMOID;
    return problem;
}

/* Removes the lowest bit of `choices`, and returns it. */
static bool take_choice(int *choices) {
    const bool choice = *choices % 2;
    *choices /= 2;
    return choice;
}

test_problem mixed_dtype_problem(int64_t rows, int64_t width, rms_dtype half, int mixture) {
    test_problem problem = {.spec = {.rows = rows, .width = width, .groups = 1, .eps = 1e-6}};
    const problem_operand varied[] = {X, WEIGHT, ADDEND, SUM, Y, DX};
    for (size_t i = 0; i < sizeof varied / sizeof *varied; i++)
        problem.dtypes[varied[i]] = take_choice(&mixture) ? half : RMS_F32;
    if (take_choice(&mixture)) problem.dtypes[ADDEND] = problem.dtypes[SUM] = RMS_DTYPE_NONE;
    if (take_choice(&mixture)) problem.spec.early_rounding = half;
    problem.dtypes[DY] = problem.dtypes[Y];
    problem.dtypes[DWEIGHT] = RMS_F32;
    return problem;
}

/* --- Values --- */

/* Its values have 24 random bits, and are up to 4 * scale in magnitude. */
static void draw_row(float *row, int64_t width, rms_dtype dtype, double scale) {
    for (int64_t i = 0; i < width; i++) {
        const double significand = (double)random_below(1 << 24) - (1 << 23);
        const double value = significand / (1 << (21 + random_below(4)));
        row[i] = (float)rms_round(value * scale, dtype);
    }
}

static void draw_possibly_unusual_row(float *row, int64_t width, rms_dtype dtype) {
    double scale = 1;
    if (one_in(8)) scale = one_in(3) ? 0 : ldexp(1, (int)random_below(270) - 145);
    draw_row(row, width, dtype, scale);
    if (one_in(96)) {
        const float special = one_in(2) ? INFINITY : NAN;
        row[random_below((uint32_t)width)] = special;
    }
}

static void draw_input(test_problem *problem, problem_operand operand, bool unusual_rows) {
    const int64_t width = problem->spec.width;
    const rms_dtype dtype = problem->dtypes[operand];
    float *values = problem->values[operand];
    if (operand == WEIGHT) {
        draw_row(values, width, dtype, 1);
        if (unusual_rows && one_in(16)) values[random_below((uint32_t)width)] = NAN;
        return;
    }
    for (int64_t row = 0; row < problem->spec.rows; row++) {
        if (unusual_rows) {
            draw_possibly_unusual_row(values + row * width, width, dtype);
        } else {
            draw_row(values + row * width, width, dtype, 1);
        }
    }
}

/* Each NaN gets all bits set, much as a GPU's has. Rounding such a payload as if it were a number
 * would carry out of the exponent. */
static void write_input(const test_problem *problem, problem_operand operand) {
    rms_tensor *tensor = problem->tensors[operand];
    const float *values = problem->values[operand];
    const int64_t count = element_count(problem, operand);
    const int64_t size = rms_dtype_size(problem->dtypes[operand]);
    require_ok(rms_tensor_write(tensor, values, RMS_F32, count, NULL));
    for (int64_t i = 0; i < count; i++)
        if (isnan(values[i]))
            memset((char *)rms_tensor_data(tensor) + place_of_element(problem, operand, i) * size,
                   0xff, (size_t)size);
}

/* The tensor starts within 256 bytes of a page's start, because the order of streaming stores
 * depends on such small distances between tensors, modulo 4096. */
static rms_tensor *tensor_near_page_start(const test_problem *problem, problem_operand operand,
                                          rms_device *device) {
    const int64_t rows = problem->spec.rows, width = problem->spec.width, page = 4096;
    const rms_dtype dtype = problem->dtypes[operand];
    rms_tensor *storage, *view;
    require_ok(rms_tensor_empty(device, dtype, RMS_SHAPE(element_count(problem, operand) + page),
                                &storage));
    const int64_t bytes_to_page = (int64_t)(-(uintptr_t)rms_tensor_data(storage) % page);
    const int64_t offset = bytes_to_page + 16 * (int64_t)random_below(16);
    const rms_shape shape = is_one_row(operand) ? RMS_SHAPE(width) : RMS_SHAPE(rows, width);
    const int64_t channels_first[] = {1, rows};
    const int64_t *strides = problem->is_channels_first[operand] ? channels_first : NULL;
    require_ok(rms_tensor_view(storage, shape, strides, offset / rms_dtype_size(dtype), &view));
    rms_tensor_release(storage);
    return view;
}

static const float *values_if_present(const test_problem *problem, problem_operand operand) {
    return problem->dtypes[operand] ? problem->values[operand] : NULL;
}

static void compute_expected_outputs(test_problem *problem) {
    float **values = problem->values;
    const rms_dtype *dtypes = problem->dtypes;
    spec_problem *spec = &problem->spec;
    spec->x = values[X];
    if (dtypes[SUM]) {
        for (int64_t i = 0; i < element_count(problem, SUM); i++)
            values[SUM][i] = (float)rms_round(values[X][i] + values[ADDEND][i], dtypes[SUM]);
        spec->x = values[SUM];
    }
    spec->dy = values[DY];
    spec->weight = values_if_present(problem, WEIGHT);
    spec->dsum = values_if_present(problem, ADDEND);
    spec->gate = values_if_present(problem, GATE);
    if (dtypes[WEIGHT] == spec->early_rounding) spec->gate_rounding = spec->early_rounding;

    problem->rescued_rows = spec_forward(spec, values[Y]) +
                            spec_backward(spec, values[DX], values[DWEIGHT], values[DGATE]);
    for (int64_t i = 0; problem->accumulate && i < spec->width; i++)
        values[DWEIGHT][i] += OLD_DWEIGHT;
    for (int output = FIRST_OUTPUT; output < OPERANDS; output++) {
        for (int64_t i = 0; dtypes[output] && i < element_count(problem, output); i++)
            values[output][i] = (float)rms_round(values[output][i], dtypes[output]);
    }
}

void fill_problem(test_problem *problem, rms_device *device, bool unusual_rows) {
    for (int operand = 0; operand < OPERANDS; operand++) {
        /* spec.c writes every output, so the absent ones get an array too. */
        problem->values[operand] = calloc((size_t)element_count(problem, operand), sizeof(float));
        if (!problem->values[operand]) abort();
        if (!problem->dtypes[operand]) continue;
        problem->tensors[operand] = tensor_near_page_start(problem, operand, device);
        if (operand < FIRST_OUTPUT) {
            draw_input(problem, operand, unusual_rows);
            write_input(problem, operand);
        }
    }
    compute_expected_outputs(problem);
}

void release_problem(const test_problem *problem) {
    for (int operand = 0; operand < OPERANDS; operand++) {
        rms_tensor_release(problem->tensors[operand]);
        free(problem->values[operand]);
    }
}
