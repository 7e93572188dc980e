/* Shapes that conformance has no time for, since it takes many rows of a wide row to reach them. */
#include <math.h>
#include <stdlib.h>

#include "layer.h"

#ifdef EMULATED
#include <controls.h>

#include "job.h"
#endif

static void check_on(int index, problem shape) {
    rms_device *gpu = open_gpu(index);
    layer work = layer_new(gpu, shape, 1);
    OK(layer_queue(&work, NULL));
    layer_check(&work, 1);
    layer_free(&work);
    rms_device_release(gpu);
}

static int gpu_count(void) {
    int count = 0;
    REQUIRE(cudaGetDeviceCount(&count) == cudaSuccess && count > 0);
    return count;
}

static void check_everywhere(const problem *shapes, size_t count) {
    for (int index = 0; index < gpu_count(); index++)
        for (size_t i = 0; i < count; i++) check_on(index, shapes[i]);
}

TEST(blocks_walk_down_wide_rows) {
    const problem shapes[] = {
        {43, 4096, RMS_BF16, 0},
        {19, 5120, RMS_F32, EXTREME},
        {18, 7168, RMS_BF16, RESIDUAL | MODEL | IN_PLACE | EXTREME},
        {17, 2500, RMS_F16, RESIDUAL},
        {600, 576, RMS_BF16, EXTREME | IN_PLACE},
        {533, 256, RMS_F32, RESIDUAL | EXTREME},
        {131, 1540, RMS_BF16, RESIDUAL | F32_STREAM | EXTREME | IN_PLACE},
        {2900, 104, RMS_F16, NO_DX},
        {1100, 1000, RMS_BF16, NO_DWEIGHT | IN_PLACE},
    };
    check_everywhere(shapes, sizeof shapes / sizeof *shapes);
}

/* A cluster on Hopper, and two passes on a GPU without them. */
TEST(rows_wider_than_a_block) {
    const problem shapes[] = {
        {17, 16392, RMS_BF16, EXTREME | IN_PLACE},
        {9, 49156, RMS_F32, RESIDUAL | EXTREME},
        {7, 33024, RMS_BF16, RESIDUAL | MODEL | IN_PLACE | EXTREME},
        {9, 20480, RMS_F16, MISALIGNED},
    };
    check_everywhere(shapes, sizeof shapes / sizeof *shapes);
}

TEST(gates_and_groups) {
    const problem shapes[] = {
        {70, 128, RMS_BF16, GATE_AFTER | FIVE_GROUPS | MODEL | EXTREME},
        {19, 1032, RMS_BF16, GATE_BEFORE | FIVE_GROUPS | RESIDUAL | IN_PLACE | EXTREME},
        {17, 2500, RMS_F16, GATE_AFTER | SIGMOID | RESIDUAL | F32_STREAM | NO_DX},
        {9, 16392, RMS_BF16, GATE_AFTER | RESIDUAL | IN_PLACE | EXTREME},
        {2, 16388, RMS_F32, GATE_BEFORE | FIVE_GROUPS | RESIDUAL | IN_PLACE | EXTREME},
    };
    check_everywhere(shapes, sizeof shapes / sizeof *shapes);
    /* More groups and more slices than fit a grid of the emulated Turing. */
    check_on(WHEN_EMULATED(1, 0), (problem){2, 24584, RMS_BF16, FIVE_GROUPS | RESIDUAL | EXTREME});
}

#ifdef EMULATED
/* Gives how often each kernel has been launched, or checks that each has been launched since. */
static void count_launches(int64_t counts[], bool expects_more) {
    const kernel *const lists[] = {KERNEL_LISTS};
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++) {
        for (const kernel *each = lists[i]; each->name; each++, counts++) {
            const int64_t count = emulator_calls(each->name);
            CHECK_THAT(!expects_more || count > *counts, "%s was not launched", each->name);
            *counts = count;
        }
    }
}
#endif

