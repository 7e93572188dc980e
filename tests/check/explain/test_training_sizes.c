/* dweight over as many rows as a training step has. A bound that grows with their number would
 * allow anything there, so each right engine must pass and each wrong one must fail. */
#include <inttypes.h>

#include "draws.h"
#include "suite.h"

enum { DWEIGHT = 1U << RMS_DWEIGHT };

typedef enum fault { ZEROS, TOO_LARGE, MISSING_ROWS, NARROW_ACCUMULATOR, FAULTS } fault;

static void run_with_fault(engine e, data d, fault f) {
    if (f == MISSING_ROWS) d.rows -= d.rows / 16;
    if (f == NARROW_ACCUMULATOR) e.dweight_accumulator = RMS_BF16, e.row_lanes = 1;
    if (f != ZEROS) engine_backward(&e, &d);
    for (int64_t i = 0; i < d.width && f <= TOO_LARGE; i++)
        d.of[RMS_DWEIGHT][i] *= f == ZEROS ? 0 : 1.1F;
}

/* Where rows repeat, a sound sum may be far off too, so there a verdict may be left open. */
static void judge_engine(const engine *e, const data *d, style kind, unsigned results,
                         uint64_t seed) {
    char name[96];
    (void)snprintf(name, sizeof name, "seed %" PRIu64 ", %s %" PRId64 "x%" PRId64 ", style %d",
                   seed, rms_dtype_name(e->dtype), d->rows, d->width, kind);
    const bool may_be_open = kind >= CONSTANT;
    engine_forward(e, d);
    engine_backward(e, d);
    rms_explanation found = explain(e, d, results);
    CHECK_THAT(found.passed || (found.inconclusive && may_be_open), "%s: %s", name, found.cause);
    for (fault f = ZEROS; f < FAULTS; f++) {
        run_with_fault(*e, *d, f);
        found = explain(e, d, DWEIGHT);
        CHECK_THAT(!found.passed && (!found.inconclusive || may_be_open), "%s, fault %d: %s", name,
                   f, found.evidence);
        CHECK_THAT(found.passed || found.inconclusive || strstr(found.cause, "no known cause"),
                   "%s, fault %d: %s", name, f, found.cause);
    }
}

static void judge_early_rounding(int64_t rows, int64_t width, unsigned results) {
    const engine e = {.dtype = RMS_BF16,
                      .early_rounding = RMS_BF16,
                      .eps = 1e-6,
                      .groups = 1,
                      .has_weight = true,
                      .lanes = 1};
    const data d = allocate_data(rows, width);
    seed_draws(0);
    draw_values(&e, 0, PLAIN, &d);
    judge_engine(&e, &d, PLAIN, results, 0);
    free_data(&d);
}

TEST(a_dweight_of_16_bit_terms_is_judged_at_8192_rows) {
    judge_early_rounding(8192, 128, DWEIGHT | 1U << RMS_DX);
}

TEST(a_dweight_of_16_bit_terms_is_judged_at_a_million_rows) {
    judge_early_rounding(1 << 20, 4, DWEIGHT);
}

TEST(seeded_engines_are_judged_at_training_sizes) {
    const int draws = 1 + draw_count(0) / 5;
    for (int seed = 0; seed < draws; seed++) {
        seed_draws((uint64_t)seed);
        const data d = seed % 2 ? allocate_data(1 << 15, 64) : allocate_data(1 << 20, 4);
        const engine e = draw_engine(NEEDS_WEIGHT, d.width, RMS_BACKWARD);
        const style kind = (style)(seed / 2 % STYLES);
        draw_values(&e, 0, kind, &d);
        judge_engine(&e, &d, kind, DWEIGHT | 1U << RMS_DX | 1U << RMS_Y, (uint64_t)seed);
        free_data(&d);
    }
}
