/* What the planner decides for real GPUs, on shapes that the emulator has no time to run. */
#include <inttypes.h>

#include "backends/cuda/plan/pixels.h"
#include "backends/cuda/plan/plan.h"
#include "workload.h"

#define GPU(count, shared_kib, cluster, ptx)                                                       \
    {                                                                                              \
        .multiprocessors = (count), .block_shared_bytes = (shared_kib) << 10,                      \
        .cluster_blocks = (cluster), .grid_y = 65535, .grid_z = 65535, .ptx_version = (ptx)        \
    }

static const gpu_limits h100 = GPU(132, 227, 16, 90);
static const gpu_limits rtx_5090 = GPU(170, 99, 8, 120);
static const gpu_limits rtx_4090 = GPU(128, 99, 1, 80);
static const gpu_limits turing = GPU(40, 64, 1, 75);

/* Plans a packed call with a weight, and returns the step of forward_rows or backward_rows. */
static step main_step(const gpu_limits *gpu, rms_direction direction, rms_dtype dtype, int64_t rows,
                      int64_t width) {
    const rms_operand matrix = {.dtype = dtype, .strides = {0, 0, width}, .element_stride = 1};
    const rms_operand weight = {.dtype = dtype, .element_stride = 1}, dweight = weight;
    rms_call call = {.direction = direction,
                     .rows = rows,
                     .sample_rows = rows,
                     .width = width,
                     .groups = 1,
                     .outer = {1, 1, rows},
                     .x = &matrix,
                     .weight = &weight};
    plan work;
    if (direction == RMS_FORWARD) {
        call.y = &matrix;
        rms_cuda_plan_call(gpu, &call, &work);
        return work.steps[work.step_count - 1];
    }
    call.dy = call.dx = &matrix;
    call.dweight = &dweight;
    rms_cuda_plan_call(gpu, &call, &work);
    REQUIRE(work.steps[work.step_count - 1].kernel == rms_cuda_add_partials);
    return work.steps[work.step_count - 2];
}

static int64_t next_width(int64_t width) { return width + (width < 1024 ? 64 : 1024); }
static bool is_plain(step planned) { return planned.kernel->tiling.capabilities == PLAIN; }

TEST(row_blocks_have_the_rows_that_numerics_specifies) {
    const struct {
        int64_t rows, width, row_block_rows;
    } cases[] = {{4096, 4096, 8},    {4097, 4096, 9},     {4096, 4097, 16},    {8192, 3584, 16},
                 {32768, 5120, 128}, {2049, 8192, 9},     {4096, 262144, 16},  {4096, 300000, 16},
                 {100000, 576, 49},  {1 << 20, 128, 128}, {1 << 20, 256, 128}, {1 << 20, 257, 256}};
    const gpu_limits *const gpus[] = {&h100, &turing};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t gpu = 0; gpu < COUNT_OF(gpus); gpu++) {
            const step planned =
                main_step(gpus[gpu], RMS_BACKWARD, RMS_BF16, cases[i].rows, cases[i].width);
            const uint32_t found = planned.params.norm.grid.rows_per_thread;
            CHECK_THAT(found == cases[i].row_block_rows,
                       "%" PRId64 "x%" PRId64 " has row blocks of %u rows", cases[i].rows,
                       cases[i].width, found);
        }
    }
}

static void check_read_once(const gpu_limits *gpu, rms_direction direction, rms_dtype dtype,
                            int64_t widest) {
    for (int64_t width = 64; width <= 300000; width = next_width(width)) {
        const step planned = main_step(gpu, direction, dtype, 32768, width);
        const bool is_read_twice = planned.params.norm.grid.slices > planned.cluster_blocks;
        CHECK(planned.shared_bytes <= gpu->block_shared_bytes);
        CHECK_THAT(is_read_twice == (width > widest),
                   "sm_%d reads %s rows of %" PRId64 " %s in direction %d", gpu->ptx_version,
                   rms_dtype_name(dtype), width, is_read_twice ? "twice" : "once", direction);
    }
}

TEST(a_row_is_read_once_up_to_the_documented_width) {
    const struct {
        const gpu_limits *gpu;
        rms_dtype dtype;
        int64_t widest_forward, widest_backward;
    } cases[] = {{&h100, RMS_BF16, 262144, 262144},     {&h100, RMS_F32, 262144, 262144},
                 {&rtx_5090, RMS_BF16, 131072, 131072}, {&rtx_5090, RMS_F32, 131072, 65536},
                 {&rtx_4090, RMS_BF16, 16384, 16384},   {&rtx_4090, RMS_F32, 16384, 11264},
                 {&turing, RMS_BF16, 16384, 14336},     {&turing, RMS_F32, 16384, 7168}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check_read_once(cases[i].gpu, RMS_FORWARD, cases[i].dtype, cases[i].widest_forward);
        check_read_once(cases[i].gpu, RMS_BACKWARD, cases[i].dtype, cases[i].widest_backward);
    }
}

