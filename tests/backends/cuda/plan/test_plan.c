/* What the planner decides for shapes that the emulator has no time to run. */
#include <inttypes.h>

#include "plan.h"
#include "suite.h"

static const limits h100 = {132, 227 << 10, MAX_CLUSTER, 65535, 65535, 90};
static const limits rtx_5090 = {170, 99 << 10, 8, 65535, 65535, 120};
static const limits rtx_4090 = {128, 99 << 10, 1, 65535, 65535, 80};
static const limits turing = {40, 64 << 10, 1, 65535, 65535, 75};

/* The step that walks down the rows. */
static step planned(const limits *device, rms_direction direction, rms_dtype dtype, int64_t rows,
                    int64_t width) {
    const rms_operand matrix = {.dtype = dtype, .strides = {0, 0, width}}, row = {.dtype = dtype};
    const bool backward = direction == RMS_BACKWARD;
    const rms_call call = {.direction = direction,
                           .rows = rows,
                           .width = width,
                           .groups = 1,
                           .outer = {1, 1, rows},
                           .x = &matrix,
                           .weight = &row,
                           .y = backward ? NULL : &matrix,
                           .dy = backward ? &matrix : NULL,
                           .dx = backward ? &matrix : NULL,
                           .dweight = backward ? &row : NULL};
    plan work;
    rms_cuda_plan_call(device, &call, &work);
    REQUIRE(!backward || work.steps[work.count - 1].kernel == rms_cuda_add_partials);
    return work.steps[work.count - 1 - backward];
}

TEST(dweight_has_the_specified_blocks) {
    /* Rows, width, and B of docs/numerics.md. */
    const int64_t cases[][3] = {{4096, 4096, 8},     {4097, 4096, 9},     {4096, 4097, 16},
                                {8192, 3584, 16},    {32768, 5120, 128},  {2049, 8192, 9},
                                {4096, 262144, 16},  {4096, 300000, 16},  {100000, 576, 49},
                                {1 << 20, 128, 128}, {1 << 20, 256, 128}, {1 << 20, 257, 256}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases * 2; i++) {
        const int64_t *shape = cases[i / 2];
        const step rows =
            planned(i % 2 ? &turing : &h100, RMS_BACKWARD, RMS_BF16, shape[0], shape[1]);
        CHECK_THAT(rows.job.norm.grid.team_rows == shape[2],
                   "%" PRId64 "x%" PRId64 " has blocks of %u rows", shape[0], shape[1],
                   rows.job.norm.grid.team_rows);
    }
}

TEST(a_row_is_read_once_up_to_the_documented_width) {
    const struct {
        const limits *device;
        rms_dtype dtype;
        int64_t widest[2]; /* forward, and backward */
    } cases[] = {{&h100, RMS_BF16, {262144, 262144}},     {&h100, RMS_F32, {262144, 262144}},
                 {&rtx_5090, RMS_BF16, {131072, 131072}}, {&rtx_5090, RMS_F32, {131072, 65536}},
                 {&rtx_4090, RMS_BF16, {16384, 16384}},   {&rtx_4090, RMS_F32, {16384, 11264}},
                 {&turing, RMS_BF16, {16384, 15360}},     {&turing, RMS_F32, {16384, 7168}}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        for (int64_t width = 64; width <= 300000; width += width < 1024 ? 64 : 1024) {
            for (rms_direction direction = RMS_FORWARD; direction <= RMS_BACKWARD; direction++) {
                const step rows = planned(cases[i].device, direction, cases[i].dtype, 32768, width);
                CHECK(rows.shared_bytes <= cases[i].device->block_shared_bytes);
                CHECK_THAT(!rows.job.norm.statistics || width > cases[i].widest[direction],
                           "case %zu reads rows of %" PRId64 " twice", i, width);
            }
        }
    }
}

TEST(the_next_row_travels_during_the_arithmetic) {
    for (int64_t width = 64; width <= 262144; width += width < 1024 ? 64 : 1024) {
        CHECK(planned(&h100, RMS_BACKWARD, RMS_BF16, 32768, width).job.norm.buffers == 2);
        const int32_t buffers =
            planned(&h100, RMS_BACKWARD, RMS_F32, 32768, width).job.norm.buffers;
        CHECK(buffers == 2 || width > 131072);
    }
}

TEST(a_cluster_is_nearly_full) {
    for (int64_t width = 17408; width <= 262144; width += 1024) {
        for (rms_direction direction = RMS_FORWARD; direction <= RMS_BACKWARD; direction++) {
            const step rows = planned(&h100, direction, RMS_BF16, 4096, width);
            const tiling kind = rows.kernel->tiling;
            const int64_t slice = (int64_t)rows.threads * kind.lanes * kind.links;
            const int64_t idle = rows.cluster * slice - width;
            CHECK_THAT(idle >= 0 && idle < slice && 4 * idle < width,
                       "width %" PRId64 " leaves %" PRId64, width, idle);
        }
    }
}

/* 5120 leaves room for only one team of the plain kernel, and for two of the wide one. */
TEST(backward_keeps_enough_loads_in_flight) {
    CHECK(planned(&h100, RMS_BACKWARD, RMS_BF16, 8192, 5120).teams == 2);
    CHECK(planned(&h100, RMS_BACKWARD, RMS_BF16, 512, 5120).kernel->tiling.abilities == PLAIN);
}

TEST(only_large_clusters_prefetch_in_forward) {
    CHECK(planned(&h100, RMS_FORWARD, RMS_BF16, 4096, 32768).job.norm.prefetch_distance == 0);
    CHECK(planned(&h100, RMS_FORWARD, RMS_BF16, 4096, 262144).job.norm.prefetch_distance == 9);
}

TEST(common_widths_take_the_plain_kernels) {
    for (int64_t width = 256; width <= 8192; width *= 2) {
        for (rms_direction direction = RMS_FORWARD; direction <= RMS_BACKWARD; direction++) {
            CHECK(planned(&h100, direction, RMS_BF16, 4096, width).kernel->tiling.abilities ==
                  PLAIN);
            CHECK(planned(&h100, direction, RMS_F32, 4096, width).kernel->tiling.abilities ==
                  PLAIN);
        }
    }
}

/* Up to the most rows that a call may have, where the emulator cannot go. */
TEST(a_row_number_is_divided_exactly) {
    const rms_operand matrix = {.dtype = RMS_F32};
    for (int64_t length = 1; length <= MAX_ROWS; length += 1 + length / 37) {
        const rms_call call = {.direction = RMS_FORWARD,
                               .rows = length,
                               .width = 1,
                               .groups = 1,
                               .outer = {1, 1, length},
                               .x = &matrix,
                               .y = &matrix};
        plan work;
        rms_cuda_plan_call(&h100, &call, &work);
        const divisor by = work.steps[0].job.norm.inner_axis;
        const int64_t last_multiple = MAX_ROWS / length * length;
        const int64_t rows[] = {0, length - 1, length, last_multiple - 1, last_multiple, MAX_ROWS};
        for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
            CHECK(rows[i] * by.multiplier >> by.shift == rows[i] / length);
    }
}
