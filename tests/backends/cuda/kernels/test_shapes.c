/* The kernels have cpu's bits on shapes that conformance has no time for, such as many wide rows.
 * Each problem is {rows, width, dtype, flags}. */
#include "workload.h"

static int gpu_count(void) {
    int count = 0;
    REQUIRE(cudaGetDeviceCount(&count) == cudaSuccess && count > 0);
    return count;
}

static void check_on_every_gpu(const problem *problems, size_t count) {
    for (int index = 0; index < gpu_count(); index++) {
        for (size_t i = 0; i < count; i++) check_problem_on_gpu(index, problems[i]);
    }
}

TEST(backward_walks_down_row_blocks) {
    const problem problems[] = {
        {43, 4096, RMS_BF16, 0},
        {19, 5120, RMS_F32, EXTREME_ROWS},
        {18, 7168, RMS_BF16, WITH_RESIDUAL | MODEL_OPTIONS | IN_PLACE | EXTREME_ROWS},
        {17, 2500, RMS_F16, WITH_RESIDUAL},
        {600, 576, RMS_BF16, EXTREME_ROWS | IN_PLACE},
        {533, 256, RMS_F32, WITH_RESIDUAL | EXTREME_ROWS},
        {131, 1540, RMS_BF16, WITH_RESIDUAL | F32_RESIDUAL | EXTREME_ROWS | IN_PLACE},
        {2900, 104, RMS_F16, NO_DX},
        {1100, 1000, RMS_BF16, NO_DWEIGHT | IN_PLACE},
    };
    check_on_every_gpu(problems, COUNT_OF(problems));
}

/* These take a cluster on Hopper, and two passes on a GPU without clusters. */
TEST(rows_wider_than_a_block) {
    const problem problems[] = {
        {17, 16392, RMS_BF16, EXTREME_ROWS | IN_PLACE},
        {9, 49156, RMS_F32, WITH_RESIDUAL | EXTREME_ROWS},
        {7, 33024, RMS_BF16, WITH_RESIDUAL | MODEL_OPTIONS | IN_PLACE | EXTREME_ROWS},
        {9, 20480, RMS_F16, MISALIGNED_X},
    };
    check_on_every_gpu(problems, COUNT_OF(problems));
}

TEST(rows_wider_than_a_cluster) {
    check_problem_on_gpu(
        0, (problem){4, 270336, RMS_BF16, WITH_RESIDUAL | MODEL_OPTIONS | IN_PLACE | EXTREME_ROWS});
    check_problem_on_gpu(0, (problem){1, 1100000, RMS_F32, NO_DWEIGHT});
}

TEST(a_large_cluster_prefetches_later_rows) {
    check_problem_on_gpu(0, (problem){5, 65544, RMS_F32, 0});
}

TEST(gates_and_groups) {
    const problem problems[] = {
        {70, 128, RMS_BF16, GATE_AFTER | FIVE_GROUPS | MODEL_OPTIONS | EXTREME_ROWS},
        {19, 1032, RMS_BF16, GATE_BEFORE | FIVE_GROUPS | WITH_RESIDUAL | IN_PLACE | EXTREME_ROWS},
        {17, 2500, RMS_F16, GATE_AFTER | SIGMOID | WITH_RESIDUAL | F32_RESIDUAL | NO_DX},
        {9, 16392, RMS_BF16, GATE_AFTER | WITH_RESIDUAL | IN_PLACE | EXTREME_ROWS},
        {2, 16388, RMS_F32, GATE_BEFORE | FIVE_GROUPS | WITH_RESIDUAL | IN_PLACE | EXTREME_ROWS},
    };
    check_on_every_gpu(problems, COUNT_OF(problems));
}

TEST(the_epilogue_and_samples) {
    const unsigned epilogue = WITH_FACTOR | WITH_BIAS | WITH_SILU;
    const problem problems[] = {
        {75, 96, RMS_BF16, THREE_SAMPLES | epilogue | CLAMPED_L2},
        {19, 1032, RMS_BF16, PER_TOKEN | WITH_BIAS | ROUNDED_DWEIGHT | IN_PLACE | EXTREME_ROWS},
        {17, 520, RMS_F16, THREE_SAMPLES | GATE_BEFORE | CLAMPED_L2 | WITH_RESIDUAL},
        {9, 264, RMS_F32, THREE_SAMPLES | FIVE_GROUPS | epilogue | NO_DWEIGHT | EXTREME_ROWS},
        {3, 8200, RMS_BF16,
         THREE_SAMPLES | epilogue | WITH_RESIDUAL | EXACT_SUM | MODEL_OPTIONS | EXTREME_ROWS},
    };
    check_on_every_gpu(problems, COUNT_OF(problems));
}