TEST(backward_has_two_stages_at_all_but_the_largest_widths) {
    for (int64_t width = 64; width <= 262144; width = next_width(width)) {
        CHECK(main_step(&h100, RMS_BACKWARD, RMS_BF16, 32768, width).params.norm.stages == 2);
        if (width <= 131072)
            CHECK(main_step(&h100, RMS_BACKWARD, RMS_F32, 32768, width).params.norm.stages == 2);
    }
}

TEST(a_cluster_is_nearly_full) {
    for (int64_t width = 17408; width <= 262144; width = next_width(width)) {
        for (rms_direction direction = RMS_FORWARD; direction <= RMS_BACKWARD; direction++) {
            const step planned = main_step(&h100, direction, RMS_BF16, 4096, width);
            const int64_t slice = (int64_t)planned.block_x * elements_per_thread(planned.kernel);
            const int64_t idle = planned.cluster_blocks * slice - width;
            CHECK_THAT(idle >= 0 && idle < slice && 4 * idle < width,
                       "width %" PRId64 " leaves %" PRId64 " columns idle", width, idle);
        }
    }
}

/* At width 5120 a block holds only one row with the plain kernel, and two with the wide one. A call
 * that is too small to fill the GPU with those stays with the plain kernel. */
TEST(backward_keeps_enough_loads_in_flight) {
    CHECK(main_step(&h100, RMS_BACKWARD, RMS_BF16, 8192, 5120).block_y == 2);
    CHECK(is_plain(main_step(&h100, RMS_BACKWARD, RMS_BF16, 512, 5120)));
}

TEST(only_large_clusters_prefetch_in_forward) {
    CHECK(main_step(&h100, RMS_FORWARD, RMS_BF16, 4096, 32768).params.norm.prefetch_distance == 0);
    CHECK(main_step(&h100, RMS_FORWARD, RMS_BF16, 4096, 262144).params.norm.prefetch_distance == 9);
}

TEST(common_widths_take_the_plain_kernels) {
    for (int64_t width = 256; width <= 8192; width *= 2) {
        for (rms_direction direction = RMS_FORWARD; direction <= RMS_BACKWARD; direction++) {
            CHECK(is_plain(main_step(&h100, direction, RMS_BF16, 4096, width)));
            CHECK(is_plain(main_step(&h100, direction, RMS_F32, 4096, width)));
        }
    }
}

static bool takes_pixels(const gpu_limits *gpu, rms_direction direction, int64_t channels) {
    const rms_call call = {
        .direction = direction, .rows = 64, .sample_rows = 64, .width = channels, .groups = 1};
    return rms_cuda_takes_pixels(gpu, &call);
}

TEST(channels_first_calls_are_taken_up_to_the_documented_width) {
    const struct {
        const gpu_limits *gpu;
        int64_t widest[2]; /* by direction */
    } cases[] = {{&h100, {4096, 2418}}, {&rtx_4090, {2528, 1053}}, {&turing, {1632, 680}}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (rms_direction direction = RMS_FORWARD; direction <= RMS_BACKWARD; direction++) {
            CHECK(takes_pixels(cases[i].gpu, direction, cases[i].widest[direction]));
            CHECK(!takes_pixels(cases[i].gpu, direction, cases[i].widest[direction] + 1));
        }
    }
}

TEST(a_weight_for_each_token_needs_no_scratch) {
    const rms_operand matrix = {.dtype = RMS_BF16, .strides = {0, 0, 2048}, .element_stride = 1};
    const rms_operand gradient = matrix;
    const rms_call call = {.direction = RMS_BACKWARD,
                           .rows = 4096,
                           .sample_rows = 1,
                           .width = 2048,
                           .groups = 1,
                           .outer = {1, 1, 4096},
                           .x = &matrix,
                           .dy = &matrix,
                           .weight = &matrix,
                           .dweight = &gradient};
    CHECK(rms_cuda_plan_scratch_bytes(&h100, &call) == 0);
}

/* This goes up to the most rows that a call may have. An error would show first beside a multiple
 * of the axis's length. */
TEST(a_row_number_is_divided_exactly) {
    for (int64_t length = 1; length <= MAX_ROWS; length += 1 + length / 37) {
        const fast_divisor by =
            main_step(&h100, RMS_FORWARD, RMS_F32, length, 1).params.norm.inner_axis;
        const int64_t last_multiple = MAX_ROWS / length * length;
        const int64_t rows[] = {0, length - 1, length, last_multiple - 1, last_multiple, MAX_ROWS};
        for (size_t i = 0; i < COUNT_OF(rows); i++)
            CHECK(rows[i] * by.multiplier >> by.shift == rows[i] / length);
    }
}
