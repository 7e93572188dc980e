/* Blocks of more than 8 wide rows take 16 million elements to reach, so only their plan is checked.
 */
#include <inttypes.h>

#include "plan.h"
#include "suite.h"

static int64_t planned_block_rows(const limits *device, int64_t rows, int64_t width) {
    const rms_operand matrix = {.dtype = RMS_BF16, .strides = {0, 0, width}};
    const rms_operand row = {.dtype = RMS_F32};
    const rms_call call = {.direction = RMS_BACKWARD,
                           .rows = rows,
                           .width = width,
                           .outer = {1, 1, rows},
                           .x = &matrix,
                           .weight = &row,
                           .dy = &matrix,
                           .dx = &matrix,
                           .dweight = &row};
    plan work;
    rms_cuda_plan_call(device, &call, &work);
    REQUIRE(work.count >= 2 && work.steps[work.count - 1].kernel == &rms_cuda_add_partials);
    return work.steps[work.count - 2].job.norm.grid.team_rows;
}

TEST(dweight_has_the_specified_blocks) {
    const limits h100 = {132, 227 << 10, 228 << 10, 1024, MAX_CLUSTER, 65535};
    const limits turing = {40, 64 << 10, 64 << 10, 0, 1, 65535};
    /* Rows, width, and B of docs/numerics.md. */
    const int64_t cases[][3] = {{4096, 4096, 8},     {4097, 4096, 9},     {4096, 4097, 16},
                                {8192, 3584, 16},    {32768, 5120, 128},  {2049, 8192, 9},
                                {4096, 262144, 16},  {4096, 300000, 16},  {100000, 576, 49},
                                {1 << 20, 128, 128}, {1 << 20, 256, 128}, {1 << 20, 257, 256}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases * 2; i++) {
        const int64_t *shape = cases[i / 2];
        const int64_t planned = planned_block_rows(i % 2 ? &turing : &h100, shape[0], shape[1]);
        CHECK_THAT(planned == shape[2], "%" PRId64 "x%" PRId64 " has blocks of %" PRId64 " rows",
                   shape[0], shape[1], planned);
    }
}
