/* Shapes that conformance has no time for, since it takes many rows of a wide row to reach them. */
#include "layer.h"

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

/* Small enough for compute-sanitizer. */
TEST(every_kernel) {
    static const int64_t widths[] = {128, 512, 4096, 20480, 262152};
    for (int i = 0; i < 5; i++) {
        const int64_t width = widths[i], rows = width <= 512 ? 530 : width <= 20480 ? 3 : 1;
        check_on(0, (problem){rows, width, RMS_BF16, RESIDUAL | EXTREME});
        check_on(0, (problem){rows, width, RMS_F32, 0});
        if (width <= 512) check_on(0, (problem){rows, width, RMS_F16, MODEL});
        if (width <= 4096) check_on(0, (problem){rows, width, RMS_BF16, RESIDUAL | F32_STREAM});
        check_on(0, (problem){rows, width, RMS_F16, MISALIGNED});
        const int64_t few = rows < 20 ? rows : 20;
        check_on(0, (problem){few, width, RMS_BF16, i % 2 ? GATE_AFTER : GATE_BEFORE});
        if (width == 512) check_on(0, (problem){few, width, RMS_F32, GATE_BEFORE | FIVE_GROUPS});
        if (width == 512) check_on(0, (problem){few, width, RMS_F16, GATE_AFTER | MISALIGNED});
    }
    /* Teams with barriers of their own, and a cluster that walks down rows. */
    check_on(0, (problem){WHEN_EMULATED(100, 1900), 1032, RMS_BF16, 0});
    check_on(0, (problem){WHEN_EMULATED(20, 140), 16392, RMS_BF16, NO_DX});
}

TEST(rows_wider_than_a_cluster) {
    check_on(0, (problem){4, 270336, RMS_BF16, RESIDUAL | MODEL | IN_PLACE | EXTREME});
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
        const unsigned options = draws[5] % (2 * NO_DWEIGHT) | extras[trial % 8];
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
TEST(shapes_that_fill_the_gpu) {
    const problem shapes[] = {
        {32768, 128, RMS_BF16, 0},
        {32768, 1024, RMS_F32, 0},
        {8192, 4096, RMS_BF16, MODEL},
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
