#include "operands.h"

#include <rmsnorm/scalar.h>

#include "checks.h"

/* What dweight and dbias hold before a call, which matters if the call accumulates. */
#define OLD_GRADIENT 1
/* What every other byte of an output's memory holds. */
#define UNWRITTEN 0x55

static void *allocate(int64_t bytes, int filler) {
    void *memory = malloc((size_t)bytes);
    if (!memory) abort();
    return memset(memory, filler, (size_t)bytes);
}

/* --- Layouts --- */

typedef struct placement {
    int64_t leading[LEADING_RANK], rows, width;
    int64_t strides[LEADING_RANK + 1];
    int64_t span; /* from the first element to the end of the last */
} placement;

static const int64_t *leading_dimensions(const spec_problem *spec, problem_operand operand) {
    if (has_shape_of_x(operand)) return spec->leading;
    return operand == WEIGHT || operand == DWEIGHT ? spec->weight.leading : spec->bias.leading;
}

static int64_t start_of_row(const placement *place, int64_t row) {
    int64_t start = 0;
    for (int axis = LEADING_RANK - 1; axis >= 0; row /= place->leading[axis--])
        start += row % place->leading[axis] * place->strides[axis];
    return start;
}

static placement placement_of(const test_problem *problem, problem_operand operand) {
    const int64_t *leading = leading_dimensions(&problem->spec, operand);
    const int64_t width = problem->spec.width, pixels = leading[1] * leading[2];
    int64_t element_stride = 1, row_stride = width;
    switch (problem->layouts[operand]) {
    case ROW_MAJOR: break;
    case PADDED_ROWS: row_stride = width + 8; break;
    case CHANNELS_FIRST: element_stride = pixels, row_stride = 1; break;
    case SPACED_ELEMENTS: element_stride = 2, row_stride = 2 * width; break;
    }
    const int64_t image_stride = pixels * (row_stride > width ? row_stride : width);
    placement place = {
        .leading = {leading[0], leading[1], leading[2]},
        .rows = row_count(leading),
        .width = width,
        .strides = {image_stride, leading[2] * row_stride, row_stride, element_stride}};
    place.span = start_of_row(&place, place.rows - 1) + (width - 1) * element_stride + 1;
    return place;
}

/* Rounds packed values, and stores them in their places. Each NaN gets all bits set, much as a
 * GPU's has. Rounding such a payload as if it were a number would carry out of the exponent. */
static void store(void *memory, const placement *place, rms_dtype dtype, const float *values) {
    const int64_t size = rms_dtype_size(dtype);
    for (int64_t row = 0; row < place->rows; row++) {
        int64_t at = start_of_row(place, row);
        for (int64_t i = 0; i < place->width; i++, values++, at += place->strides[LEADING_RANK]) {
            if (isnan(*values)) {
                memset((char *)memory + at * size, 0xff, (size_t)size);
            } else if (dtype == RMS_F32) {
                ((float *)memory)[at] = *values;
            } else {
                rms_store(memory, dtype, at, *values);
            }
        }
    }
}

/* The tensor starts within 256 bytes of a page's start, because the order of streaming stores
 * depends on such small distances between tensors, modulo 4096. */
static rms_tensor *tensor_near_page_start(const placement *place, rms_dtype dtype,
                                          rms_device *device) {
    const int64_t page = 4096, *leading = place->leading;
    rms_tensor *storage, *view;
    require_ok(rms_tensor_empty(device, dtype, RMS_SHAPE(place->span + page), &storage));
    const int64_t bytes_to_page = (int64_t)(-(uintptr_t)rms_tensor_data(storage) % page);
    const int64_t offset = bytes_to_page + 16 * (int64_t)random_below(16);
    const rms_shape shape = RMS_SHAPE(leading[0], leading[1], leading[2], place->width);
    require_ok(
        rms_tensor_view(storage, shape, place->strides, offset / rms_dtype_size(dtype), &view));
    rms_tensor_release(storage);
    return view;
}

/* --- Inputs --- */

/* Its values have 24 random bits, and are up to 4 * scale in magnitude. */
static void draw_row(float *row, int64_t width, rms_dtype dtype, double scale) {
    for (int64_t i = 0; i < width; i++) {
        const double significand = (double)random_below(1 << 24) - (1 << 23);
        const double value = significand / (1 << (21 + random_below(4)));
        row[i] = (float)(dtype == RMS_F32 ? value * scale : rms_round(value * scale, dtype));
    }
}

static void draw_possibly_unusual_row(float *row, int64_t width, rms_dtype dtype) {
    double scale = 1;
    if (one_in(8)) scale = one_in(3) ? 0 : ldexp(1, (int)random_below(270) - 145);
    draw_row(row, width, dtype, scale);
    /* Its y is subnormal, or nearly so, which the processor's conversion to bf16 would flush. */
    if (one_in(48)) {
        const double tiny = ldexp(1.5, -132 + (int)random_below(8));
        row[random_below((uint32_t)width)] = (float)rms_round(tiny, dtype);
    }
    if (one_in(96)) {
        const float special = one_in(2) ? INFINITY : NAN;
        row[random_below((uint32_t)width)] = special;
    }
}