/* Small enough for compute-sanitizer. */
TEST(every_kernel) {
    enum { SLICED = 262152 }; /* too wide for any cluster */
    const problem shapes[] = {
        {530, 128, RMS_BF16, RESIDUAL | EXTREME},
        {530, 128, RMS_F16, ROUNDED_DWEIGHT},
        {530, 128, RMS_F32, 0},
        {530, 128, RMS_BF16, RESIDUAL | F32_STREAM},
        {20, 128, RMS_BF16, GATE_BEFORE},
        {530, 512, RMS_BF16, RESIDUAL | EXTREME},
        {530, 512, RMS_F16, 0},
        {20, 512, RMS_F32, GATE_BEFORE | FIVE_GROUPS},
        {20, 512, RMS_F16, GATE_AFTER | MISALIGNED},
        {2, 4096, RMS_BF16, MODEL | ROUNDED_DWEIGHT},
        {3, 4096, RMS_F32, EXTREME},
        {3, 4096, RMS_BF16, RESIDUAL | F32_STREAM},
        {3, 4096, RMS_BF16, GATE_AFTER},
        {3, 20480, RMS_BF16, RESIDUAL | EXTREME},
        {3, 20480, RMS_F16, 0},
        {3, 20480, RMS_F32, 0},
        {3, 20480, RMS_F16, MISALIGNED},
        {2, 131080, RMS_F32, EXTREME},
        {1, SLICED, RMS_BF16, RESIDUAL | EXTREME},
        {1, SLICED, RMS_F16, MISALIGNED},
        {1, SLICED, RMS_BF16, GATE_BEFORE},
        /* Teams with barriers of their own, and a cluster that walks down rows. */
        {WHEN_EMULATED(100, 1900), 1032, RMS_BF16, 0},
        {WHEN_EMULATED(20, 140), 16392, RMS_BF16, NO_DX},
    };
#ifdef EMULATED
    int64_t launches[100];
    count_launches(launches, false);
#endif
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) check_on(0, shapes[i]);
#ifdef EMULATED
    count_launches(launches, true);
#endif
}

TEST(rows_wider_than_a_cluster) {
    check_on(0, (problem){4, 270336, RMS_BF16, RESIDUAL | MODEL | IN_PLACE | EXTREME});
    check_on(0, (problem){5, 65544, RMS_F32, 0}); /* a cluster that prefetches later rows */
    check_on(0, (problem){1, 1100000, RMS_F32, NO_DWEIGHT});
}

TEST(random_shapes_and_options) {
    static const rms_dtype dtypes[] = {RMS_BF16, RMS_F16, RMS_F32};
    static const unsigned extras[8] = {GATE_AFTER, GATE_BEFORE | SIGMOID, FIVE_GROUPS,
                                       GATE_BEFORE | FIVE_GROUPS};
    uint64_t state = 5;
    for (int trial = 0; trial < 120; trial++) {
        uint32_t draws[7];
        for (int i = 0; i < 7; i++) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            draws[i] = (uint32_t)(state >> 33);
        }
        const int64_t width = (1 + draws[0] % (4U << draws[1] % 11)) * (draws[2] % 4 ? 8L : 1L);
        const unsigned options =
            draws[5] % (2 * NO_DWEIGHT) | extras[trial % 8] | (trial % 3 ? 0 : ROUNDED_DWEIGHT);
        const int64_t elements = options & FIVE_GROUPS ? 12000 : 60000;
        const problem shape = {1 + draws[3] % (1 + elements / (width + 100)), width,
                               dtypes[draws[4] % 3], options};
        check_on((int)draws[6] % gpu_count(), shape);
    }
}

/* One element of x is 1, so m is eps + 1/64 and c is r · dy / 64. Each eps puts r, or with a dy of
 * 3 c, within a few ulp of f64 of a tie in f32, where an estimate could round the other way. */
