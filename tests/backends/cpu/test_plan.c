/* How the cpu backend divides a call. A plan needs no memory, so these can use any size. */
#include "backends/cpu/plan.h"
#include "suite.h"

#define CACHE_BYTES (INT64_C(1) << 20)

/* A backward in f32. Its operands all share one description, which must outlive it. */
static rms_call backward_call(int64_t rows, int64_t width, int64_t groups, rms_operand *operand) {
    *operand = (rms_operand){.dtype = RMS_F32, .strides[RMS_OUTER_RANK - 1] = width};
    return (rms_call){.direction = RMS_BACKWARD,
                      .rows = rows,
                      .width = width,
                      .outer = {1, 1, rows},
                      .groups = groups,
                      .x = operand,
                      .weight = operand,
                      .dy = operand,
                      .dx = operand,
                      .dweight = operand};
}

/* Wide rows need 16 million elements to get blocks of more than 8 rows, which is too many for
 * test_same_bits.c. These sizes were worked out from docs/numerics.md. */
TEST(blocks_of_dweight_have_the_documented_size) {
    const struct {
        int64_t rows, width, block_rows;
    } cases[] = {
        {.rows = 4096, .width = 4096, .block_rows = 8},
        {.rows = 4097, .width = 4096, .block_rows = 9},
        {.rows = 8192, .width = 4096, .block_rows = 16},
        {.rows = 2049, .width = 8192, .block_rows = 9},
        {.rows = 4096, .width = 262144, .block_rows = 16},
        {.rows = 100000, .width = 576, .block_rows = 49},
        {.rows = 32768, .width = 5120, .block_rows = 128},
        {.rows = 1 << 20, .width = 128, .block_rows = 128},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        rms_operand operand;
        const rms_call call = backward_call(cases[i].rows, cases[i].width, 1, &operand);
        cpu_plan plan;
        make_plan(&call, 1, CACHE_BYTES, &plan);
        CHECK_THAT(plan.dweight.block_rows == cases[i].block_rows,
                   "%ld x %ld has blocks of %ld rows", call.rows, call.width,
                   plan.dweight.block_rows);
    }
}

static bool shares_cover_each_row_once(const cpu_plan *plan) {
    int64_t covered = 0;
    for (int share = 0; share < plan->shares; share++) {
        const range rows = rows_of_share(plan, share);
        if (rows.start != covered || rows.end <= rows.start) return false;
        covered = rows.end;
    }
    return covered == plan->rows;
}

TEST(shares_cover_each_row_once_with_or_without_a_dweight) {
    for (int64_t rows = 7; rows < 200000; rows = rows * 3 / 2) {
        for (int threads = 1; threads <= 7; threads++) {
            rms_operand operand;
            rms_call call = backward_call(rows, 96, 1 + rows % 3, &operand);
            cpu_plan plan;
            make_plan(&call, threads, CACHE_BYTES, &plan);
            CHECK_THAT(shares_cover_each_row_once(&plan), "%ld rows, %d threads", rows, threads);
            call.dweight = NULL;
            make_plan(&call, threads, CACHE_BYTES, &plan);
            CHECK_THAT(shares_cover_each_row_once(&plan), "%ld rows, %d threads", rows, threads);
        }
    }
}

/* A call that does not get its threads is planned again, but keeps the scratch that it has. */
TEST(one_thread_needs_no_more_scratch_than_several) {
    for (int64_t rows = 1; rows < 200000; rows += 1 + rows / 8) {
        rms_operand operand;
        const rms_call call = backward_call(rows, 96, 1, &operand);
        cpu_plan alone, shared;
        make_plan(&call, 1, CACHE_BYTES, &alone);
        for (int threads = 2; threads <= 64; threads++) {
            make_plan(&call, threads, CACHE_BYTES, &shared);
            CHECK_THAT(scratch_bytes_per_share(&alone) <=
                           shared.shares * scratch_bytes_per_share(&shared),
                       "%ld rows, %d threads", rows, threads);
        }
    }
}
