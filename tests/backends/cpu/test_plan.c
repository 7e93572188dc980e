/* How the cpu backend divides a call. A plan needs no memory, so these can use any size. */
#include "backends/cpu/plan/plan.h"
#include "suite.h"

#define CACHE_BYTES (INT64_C(1) << 20)

/* A backward in f32. Its operands all share one description, which must outlive it. */
static rms_call backward_call(int64_t rows, int64_t width, int64_t groups, rms_operand *operand) {
    *operand =
        (rms_operand){.dtype = RMS_F32, .strides[RMS_OUTER_RANK - 1] = width, .element_stride = 1};
    return (rms_call){.direction = RMS_BACKWARD,
                      .rows = rows,
                      .width = width,
                      .outer = {1, 1, rows},
                      .groups = groups,
                      .sample_rows = rows,
                      .x = operand,
                      .weight = operand,
                      .dy = operand,
                      .dx = operand,
                      .dweight = operand};
}

static cpu_plan plan_of(const rms_call *call, int threads) {
    cpu_plan plan;
    make_plan(call, &portable_kernels, (cache_sizes){SMALL_FIRST_CACHE_BYTES, CACHE_BYTES}, threads,
              &plan);
    return plan;
}

/* Wide rows need 16 million elements to get blocks of more than 8 rows, which is too many for
 * test_same_bits.c. These sizes were worked out from docs/reference/numerics.md. */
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
        const cpu_plan plan = plan_of(&call, 1);
        CHECK_THAT(plan.dweight.block_rows == cases[i].block_rows,
                   "%ld x %ld has blocks of %ld rows", call.rows, call.width,
                   plan.dweight.block_rows);
    }
}

static bool shares_cover_each_row_once(const rms_call *call, int threads) {
    const cpu_plan plan = plan_of(call, threads);
    int64_t covered = 0;
    for (int share = 0; share < plan.shares; share++) {
        const range rows = rows_of_share(&plan, share);
        if (rows.start != covered || rows.end <= rows.start) return false;
        covered = rows.end;
    }
    return covered == call->rows;
}

TEST(shares_cover_each_row_once_with_or_without_a_dweight) {
    for (int64_t rows = 7; rows < 200000; rows = rows * 3 / 2) {
        for (int threads = 1; threads <= 7; threads++) {
            rms_operand operand;
            rms_call call = backward_call(rows, 96, 1, &operand);
            CHECK_THAT(shares_cover_each_row_once(&call, threads), "%ld rows, %d threads", rows,
                       threads);
            call.dweight = NULL;
            CHECK_THAT(shares_cover_each_row_once(&call, threads), "%ld rows, %d threads", rows,
                       threads);
        }
    }
}

TEST(all_threads_get_work_however_few_the_rows_are) {
    const struct {
        int64_t rows, width, groups;
        division expected;
    } cases[] = {
        {.rows = 4096, .width = 4096, .groups = 1, .expected = BY_ROWS},
        {.rows = 4096, .width = 4096, .groups = 8, .expected = BY_ROWS},
        {.rows = 3, .width = 65536, .groups = 8, .expected = BY_GROUPS},
        {.rows = 1, .width = 8388608, .groups = 1, .expected = BY_COLUMNS},
        {.rows = 16, .width = 100000, .groups = 1, .expected = BY_COLUMNS},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        rms_operand operand;
        const rms_call call =
            backward_call(cases[i].rows, cases[i].width, cases[i].groups, &operand);
        const cpu_plan plan = plan_of(&call, 4);
        CHECK_THAT(plan.division == cases[i].expected && plan.shares == 4,
                   "%ld x %ld has %d shares, by division %d", call.rows, call.width, plan.shares,
                   plan.division);
    }
}

TEST(channels_first_operands_are_transposed_only_beside_row_major_ones) {
    rms_operand row_major;
    rms_call call = backward_call(1000, 96, 1, &row_major);
    const rms_operand channels_first = {
        .dtype = RMS_F32, .strides[RMS_OUTER_RANK - 1] = 1, .element_stride = 1000};
    call.x = call.dx = &channels_first;
    cpu_plan plan = plan_of(&call, 2);
    CHECK(!plan.channels_first && plan.transposed_count == 2);
    call.dy = &channels_first;
    plan = plan_of(&call, 2);
    CHECK(plan.channels_first && plan.transposed_count == 0);
}

TEST(threads_that_share_a_stack_of_partial_rows_get_only_one) {
    rms_operand operand;
    const rms_call call = backward_call(1, 1 << 24, 64, &operand);
    const int64_t dweight_bytes = call.width * (int64_t)sizeof(float);
    CHECK(plan_of(&call, 32).scratch.total_bytes < 2 * dweight_bytes);
}

TEST(a_gate_on_many_channels_takes_little_scratch) {
    const rms_operand image = {
        .dtype = RMS_BF16, .strides[RMS_OUTER_RANK - 1] = 1, .element_stride = 1024};
    const rms_call call = {.rows = 1024,
                           .width = 4096,
                           .outer = {1, 1, 1024},
                           .groups = 1,
                           .sample_rows = 1024,
                           .x = &image,
                           .gate = &image,
                           .y = &image};
    CHECK(plan_of(&call, 16).scratch.share_bytes < 1 << 20);
}

TEST(a_call_that_plainly_needs_no_scratch_is_planned_without_any) {
    const rms_operand operands[] = {{.dtype = RMS_F32, .element_stride = 1},
                                    {.dtype = RMS_F16, .element_stride = 1},
                                    {.dtype = RMS_BF16, .element_stride = 1},
                                    {.dtype = RMS_F64, .element_stride = 1}};
    int recognized = 0;
    for (int mix = 0; mix < 4 * 4 * 4 * 2; mix++) {
        for (int64_t rows = 1; rows <= 5; rows++) {
            const rms_call call = {.rows = rows,
                                   .width = 4096,
                                   .outer = {1, 1, rows},
                                   .groups = 1 + mix / 64,
                                   .sample_rows = rows,
                                   .x = &operands[mix % 4],
                                   .weight = &operands[mix / 4 % 4],
                                   .y = &operands[mix / 16 % 4]};
            if (!plainly_needs_no_scratch(&call)) continue;
            recognized++;
            CHECK(plan_of(&call, 1).scratch.total_bytes == 0);
        }
    }
    CHECK(recognized > 0);
}