static void draw_input(float *values, const placement *place, problem_operand operand,
                       rms_dtype dtype, bool unusual_rows) {
    for (int64_t row = 0; row < place->rows; row++) {
        if (unusual_rows && has_shape_of_x(operand)) {
            draw_possibly_unusual_row(values + row * place->width, place->width, dtype);
        } else {
            draw_row(values + row * place->width, place->width, dtype, 1);
        }
    }
    if (unusual_rows && !has_shape_of_x(operand) && one_in(16))
        values[random_below((uint32_t)(place->rows * place->width))] = NAN;
}

/* --- Outputs --- */

/* `values` has a packed array for each output, and for each input that is present. */
static spec_results run_spec(const test_problem *problem, float *const values[OPERANDS]) {
    spec_problem spec = problem->spec;
    spec.x = values[X];
    spec.dy = values[DY];
    spec.residual = spec.dsum = values[ADDEND];
    spec.gate = values[GATE];
    spec.weight.values = values[WEIGHT];
    spec.weight.dtype = problem->dtypes[WEIGHT];
    spec.bias.values = values[BIAS];
    spec.bias.dtype = problem->dtypes[BIAS];
    spec.sum_dtype = problem->dtypes[SUM];
    spec_results results = {.sum = values[SUM],
                            .y = values[Y],
                            .dx = values[DX],
                            .dgate = values[DGATE],
                            .dweight = values[DWEIGHT],
                            .dbias = values[DBIAS]};
    spec_forward(&spec, &results);
    spec_backward(&spec, &results);
    return results;
}

static void *new_output_memory(const placement *place, rms_dtype dtype) {
    return allocate(place->span * rms_dtype_size(dtype), UNWRITTEN);
}

problem_operands make_operands(const test_problem *problem, rms_device *device, bool unusual_rows) {
    problem_operands made = {0};
    float *values[OPERANDS] = {NULL};
    for (int operand = 0; operand < OPERANDS; operand++) {
        const rms_dtype dtype = problem->dtypes[operand];
        const placement place = placement_of(problem, operand);
        const int64_t count = place.rows * place.width;
        if (dtype || operand >= FIRST_OUTPUT)
            values[operand] = allocate(count * (int64_t)sizeof(float), 0);
        if (!dtype) continue;
        made.tensors[operand] = tensor_near_page_start(&place, dtype, device);
        made.spans[operand] = place.span;
        if (operand < FIRST_OUTPUT) {
            draw_input(values[operand], &place, operand, dtype, unusual_rows);
            store(rms_tensor_data(made.tensors[operand]), &place, dtype, values[operand]);
            continue;
        }
        made.before[operand] = new_output_memory(&place, dtype);
        if (has_shape_of_x(operand) || !problem->accumulate) continue;
        for (int64_t i = 0; i < count; i++) values[operand][i] = OLD_GRADIENT;
        store(made.before[operand], &place, dtype, values[operand]);
    }

    const spec_results results = run_spec(problem, values);
    made.rescued_rows = results.rescued_rows;
    made.clamped_rows = results.clamped_rows;
    for (int output = FIRST_OUTPUT; output < OPERANDS; output++) {
        if (!made.tensors[output]) continue;
        const placement place = placement_of(problem, output);
        made.expected[output] = new_output_memory(&place, problem->dtypes[output]);
        store(made.expected[output], &place, problem->dtypes[output], values[output]);
    }
    for (int operand = 0; operand < OPERANDS; operand++) free(values[operand]);
    return made;
}

void release_operands(const problem_operands *operands) {
    for (int operand = 0; operand < OPERANDS; operand++) {
        rms_tensor_release(operands->tensors[operand]);
        free(operands->before[operand]);
        free(operands->expected[operand]);
    }
}

void reset_outputs(const problem_operands *operands) {
    for (int output = FIRST_OUTPUT; output < OPERANDS; output++) {
        const rms_tensor *tensor = operands->tensors[output];
        if (!tensor) continue;
        const int64_t bytes = operands->spans[output] * rms_dtype_size(rms_tensor_dtype(tensor));
        memcpy(rms_tensor_data(tensor), operands->before[output], (size_t)bytes);
    }
}

/* Only a NaN may have other bytes than expected, so this decodes only the runs that differ. */
int64_t find_wrong_element(const problem_operands *operands, problem_operand output) {
    enum { RUN = 128 };
    const char *actual = rms_tensor_data(operands->tensors[output]);
    const char *expected = operands->expected[output];
    const rms_dtype dtype = rms_tensor_dtype(operands->tensors[output]);
    const int64_t span = operands->spans[output], size = rms_dtype_size(dtype);
    for (int64_t start = 0; start < span; start += RUN) {
        const int64_t end = start + RUN < span ? start + RUN : span;
        const size_t bytes = (size_t)((end - start) * size);
        if (memcmp(actual + start * size, expected + start * size, bytes) == 0) continue;
        for (int64_t i = start; i < end; i++)
            if (!is_same_value(rms_load(actual, dtype, i), rms_load(expected, dtype, i))) return i;
    }
    return -1;
}
