/* Formulas that explain does not know get no cause. On some inputs a known one gives the same
 * result, as an eps of 0 does for max(mean, eps) on large rows. So a cause that is named is read
 * back into an engine, which must reproduce the result. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "draws.h"
#include "suite.h"

static bool starts(const char *text, const char *words) {
    return strncmp(text, words, strlen(words)) == 0;
}

static double first_number(const char *text) {
    return strtod(text + strcspn(text, "-0123456789"), NULL);
}

/* Applies the clause at the start of a text. False if no engine here has that fault. */
static bool apply_clause(const char *text, engine *e) {
    if (starts(text, "eps is added outside")) {
        e->eps_outside = true;
    } else if (starts(text, "eps is ")) {
        e->eps = first_number(text);
    } else if (starts(text, "weight_offset is ")) {
        e->offset = first_number(text);
    } else if (starts(text, "the sum of squares is divided by n - 1")) {
        e->one_fewer = true;
    } else if (starts(text, "a dropped tail: ") && strstr(text, "left out")) {
        e->unsummed = strstr(text, "last column") ? 1 : (int64_t)first_number(text);
    } else if (starts(text, "there is an early rounding to ")) {
        e->early_rounding = strstr(text, "to bf16, before") ? RMS_BF16 : RMS_F16;
    } else if (starts(text, "the mean is subtracted in the statistic")) {
        e->takes_variance = true;
    } else if (starts(text, "values are truncated")) {
        e->truncates = true;
    } else if (starts(text, "the statistic's squares are kept in 16 bits")) {
        e->squares = e->dtype;
    } else {
        return false;
    }
    return true;
}

/* Of several causes that the data cannot tell apart, this takes the first. */
static bool cause_reproduces(const char *cause, engine e, const data *d, rms_role result) {
    static const char hedge[] = "the data cannot tell whether ";
    const char *clause = cause + (starts(cause, "dx: ") ? strlen("dx: ") : 0);
    if (starts(clause, hedge)) clause += strlen(hedge);
    const char *end = clause + strcspn(clause, ";");
    for (; clause && clause < end; clause = strstr(clause, ", and ")) {
        if (starts(clause, ", and ")) clause += strlen(", and ");
        if (!apply_clause(clause, &e)) return false;
    }
    const distance apart = distance_to(&e, d, result);
    if (e.dtype == RMS_F32) return apart.relative < 2e-5;
    return result == RMS_DX && e.early_rounding ? apart.relative < 0.005 : apart.unequal < 0.1;
}

typedef enum outcome { PASSED, NO_CAUSE, EQUIVALENT_CAUSE, FALSE_CAUSE, OUTCOMES } outcome;

static outcome draw(novelty formula, rms_direction direction, uint64_t seed) {
    seed_draws(seed);
    const data d = draw_shape();
    const unsigned needs =
        formula == DSUM_DROPPED ? NEEDS_DSUM
        : formula == WEIGHT_TWICE || formula == WEIGHT_FIRST || formula == WEIGHT_LAST
            ? NEEDS_WEIGHT
            : 0;
    const engine stated = draw_engine(needs, d.width, direction);
    engine actual = stated;
    actual.novelty = formula;
    draw_values(&stated, 0, (style)below(CONSTANT), &d);
    const rms_role result = direction == RMS_FORWARD ? RMS_Y : RMS_DX;
    run_engine(&actual, &d, direction);
    const rms_explanation e = explain(&stated, &d, 1U << result);

    const double error = distance_to(&stated, &d, result).relative;
    const outcome found = e.passed                                                   ? PASSED
                          : e.inconclusive || strstr(e.cause, "no known cause fits") ? NO_CAUSE
                          : cause_reproduces(e.cause, stated, &d, result) ? EQUIVALENT_CAUSE
                                                                          : FALSE_CAUSE;
    const double harmless = result == RMS_DX && stated.early_rounding ? 0.01 : 3e-4;
    CHECK_THAT(found != FALSE_CAUSE && (found != PASSED || error < harmless),
               "formula %d, seed %" PRIu64 ", %s %" PRId64 "x%" PRId64 "%s, off by %.2g: %s",
               formula, seed, rms_dtype_name(stated.dtype), d.rows, d.width,
               stated.early_rounding ? ", rounded early" : "", error,
               e.passed ? "passes" : e.cause);
    free_data(&d);
    return found;
}

TEST(a_known_cause_that_gives_the_same_result_is_recognized) {
    CHECK(draw(ROUGH_ROOT, RMS_FORWARD, 2262) != FALSE_CAUSE); /* one row, which a variance fits */
}

static bool applies(novelty formula, rms_direction direction) {
    if (direction == RMS_FORWARD) return formula < WEIGHT_LAST;
    return formula != STALE_ROOT && formula != WITH_BIAS && formula != CLIPPED;
}

TEST(an_unknown_formula_gets_no_false_cause) {
    const int draws = draw_count(1);
    int counts[OUTCOMES] = {0}, total = 0;
    for (novelty formula = L2_NORM; formula < NOVELTIES; formula++) {
        for (rms_direction direction = RMS_FORWARD; direction <= RMS_BACKWARD; direction++) {
            for (int i = 0; i < draws && applies(formula, direction); i++, total++)
                counts[draw(formula, direction,
                            ((uint64_t)i * NOVELTIES + formula) * 2 + direction)]++;
        }
    }
    printf("\n%d passed, %d no cause, %d a cause that gives the same result, %d a false cause\n",
           counts[PASSED], counts[NO_CAUSE], counts[EQUIVALENT_CAUSE], counts[FALSE_CAUSE]);
    CHECK(counts[NO_CAUSE] > 0.75 * total);
}
