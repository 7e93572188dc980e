/* What the planner decides for shapes that the emulator has no time to run. */
#include <inttypes.h>

#include "plan.h"
#include "suite.h"

static const limits h100 = {132, 227 << 10, 228 << 10, 1024, MAX_CLUSTER, 65535, 65535, 90};
static const limits rtx_5090 = {170, 99 << 10, 100 << 10, 1024, 8, 65535, 65535, 120};
static const limits rtx_4090 = {128, 99 << 10, 100 << 10, 1024, 1, 65535, 65535, 80};
static const limits turing = {40, 64 << 10, 64 << 10, 0, 1, 65535, 65535, 75};

/* The step that walks down the rows. */
static step planned(const limits *device, rms_direction direction, rms_dtype dtype, int64_t rows,
                    int64_t width) {
    const rms_operand matrix = {.dtype = dtype, .strides = {0, 0, width}}, row = {.dtype = RMS_F32};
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
    REQUIRE(!backward || work.steps[work.count - 1].kernel == &rms_cuda_add_partials);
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

TEST(the_next_row_travels_during_the_arithmetic) {
    const struct {
        const limits *device;
        rms_dtype dtype;
        int64_t widest; /* of which two rows fit in shared memory; wider ones go as far as L2 */
    } cases[] = {{&h100, RMS_BF16, 262144},    {&h100, RMS_F32, 131072},
                 {&rtx_5090, RMS_BF16, 65536}, {&rtx_5090, RMS_F32, 32768},
                 {&rtx_4090, RMS_BF16, 11264}, {&rtx_4090, RMS_F32, 6144}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        for (int64_t width = 64; width <= 300000; width += width < 1024 ? 64 : 1024) {
            const step rows = planned(cases[i].device, RMS_BACKWARD, cases[i].dtype, 32768, width);
            CHECK(rows.shared_bytes <= cases[i].device->block_shared_bytes);
            CHECK_THAT(rows.job.norm.stages >= 2 ||
                           (width > cases[i].widest && rows.job.norm.prefetch),
                       "case %zu has one stage at width %" PRId64, i, width);
        }
    }
}

TEST(a_cluster_is_nearly_full) {
    for (int64_t width = 17408; width <= 262144; width += 1024) {
        for (rms_direction direction = RMS_FORWARD; direction <= RMS_BACKWARD; direction++) {
            const step rows = planned(&h100, direction, RMS_BF16, 4096, width);
            const int64_t slice = (int64_t)rows.threads * SHARE,
                          idle = rows.cluster * slice - width;
            CHECK_THAT(idle >= 0 && idle < slice && 4 * idle < width,
                       "width %" PRId64 " leaves %" PRId64, width, idle);
        }
    }
}

TEST(few_blocks_fetch_all_their_rows_at_once) {
    CHECK(planned(&h100, RMS_BACKWARD, RMS_BF16, 32768, 128).job.norm.stages == 8);
    CHECK(planned(&h100, RMS_BACKWARD, RMS_BF16, 1024, 4096).job.norm.stages == 8);
}