/* The widest of these is too wide for a panel on Turing, and so is packed there. */
TEST(channels_first) {
    const problem problems[] = {
        {140, 96, RMS_BF16, WAN | MODEL_OPTIONS | ROUNDED_DWEIGHT},
        {44, 384, RMS_F32, WAN | THREE_SAMPLES | IN_PLACE | EXTREME_ROWS},
        {37, 1024, RMS_BF16, WAN | EXTREME_ROWS},
        {36, 600, RMS_F16, CHANNELS_FIRST | ROW_MAJOR_DY | WITH_RESIDUAL | EXACT_SUM | NO_DWEIGHT},
        {68, 33, RMS_BF16, CHANNELS_FIRST | WITH_RESIDUAL | IN_PLACE | EXTREME_ROWS},
    };
    check_on_every_gpu(problems, COUNT_OF(problems));
    /* Row blocks of 33 pixels end in the middle of vectors, and each fourth spans two panels. */
    check_problem_on_gpu(0, (problem){262148, 2, RMS_F32, CHANNELS_FIRST | WITH_BIAS | NO_DX});
    /* A tile has 16 row blocks here, and the last one has from 1 to 15, or a part of one. */
    for (int64_t rows = 129; rows <= 256; rows += 9)
        check_problem_on_gpu(0, (problem){rows, 3, RMS_F32, CHANNELS_FIRST | WITH_BIAS});
}

/* The emulated Turing has so small a grid that this takes several launches along both axes. */
TEST(many_groups_of_many_slices) {
    check_problem_on_gpu(EMULATED_OR_REAL(1, 0),
                         (problem){2, 24584, RMS_BF16, FIVE_GROUPS | WITH_RESIDUAL | EXTREME_ROWS});
}

static uint32_t random_below(uint64_t *state, int64_t limit) {
    return (uint32_t)((next_random(state) >> 1) % limit);
}

/* Widths are spread over the powers of two up to 32768, and three in four are aligned. */
static problem random_problem(uint64_t *state, int trial) {
    static const rms_dtype dtypes[] = {RMS_BF16, RMS_F16, RMS_F32};
    /* Gates and groups are slow to emulate, so only half of the trials have them. */
    static const unsigned costly_flags[8] = {GATE_AFTER, GATE_BEFORE | SIGMOID, FIVE_GROUPS,
                                             GATE_BEFORE | FIVE_GROUPS};
    problem drawn = {.dtype = dtypes[random_below(state, COUNT_OF(dtypes))]};
    drawn.flags = random_below(state, NO_DX); /* any of the flags before that one */
    drawn.flags |= costly_flags[trial % COUNT_OF(costly_flags)];
    if (trial % 3 == 0) drawn.flags |= ROUNDED_DWEIGHT;
    /* Some trials also have any of the flags from WITH_BIAS on, as far as a call can have them. */
    if (trial % 3 == 1) drawn.flags |= random_below(state, 2L * ROW_MAJOR_DY) & ~(WITH_BIAS - 1U);
    if (drawn.flags & (GATE_AFTER | GATE_BEFORE))
        drawn.flags &= ~(unsigned)(WITH_BIAS | WITH_SILU | WITH_FACTOR | EXACT_SUM);
    if (!(drawn.flags & WITH_RESIDUAL)) drawn.flags &= ~(unsigned)EXACT_SUM;

    const int64_t width_limit = INT64_C(4) << random_below(state, 11);
    drawn.width = 1 + random_below(state, width_limit);
    if (random_below(state, 4) != 0) drawn.width *= 8;
    /* A row costs the emulator about as much as 100 more elements would. */
    int64_t element_budget = drawn.flags & FIVE_GROUPS ? 12000 : 60000;
    if (drawn.flags & THREE_SAMPLES) element_budget /= 3;
    drawn.rows = 1 + random_below(state, 1 + element_budget / (drawn.width + 100));
    return drawn;
}

TEST(random_shapes_and_options) {
    uint64_t state = 5;
    for (int trial = 0; trial < 120; trial++) {
        const problem drawn = random_problem(&state, trial);
        check_problem_on_gpu((int)random_below(&state, gpu_count()), drawn);
    }
}