TEST(a_statistic_on_the_edge_of_rounding) {
    rms_device *devices[] = {open_gpu(0), open_cpu()};
    layer sides[2];
    for (int side = 0; side < 2; side++) {
        sides[side] = layer_new(devices[side], (problem){1, 64, RMS_F32, 0}, 1);
        for (int role = X; role <= SAVED_X; role++) {
            if (sides[side].tensors[role])
                OK(rms_tensor_write(sides[side].tensors[role], (float[64]){1}, RMS_F32, 64, NULL));
        }
    }
    for (int trial = 0; trial < 400; trial++) {
        const int pair = trial / 10, nudge = trial / 2 % 5 - 2;
        const float dy = trial % 2 ? 3 : 5;
        const double r = (7.75 + (2 * pair + 1) * 0x1p-22) * (trial % 2 ? 2.0 / 3 : 1);
        for (layer *work = sides; work < sides + 2; work++) {
            work->forward.eps = work->backward.eps = (1 + nudge * 0x1p-52) / (r * r) - 1.0 / 64;
            OK(rms_tensor_write(work->tensors[DY], (float[64]){dy}, RMS_F32, 64, NULL));
            OK(layer_queue(work, NULL));
        }
        CHECK(same_bits(sides[0].tensors[Y], sides[1].tensors[Y]));
        CHECK(same_bits(sides[0].tensors[DX], sides[1].tensors[DX]));
    }
    for (int side = 0; side < 2; side++) {
        layer_free(&sides[side]);
        rms_device_release(devices[side]);
    }
}

#ifndef EMULATED
/* The sigmoid of z is 1 / (1 + exp(-z)), which the GPU computes without a division. These gates
 * take the divisor from 1 to 2, in steps of a quarter of its ulp. With x = 1, y is the quotient. */
TEST(the_gate_divides_correctly_by_every_value) {
    enum { WIDTH = 4096, COUNT = 1 << 25 };
    float *values = malloc(COUNT * sizeof *values);
    REQUIRE(values);
    for (int i = 0; i < COUNT; i++) values[i] = (float)-log((double)i / (COUNT - 1));
    rms_device *devices[] = {open_gpu(0), open_cpu()};
    rms_tensor *y[2] = {NULL, NULL};
    for (int side = 0; side < 2; side++) {
        const rms_shape shape = RMS_SHAPE(COUNT / WIDTH, WIDTH);
        rms_tensor *gate = NULL;
        OK(rms_tensor_ones(devices[side], RMS_F32, shape, &y[side]));
        OK(rms_tensor_empty(devices[side], RMS_F32, shape, &gate));
        OK(rms_tensor_write(gate, values, RMS_F32, COUNT, NULL));
        rms_forward_args args = rms_forward_defaults(y[side], NULL, y[side]);
        args.eps = 0;
        args.gate = gate;
        args.gate_activation = RMS_SIGMOID;
        OK(rms_forward(&args));
        rms_tensor_release(gate);
    }
    CHECK(same_bits(y[0], y[1]));
    OK(rms_tensor_read(y[0], values, RMS_F32, COUNT, NULL));
    CHECK(values[0] == 1 && values[COUNT - 1] == 0.5F);
    for (int side = 0; side < 2; side++) {
        rms_tensor_release(y[side]);
        rms_device_release(devices[side]);
    }
    free(values);
}

TEST(shapes_that_fill_the_gpu) {
    const problem shapes[] = {
        {32768, 128, RMS_BF16, 0},
        {32768, 1024, RMS_F32, 0},
        {8192, 4096, RMS_BF16, MODEL | ROUNDED_DWEIGHT},
        {4099, 8192, RMS_BF16, RESIDUAL | EXTREME},
        {2304, 32768, RMS_BF16, 0},
        {130, 262144, RMS_F32, IN_PLACE},
        {4100, 18432, RMS_BF16, RESIDUAL | F32_STREAM},
        {2051, 5120, RMS_F16, EXTREME},
        {1100, 16384, RMS_F32, NO_DWEIGHT},
        {70001, 577, RMS_F16, RESIDUAL},
        {300, 65536, RMS_F32, RESIDUAL | EXTREME},
        {65536, 128, RMS_BF16, GATE_AFTER | MODEL},
        {4099, 1024, RMS_BF16, GATE_BEFORE | FIVE_GROUPS | EXTREME},
    };
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) check_on(0, shapes[i]);
}
#endif
