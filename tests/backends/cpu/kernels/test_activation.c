/* Checks the gate's activation over the whole range of f32, in two ways: cpu must have the bits of
 * spec.c, and those must be as close to float64's results as docs/reference/numerics.md says.
 *
 * It takes every 4099th bit pattern. An argument gives another stride, and 1 takes them all. */
#include <math.h>
#include <rmsnorm/rmsnorm.h>
#include <rmsnorm/scalar.h>
#include <stdio.h>
#include <stdlib.h>

#include "../checks.h"
#include "../spec.h"

enum { DEFAULT_STRIDE = 4099, WIDTH = 256, ROWS = 256, VALUES_PER_CALL = ROWS * WIDTH };

/* The bounds of docs/reference/numerics.md. Its unit u is 2^-24, and it allows for underflow by
 * counting a result as 2^-118 larger. */
#define MAX_DECAY_ERROR_ULP 1
#define MAX_VALUE_ERROR_U 7
#define MAX_SLOPE_ERROR_U 12
#define U 0x1p-24
#define UNDERFLOW_ALLOWANCE 0x1p-118

static double worst_decay_ulp, worst_value_u, worst_slope_u;
static int64_t checked, wrong;

static void expect(bool condition) {
    if (!condition) wrong++;
}

static void record_error(double *worst, double error) {
    expect(!isnan(error)); /* fmax would ignore it */
    *worst = fmax(*worst, error);
}

static void measure_decay(float z) {
    const double exact = exp(-fabs((double)z));
    const double ulp = ldexp(1, ilogb(fmax(exact, 0x1p-126)) - 23);
    record_error(&worst_decay_ulp, fabs(spec_decay(z) - exact) / ulp);
}

static void measure_activation(double z, rms_activation function, spec_activation actual) {
    const double e = exp(-fabs(z));
    const double sigmoid = (z < 0 ? e : 1) / (1 + e), sigmoid_slope = e / (1 + e) / (1 + e);
    double value = sigmoid, slope = sigmoid_slope, slope_terms = sigmoid_slope;
    if (function == RMS_GATE_SILU) {
        value = z * sigmoid;
        slope = sigmoid + z * sigmoid_slope;
        slope_terms = sigmoid + fabs(z) * sigmoid_slope; /* the two terms may cancel */
    }
    record_error(&worst_value_u,
                 fabs(actual.value - value) / (fabs(value) + UNDERFLOW_ALLOWANCE) / U);
    record_error(&worst_slope_u,
                 fabs(actual.slope - slope) / (slope_terms + UNDERFLOW_ALLOWANCE) / U);
}

static void check_value(float z, rms_activation function, spec_activation actual) {
    const spec_activation expected = spec_activate(z, function);
    checked++;
    expect(is_same_value(actual.value, expected.value));
    expect(is_same_value(actual.slope, expected.slope));
    if (isnan(z)) {
        expect(isnan(spec_decay(z)) && isnan(actual.value) && isnan(actual.slope));
    } else if (function == RMS_GATE_SIGMOID) {
        measure_decay(z);
        measure_activation(z, function, actual);
    } else if (isfinite(z)) { /* at an infinity, SiLU's slope is NaN by definition */
        measure_activation(z, function, actual);
    }
}

static rms_tensor *ones, *gate, *y, *dx, *dgate;

/* Rows of ones normalize to ones, so y is the activation and dgate is its slope. */
static void check_gate_tensor(rms_activation function) {
    rms_forward_args forward = rms_forward_defaults(ones, NULL, y);
    rms_backward_args backward = rms_backward_defaults(ones, NULL, ones, dx, NULL);
    forward.eps = backward.eps = 0;
    forward.gate = backward.gate = gate;
    forward.gate_activation = backward.gate_activation = function;
    backward.dgate = dgate;
    require_ok(rms_forward(&forward));
    require_ok(rms_backward(&backward));

    const float *z = rms_tensor_data(gate);
    const float *values = rms_tensor_data(y), *slopes = rms_tensor_data(dgate);
    for (int i = 0; i < VALUES_PER_CALL; i++)
        check_value(z[i], function, (spec_activation){.value = values[i], .slope = slopes[i]});
}

static void check_bit_patterns(uint64_t stride) {
    float *z = rms_tensor_data(gate);
    for (uint64_t bits = 0; bits <= UINT32_MAX;) {
        for (int i = 0; i < VALUES_PER_CALL; i++, bits += stride) {
            const uint32_t pattern = (uint32_t)bits;
            memcpy(&z[i], &pattern, sizeof pattern);
        }
        if (stride > 1) { /* a stride may step over these */
            z[1] = -0.0F;
            z[2] = INFINITY;
            z[3] = -INFINITY;
        }
        check_gate_tensor(RMS_GATE_SIGMOID);
        check_gate_tensor(RMS_GATE_SILU);
    }
}

int main(int argc, char **argv) {
    const uint64_t stride = argc > 1 ? strtoull(argv[1], NULL, 10) : DEFAULT_STRIDE;
    if (stride == 0) {
        puts("the stride must be a positive integer");
        return EXIT_FAILURE;
    }
    rms_device *cpu;
    rms_tensor **const tensors[] = {&ones, &gate, &y, &dx, &dgate};
    const size_t tensor_count = sizeof tensors / sizeof *tensors;
    require_ok(rms_device_open("cpu", &cpu));
    for (size_t i = 0; i < tensor_count; i++)
        require_ok(rms_tensor_ones(cpu, RMS_F32, RMS_SHAPE(ROWS, WIDTH), tensors[i]));
    check_bit_patterns(stride);
    for (size_t i = 0; i < tensor_count; i++) rms_tensor_release(*tensors[i]);
    rms_device_release(cpu);

    expect(spec_decay(0) == 1 && spec_decay(-0.0F) == 1);
    expect(spec_decay(INFINITY) == 0 && spec_decay(-INFINITY) == 0);
    printf(
        "%ld checked, %ld wrong; decay within %.3f ulp, value within %.2f u, slope within %.2f u\n",
        checked, wrong, worst_decay_ulp, worst_value_u, worst_slope_u);
    const bool is_within_bounds = worst_decay_ulp <= MAX_DECAY_ERROR_ULP &&
                                  worst_value_u <= MAX_VALUE_ERROR_U &&
                                  worst_slope_u <= MAX_SLOPE_ERROR_U;
    return checked > 0 && wrong == 0 && is_within_bounds ? EXIT_SUCCESS : EXIT_FAILURE;
}
