/* The tests that only a real GPU can run. They are too large for the emulator, or are about an
 * instruction that it replaces. */
#include <math.h>
#include <stdlib.h>

#include "workload.h"

enum { GATE_WIDTH = 4096, GATE_COUNT = 1 << 25 };

/* With an x of ones and no eps, y is the sigmoid of the gate. */
static rms_tensor *sigmoid_on(rms_device *device, const float *values) {
    const rms_shape shape = RMS_SHAPE(GATE_COUNT / GATE_WIDTH, GATE_WIDTH);
    rms_tensor *y = NULL, *gate = NULL;
    OK(rms_tensor_ones(device, RMS_F32, shape, &y));
    OK(rms_tensor_empty(device, RMS_F32, shape, &gate));
    OK(rms_tensor_write(gate, values, RMS_F32, GATE_COUNT, NULL));
    rms_forward_args args = rms_forward_defaults(y, NULL, y);
    args.eps = 0;
    args.gate = gate;
    args.gate_activation = RMS_GATE_SIGMOID;
    OK(rms_forward(&args));
    rms_tensor_release(gate);
    return y;
}

/* The sigmoid of z is 1 / (1 + exp(-z)), which the GPU computes with reciprocal_of_1_to_2 in place
 * of a division. These gates take the divisor from 1 to 2, in steps of a quarter of its ulp. */
TEST(the_gate_divides_correctly_by_every_value) {
    float *values = malloc(GATE_COUNT * sizeof *values);
    REQUIRE(values);
    for (int i = 0; i < GATE_COUNT; i++) values[i] = (float)-log((double)i / (GATE_COUNT - 1));
    rms_device *gpu = open_gpu(0), *cpu = open_cpu();
    rms_tensor *on_gpu = sigmoid_on(gpu, values), *on_cpu = sigmoid_on(cpu, values);
    CHECK(same_bits(on_gpu, on_cpu));
    OK(rms_tensor_read(on_gpu, values, RMS_F32, GATE_COUNT, NULL));
    CHECK(values[0] == 1 && values[GATE_COUNT - 1] == 0.5F);

    rms_tensor_release(on_gpu);
    rms_tensor_release(on_cpu);
    rms_device_release(gpu);
    rms_device_release(cpu);
    free(values);
}

TEST(shapes_that_fill_the_gpu) {
    const problem problems[] = {
        {32768, 128, RMS_BF16, 0},
        {32768, 1024, RMS_F32, 0},
        {8192, 4096, RMS_BF16, MODEL_OPTIONS | ROUNDED_DWEIGHT},
        {4099, 8192, RMS_BF16, WITH_RESIDUAL | EXTREME_ROWS},
        {2304, 32768, RMS_BF16, 0},
        {130, 262144, RMS_F32, IN_PLACE},
        {4100, 18432, RMS_BF16, WITH_RESIDUAL | F32_RESIDUAL},
        {2051, 5120, RMS_F16, EXTREME_ROWS},
        {1100, 16384, RMS_F32, NO_DWEIGHT},
        {70001, 577, RMS_F16, WITH_RESIDUAL},
        {300, 65536, RMS_F32, WITH_RESIDUAL | EXTREME_ROWS},
        {65536, 128, RMS_BF16, GATE_AFTER | MODEL_OPTIONS},
        {4099, 1024, RMS_BF16, GATE_BEFORE | FIVE_GROUPS | EXTREME_ROWS},
        {4L * 480 * 832, 96, RMS_BF16, WAN | ROUNDED_DWEIGHT},
        {4L * 96 * 96, 96, RMS_F32, WAN | EXTREME_ROWS},
        {60L * 104, 384, RMS_BF16, WAN | THREE_SAMPLES},
        {45L * 45, 1024, RMS_F32, WAN},
        {1024, 2048, RMS_BF16, THREE_SAMPLES | WITH_BIAS},
        {2L * 1024, 2048, RMS_BF16, PER_TOKEN | WITH_BIAS | ROUNDED_DWEIGHT},
        {4099, 4096, RMS_BF16, WITH_RESIDUAL | EXACT_SUM | WITH_SILU | EXTREME_ROWS},
    };
    for (size_t i = 0; i < COUNT_OF(problems); i++) check_problem_on_gpu(0, problems[i]);
}
