/* dweight over as many rows as a training step has. A bound that grew with their number would allow
 * anything there, so each right engine must pass and each wrong one must fail. */
#include <inttypes.h>
#include <stdio.h>

#include "suite.h"
#include "tests/check/explain/fixtures/draws.h"
#include "tests/check/explain/fixtures/judge.h"
#include "tests/check/explain/fixtures/random.h"

typedef enum dweight_fault {
    TOO_LARGE, /* This is first, since it starts from the right dweight. */
    ALL_ZEROS,
    MISSING_ROWS,
    NARROW_ACCUMULATOR,
    DWEIGHT_FAULTS
} dweight_fault;

static void write_wrong_dweight(test_engine engine, engine_data data, dweight_fault fault) {
    float *dweight = data.values[RMS_DWEIGHT];
    if (fault == TOO_LARGE || fault == ALL_ZEROS) {
        for (int64_t i = 0; i < data.width; i++) dweight[i] *= fault == TOO_LARGE ? 1.1F : 0;
        return;
    }
    if (fault == MISSING_ROWS) data.rows -= data.rows / 16;
    if (fault == NARROW_ACCUMULATOR) {
        engine.dweight_accumulator = RMS_BF16;
        engine.dweight_lanes = 1;
    }
    run_engine(&engine, &data, RMS_BACKWARD);
}

/* Judges the engine's own results, and then each kind of wrong dweight. */
static void judge_right_and_wrong(const test_engine *engine, const engine_data *data,
                                  input_style style, result_choice results, uint64_t seed) {
    char name[96];
    (void)snprintf(name, sizeof name, "seed %" PRIu64 ", %s %" PRId64 "x%" PRId64 ", style %d",
                   seed, rms_dtype_name(engine->dtype), data->rows, data->width, style);
    /* Where rows repeat, a right sum may be far off too. */
    const bool may_be_inconclusive = style >= ORDINARY_STYLES;

    draw_engine_inputs(engine, (draw_needs){0}, style, data);
    if (results.y) run_engine(engine, data, RMS_FORWARD);
    run_engine(engine, data, RMS_BACKWARD);
    const rms_explanation right = explain_results(engine, data, results);
    CHECK_THAT(right.passed || (right.inconclusive && may_be_inconclusive), "%s: %s", name,
               right.cause);

    for (dweight_fault fault = TOO_LARGE; fault < DWEIGHT_FAULTS; fault++) {
        write_wrong_dweight(*engine, *data, fault);
        const rms_explanation wrong =
            explain_results(engine, data, (result_choice){.dweight = true});
        const bool is_expected =
            wrong.inconclusive ? may_be_inconclusive : has_code(&wrong, "no-known-cause");
        CHECK_THAT(!wrong.passed && is_expected, "%s, fault %d: %s (%s)", name, fault, wrong.cause,
                   wrong.evidence);
    }
}

static void judge_early_rounding(int64_t rows, int64_t width, result_choice results) {
    const test_engine engine = {.dtype = RMS_BF16,
                                .options = {.eps = 1e-6, .early_rounding = RMS_BF16},
                                .has_weight = true};
    const engine_data data = allocate_data(rows, width);
    seed_random(0);
    judge_right_and_wrong(&engine, &data, PLAIN_ROWS, results, 0);
    free_data(&data);
}

TEST(a_dweight_of_16_bit_terms_is_judged_at_8192_rows) {
    judge_early_rounding(8192, 128, (result_choice){.dx = true, .dweight = true});
}

TEST(a_dweight_of_16_bit_terms_is_judged_at_a_million_rows) {
    judge_early_rounding(1 << 20, 4, (result_choice){.dweight = true});
}

TEST(seeded_engines_are_judged_at_training_sizes) {
    const uint64_t draws = 1 + (uint64_t)draw_count(0) / 5; /* each of these takes seconds */
    const result_choice all = {.y = true, .dx = true, .dweight = true};
    for (uint64_t seed = 0; seed < draws; seed++) {
        seed_random(seed);
        const engine_data data = seed % 2 ? allocate_data(1 << 15, 64) : allocate_data(1 << 20, 4);
        const test_engine engine =
            draw_right_engine((draw_needs){.weight = true}, data.width, RMS_BACKWARD);
        judge_right_and_wrong(&engine, &data, (input_style)(seed / 2 % INPUT_STYLES), all, seed);
        free_data(&data);
    }
}
