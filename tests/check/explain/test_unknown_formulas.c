/* Formulas that explain does not know must get no cause. But on some inputs a known one gives the
 * same result, as an eps of 0 does for hypot(mean, eps) on large rows. So a cause that is named is
 * read back into an engine, which must then reproduce the result. */
#include <inttypes.h>
#include <stdio.h>

#include "suite.h"
#include "tests/check/explain/fixtures/draws.h"
#include "tests/check/explain/fixtures/judge.h"
#include "tests/check/explain/fixtures/random.h"
#include "tests/check/explain/fixtures/read_back.h"

typedef enum grade { PASSED, NO_CAUSE, EQUIVALENT_CAUSE, FALSE_CAUSE, GRADES } grade;

static grade grade_explanation(const rms_explanation *found, const test_engine *stated,
                               const engine_data *data, rms_role result) {
    if (found->passed) return PASSED;
    if (found->inconclusive || has_code(found, "no-known-cause")) return NO_CAUSE;
    return cause_reproduces(found->cause, *stated, data, result) ? EQUIVALENT_CAUSE : FALSE_CAUSE;
}

static grade judge_drawn_engine(norm_formula formula, rms_direction direction, uint64_t seed,
                                bool has_image_options) {
    seed_random(seed);
    engine_data data = draw_shape();
    const draw_needs needs = {.weight = formula == WEIGHT_CUBED || formula == NEXT_WEIGHT,
                              .dsum = formula == NEXT_DSUM};
    test_engine stated = draw_right_engine(needs, data.width, direction);
    if (has_image_options) {
        draw_image_options(&stated, &data, direction);
        stated.options.statistic = RMS_STATISTIC_RMS; /* which the formulas are variants of */
    }
    test_engine actual = stated;
    actual.formula = formula;
    draw_engine_inputs(&stated, needs, (input_style)random_below(ORDINARY_STYLES), &data);
    run_engine(&actual, &data, direction);

    const rms_role result = direction == RMS_FORWARD ? RMS_Y : RMS_DX;
    const rms_explanation found = explain_results(
        &stated, &data, (result_choice){.y = result == RMS_Y, .dx = result == RMS_DX});
    const grade given = grade_explanation(&found, &stated, &data, result);
    const bool rounds_early = stated.options.early_rounding != RMS_DTYPE_NONE;
    const double error = distance_to(&stated, &data, result).relative;
    const double limit =
        result == RMS_DX && rounds_early ? HARMLESS_IN_AUTOGRAD : HARMLESS_IN_16_BITS;
    CHECK_THAT(given != FALSE_CAUSE && (given != PASSED || error < limit),
               "formula %d, seed %" PRIu64 ", %s %" PRId64 "x%" PRId64 "%s, off by %.2g: %s",
               formula, seed, rms_dtype_name(stated.dtype), data.rows, data.width,
               rounds_early ? ", rounded early" : "", error,
               found.passed ? "it passes" : found.cause);
    free_data(&data);
    return given;
}

TEST(a_known_cause_that_gives_the_same_result_is_recognized) {
    const uint64_t one_row_that_a_variance_fits = 2262;
    CHECK(judge_drawn_engine(ROUGH_ROOT, RMS_FORWARD, one_row_that_a_variance_fits, false) ==
          EQUIVALENT_CAUSE);
}

static bool changes_direction(norm_formula formula, rms_direction direction) {
    if (direction == RMS_FORWARD) return formula < PROJECTION_OF_SIGNS;
    return formula != STALE_ROOT && formula != CLIPPED;
}

TEST(an_unknown_formula_gets_no_false_cause) {
    const int draws = draw_count(1);
    int counts[GRADES] = {0}, total = 0;
    for (norm_formula formula = FIRST_UNKNOWN_FORMULA; formula < FORMULAS; formula++) {
        for (rms_direction direction = RMS_FORWARD; direction <= RMS_BACKWARD; direction++) {
            if (!changes_direction(formula, direction)) continue;
            for (int i = 0; i < draws; i++) {
                const uint64_t seed = ((uint64_t)i * FORMULAS + formula) * 2 + direction;
                counts[judge_drawn_engine(formula, direction, seed, (i + formula) % 2 == 1)]++;
            }
            total += draws;
        }
    }
    printf("\n%d passed, %d no cause, %d a cause that gives the same result, %d a false cause\n",
           counts[PASSED], counts[NO_CAUSE], counts[EQUIVALENT_CAUSE], counts[FALSE_CAUSE]);
    CHECK(counts[NO_CAUSE] > 0.75 * total);
}
