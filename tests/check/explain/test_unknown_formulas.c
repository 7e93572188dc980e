/* Formulas that explain does not know must get no cause. But on some inputs a known one gives the
 * same result, as an eps of 0 does for max(mean, eps) on large rows. So a cause that is named is
 * read back into an engine, which must then reproduce the result. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "suite.h"
#include "tests/check/explain/fixtures/draws.h"
#include "tests/check/explain/fixtures/judge.h"
#include "tests/check/explain/fixtures/random.h"

/* --- From the text of a cause to an engine. Only the text has the fitted numbers. --- */

static bool starts_with(const char *text, const char *words) {
    return strncmp(text, words, strlen(words)) == 0;
}

static const char *without_prefix(const char *text, const char *prefix) {
    return starts_with(text, prefix) ? text + strlen(prefix) : text;
}

static double first_number(const char *text) {
    return strtod(text + strcspn(text, "-0123456789"), NULL);
}

/* Gives the engine the cause that the text starts with. False if this test does not know it. */
static bool apply_clause(const char *text, test_engine *engine) {
    if (starts_with(text, "eps is added outside")) {
        engine->eps_outside_root = true;
    } else if (starts_with(text, "eps is ")) {
        engine->options.eps = first_number(text);
    } else if (starts_with(text, "weight_offset is ")) {
        engine->options.weight_offset = first_number(text);
    } else if (starts_with(text, "factor is ")) {
        engine->options.factor = first_number(text);
    } else if (starts_with(text, "the sum of squares is divided by n - 1")) {
        engine->divides_by_n_minus_1 = true;
    } else if (starts_with(text, "a dropped tail: the last column is left out")) {
        engine->unsummed_columns = 1;
    } else if (starts_with(text, "a dropped tail: ") && strstr(text, "columns are left out")) {
        engine->unsummed_columns = (int64_t)first_number(text);
    } else if (starts_with(text, "there is an early rounding to bf16")) {
        engine->options.early_rounding = RMS_BF16;
    } else if (starts_with(text, "there is an early rounding to f16")) {
        engine->options.early_rounding = RMS_F16;
    } else if (starts_with(text, "the mean is subtracted in the statistic")) {
        engine->uses_variance = true;
    } else if (starts_with(text, "values are truncated")) {
        engine->truncates = true;
    } else if (starts_with(text, "the statistic's squares are kept in 16 bits")) {
        engine->squares_dtype = engine->dtype;
    } else {
        return false;
    }
    return true;
}

/* Of several theories that the data cannot tell apart, this takes the first. */
static bool cause_reproduces(const char *cause, test_engine engine, const engine_data *data,
                             rms_role result) {
    const char *clause =
        without_prefix(without_prefix(cause, "dx: "), "the data cannot tell whether ");
    const char *end_of_theory = clause + strcspn(clause, ";");
    for (; clause && clause < end_of_theory; clause = strstr(clause, ", and ")) {
        clause = without_prefix(clause, ", and ");
        if (!apply_clause(clause, &engine)) return false;
    }

    const result_distance distance = distance_to(&engine, data, result);
    if (engine.dtype == RMS_F32) return distance.relative < HARMLESS_IN_F32;
    if (result == RMS_DX && engine.options.early_rounding)
        return distance.relative < HARMLESS_IN_AUTOGRAD / 2;
    /* A cause may miss the bits of 5% of the elements, and this engine may miss as many. */
    return distance.unequal < 0.1;
}

/* --- The tests --- */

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
    const draw_needs needs = {.weight = formula == WEIGHT_TWICE || formula == WEIGHT_FIRST ||
                                        formula == WEIGHT_LAST,
                              .dsum = formula == DSUM_DROPPED};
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
    if (direction == RMS_FORWARD) return formula < WEIGHT_LAST;
    return formula != STALE_ROOT && formula != WITH_BIAS && formula != CLIPPED;
}

TEST(an_unknown_formula_gets_no_false_cause) {
    const int draws = draw_count(1);
    int counts[GRADES] = {0}, total = 0;
    for (norm_formula formula = RMS_NORM + 1; formula < FORMULAS; formula++) {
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
