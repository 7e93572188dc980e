/* Shapes that conformance has no time for, since it takes many rows of a wide row to reach them. */
#include <cuda_runtime_api.h>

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

/* Small enough for compute-sanitizer. */
TEST(every_kernel) {
    static const int64_t widths[] = {128, 512, 4096, 20480, 262152};
    for (int i = 0; i < 5; i++) {
        const int64_t width = widths[i], rows = width <= 512 ? 530 : width <= 20480 ? 3 : 1;
        check_on(0, (problem){rows, width, RMS_BF16, RESIDUAL | EXTREME});
        check_on(0, (problem){rows, width, RMS_F32, 0});
        if (width <= 512) check_on(0, (problem){rows, width, RMS_F16, MODEL});
        check_on(0, (problem){rows, width, RMS_F16, MISALIGNED});
    }
}

TEST(rows_wider_than_a_cluster) {
    check_on(0, (problem){4, 270336, RMS_BF16, RESIDUAL | MODEL | IN_PLACE | EXTREME});
    check_on(0, (problem){1, 1100000, RMS_F32, NO_DWEIGHT});
}

TEST(random_shapes_and_options) {
    static const rms_dtype dtypes[] = {RMS_BF16, RMS_F16, RMS_F32};
    uint64_t state = 5;
    for (int trial = 0; trial < 120; trial++) {
        uint32_t draws[7];
        for (int i = 0; i < 7; i++) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            draws[i] = (uint32_t)(state >> 33);
        }
        const int64_t width = (1 + draws[0] % (4U << draws[1] % 11)) * (draws[2] % 4 ? 8L : 1L);
        const problem shape = {1 + draws[3] % (1 + 60000 / (width + 100)), width,
                               dtypes[draws[4] % 3], draws[5] % NO_DX};
        check_on((int)draws[6] % gpu_count(), shape);
    }
}

#ifndef EMULATED
TEST(shapes_that_fill_the_gpu) {
    const problem shapes[] = {
        {32768, 128, RMS_BF16, 0},       {32768, 1024, RMS_F32, 0},
        {8192, 4096, RMS_BF16, MODEL},   {4099, 8192, RMS_BF16, RESIDUAL | EXTREME},
        {2304, 32768, RMS_BF16, 0},      {130, 262144, RMS_F32, IN_PLACE},
        {70001, 577, RMS_F16, RESIDUAL}, {300, 65536, RMS_F32, RESIDUAL | EXTREME},
    };
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) check_on(0, shapes[i]);
}
#endif
