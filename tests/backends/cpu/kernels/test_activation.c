/* The exponential and the activations of docs/numerics.md against float64, and cpu's against their
 * transcription. It takes every 4099th f32, or with an argument of 1, all of them. */
#include <math.h>
#include <rmsnorm/rmsnorm.h>
#include <rmsnorm/scalar.h>
#include <stdio.h>
#include <stdlib.h>

#include "../spec.h"

enum { COUNT = 1 << 16 };
static rms_tensor *ones, *gate, *value, *slope, *dx;
static double worst_ulp, worst_value, worst_slope;
static int64_t checked, wrong;

static void ok(rms_status status) {
    if (status == RMS_OK) return;
    puts(rms_last_error());
    exit(EXIT_FAILURE);
}

static bool same(float a, float b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

static void record(double *worst, double error) {
    wrong += isnan(error) != 0;
    *worst = fmax(*worst, error);
}

static void judge(float z, bool silu, float a, float b) {
    const spec_activation spec = spec_activate(z, silu);
    checked++;
    wrong += !same(a, spec.a) || !same(b, spec.b);
    if (isnan(z)) wrong += !isnan(spec_decay(z)) || !isnan(a) || !isnan(b);
    if (isnan(z) || (silu && isinf(z))) return;

    const double e = exp(-fabs((double)z)), q = (z < 0 ? e : 1) / (1 + e),
                 bend = e / (1 + e) / (1 + e);
    const double exact = silu ? z * q : q, terms = silu ? q + fabs((double)z) * bend : bend;
    record(&worst_value, fabs(a - exact) / (fabs(exact) + 0x1p-118) * 0x1p24);
    record(&worst_slope, fabs(b - (silu ? q + z * bend : bend)) / (terms + 0x1p-118) * 0x1p24);
    if (!silu)
        record(&worst_ulp, fabs(spec_decay(z) - e) / ldexp(1, ilogb(fmax(e, 0x1p-126)) - 23));
}

/* Rows of ones normalize to ones, so y is the activation and dgate its slope. */
static void compute(bool silu) {
    rms_forward_args forward = rms_forward_defaults(ones, NULL, value);
    rms_backward_args backward = rms_backward_defaults(ones, NULL, ones, dx, NULL);
    forward.eps = backward.eps = 0;
    forward.gate = backward.gate = gate;
    forward.gate_activation = backward.gate_activation = silu ? RMS_SILU : RMS_SIGMOID;
    backward.dgate = slope;
    ok(rms_forward(&forward));
    ok(rms_backward(&backward));
}

int main(int argc, char **argv) {
    const uint64_t stride = argc > 1 ? strtoull(argv[1], NULL, 10) : 4099;
    rms_device *cpu;
    ok(rms_device_open("cpu", &cpu));
    rms_tensor **const tensors[] = {&ones, &gate, &value, &slope, &dx};
    for (int i = 0; i < 5; i++)
        ok(rms_tensor_ones(cpu, RMS_F32, RMS_SHAPE(COUNT / 256, 256), tensors[i]));
    float *z = rms_tensor_data(gate);
    const float *a = rms_tensor_data(value), *b = rms_tensor_data(slope);
    for (uint64_t bits = 0; stride > 0 && bits >> 32 == 0;) {
        for (int i = 0; i < COUNT; i++, bits += stride)
            memcpy(z + i, &(uint32_t){(uint32_t)bits}, sizeof *z);
        if (stride > 1) z[1] = -0.0F, z[2] = INFINITY, z[3] = -INFINITY;
        for (int silu = 0; silu < 2; silu++) {
            compute(silu);
            for (int i = 0; i < COUNT; i++) judge(z[i], silu, a[i], b[i]);
        }
    }
    for (int i = 0; i < 5; i++) rms_tensor_release(*tensors[i]);
    rms_device_release(cpu);
    wrong += spec_decay(0) != 1 || spec_decay(-0.0F) != 1 || spec_decay(INFINITY) != 0 ||
             spec_decay(-INFINITY) != 0;
    printf("%ld checked, %ld wrong; decay within %.3f ulp, a within %.2f u, b within %.2f u\n",
           checked, wrong, worst_ulp, worst_value, worst_slope);
    return checked > 0 && wrong == 0 && worst_ulp <= 1 && worst_value <= 7 && worst_slope <= 12
               ? EXIT_SUCCESS
               : EXIT_FAILURE;
}
