/* Seeded engines, right and wrong, over dtypes, widths and magnitudes. No right one may fail, and
 * no wrong one may get another's cause. DRAWS sets how many there are of each kind. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "draws.h"
#include "suite.h"

enum { FORWARD = 1 << RMS_FORWARD, BACKWARD = 1 << RMS_BACKWARD, BOTH = FORWARD | BACKWARD };

/* Each kind, where it is drawn, what it needs, and the words that its cause must hold. */
/* clang-format off */
#define KINDS(ROW) \
    ROW(RIGHT, BOTH, 0, "") \
    ROW(OTHER_EPS, BOTH, 0, "eps is ") \
    ROW(OFFSET, BOTH, NEEDS_WEIGHT, "weight_offset is") \
    ROW(EARLY_ROUNDING, FORWARD, NEEDS_16_BITS | NEEDS_WEIGHT, "early rounding to") \
    ROW(GROUPS, BOTH, 0, "groups is") \
    ROW(NO_WEIGHT, BOTH, NEEDS_WEIGHT | NEEDS_NO_OFFSET, "no weight") \
    ROW(GATE_ORDER, BOTH, NEEDS_GATE, "gate_order is") \
    ROW(ACTIVATION, BOTH, NEEDS_GATE, "gate_activation is") \
    ROW(SEVERAL, FORWARD, NEEDS_WEIGHT, "weight_offset is") \
    ROW(EPS_OUTSIDE, BOTH, 0, "outside the root") \
    ROW(ONE_FEWER, BOTH, 0, "n - 1") \
    ROW(MEAN, BOTH, 0, "mean is subtracted") \
    ROW(NARROW_STATISTIC, FORWARD, 0, "kept in 16 bits") \
    ROW(OVERFLOWS, FORWARD, NEEDS_F32_RANGE, "overflow f32") \
    ROW(TRUNCATION, BOTH, NEEDS_16_BITS, "truncated") \
    ROW(UNSUMMED_TAIL, FORWARD, 0, "left out of the statistic") \
    ROW(UNWRITTEN_TAIL, FORWARD, 0, "not written") \
    ROW(UNROUNDED_SUM, FORWARD, NEEDS_16_BITS | NEEDS_RESIDUAL, "before rounding") \
    ROW(MEAN_TERM, BACKWARD, 0, "mean term") \
    ROW(CONSTANT_ROOT, BACKWARD, 0, "as a constant") \
    ROW(ROUNDED_PRODUCT, BACKWARD, NEEDS_16_BITS | NEEDS_WEIGHT, "dy * weight is rounded") \
    /* These are done to the result, and have no cause. */ \
    ROW(BAD_ROW, BOTH, 0, "") \
    ROW(BAD_COLUMN, BOTH, 0, "") \
    ROW(BAD_ELEMENT, BOTH, 0, "") \
    ROW(NOISE, BOTH, 0, "no known cause") \
    ROW(SCALED, BOTH, 0, "no known cause") \
    ROW(ZERO_DWEIGHT, BACKWARD, NEEDS_WEIGHT, "dweight: no known cause") \
    ROW(SCALED_DWEIGHT, BACKWARD, NEEDS_WEIGHT, "dweight: no known cause")
/* clang-format on */
#define AS_VALUE(name, ...) name,
#define AS_ENTRY(name, directions, needs, words) {#name, words, directions, needs},
typedef enum kind { KINDS(AS_VALUE) KIND_COUNT } kind;
static const struct {
    const char *name, *words;
    unsigned directions, needs;
} kinds[] = {KINDS(AS_ENTRY)};

typedef enum outcome {
    PASSED,
    INCONCLUSIVE,
    NAMED,
    AMONG_SEVERAL,
    UNNAMED,
    MISNAMED,
    OUTCOMES
} outcome;

static engine spoil(engine e, kind k, int64_t width) {
    if (k == OTHER_EPS || k == SEVERAL) e.eps = PICK(double, 0, 1.1920929e-7, 3.7e-5, 1e-4, 1e-3);
    if (k == OFFSET || k == SEVERAL) e.offset = e.offset != 0 ? 0 : PICK(double, 1, 1, 0.25);
    if (k == EARLY_ROUNDING || k == ROUNDED_PRODUCT || (k == SEVERAL && e.dtype != RMS_F32))
        e.early_rounding = e.early_rounding ? RMS_DTYPE_NONE : e.dtype;
    if (k == GROUPS || (k == SEVERAL && below(2))) e.groups = width % 2 ? 3 : 2;
    if (k == NARROW_STATISTIC) e.statistic = RMS_BF16;
    if (k == UNSUMMED_TAIL) e.unsummed = 1 + (int64_t)below(3);
    if (k == UNWRITTEN_TAIL) e.unwritten = 1 + (int64_t)below(3);
    e.has_weight &= k != NO_WEIGHT;
    e.gate_before ^= k == GATE_ORDER;
    e.sigmoid ^= k == ACTIVATION;
    e.eps_outside = k == EPS_OUTSIDE;
    e.one_fewer = k == ONE_FEWER;
    e.centres = k == MEAN;
    e.truncates = k == TRUNCATION;
    e.unrounded_sum = k == UNROUNDED_SUM;
    e.mean_term = k == MEAN_TERM;
    e.constant_root = k == CONSTANT_ROOT;
    return e;
}

/* Damages a result, and gives the words that locate the damage. */
static void damage(kind k, const data *d, float *result, char words[64]) {
    const int64_t row = (int64_t)below((uint64_t)d->rows),
                  column = (int64_t)below((uint64_t)d->width - 1);
    for (int64_t at = 0; at < d->rows * d->width; at++) {
        const bool in_row = at / d->width == row, in_column = at % d->width == column;
        if ((k == BAD_ROW && in_row) || (k == BAD_COLUMN && in_column) ||
            (k == BAD_ELEMENT && in_row && in_column))
            result[at] += (float)(1 + uniform()) * (1 + fabsf(result[at]));
        if (k == NOISE) result[at] *= (float)(1 + 0.03 * normal());
        if (k == SCALED) result[at] *= 1.03F;
    }
    for (int64_t i = 0; i < d->width && k >= ZERO_DWEIGHT; i++)
        d->of[RMS_DWEIGHT][i] *= k == ZERO_DWEIGHT ? 0 : 1.03F;
    if (k == BAD_ROW)
        (void)snprintf(words, 64, d->rows > 1 ? "row %" PRId64 " is" : "no known", row);
    if (k == BAD_COLUMN && d->rows > 1) (void)snprintf(words, 64, "column %" PRId64 " is", column);
    if (k == BAD_ELEMENT || (k == BAD_COLUMN && d->rows == 1))
        (void)snprintf(words, 64, "element [%" PRId64 ", %" PRId64 "] is", row, column);
}

/* A fault may pass only where it changes a result by no more than a sound engine's roundings could.
 * Those are coarse in a gradient that has 16-bit steps. */
static bool is_nearly_right(const engine *stated, const data *d, rms_direction direction) {
    const double usual = stated->dtype == RMS_F32 ? 2e-5 : 3e-4, coarse = 0.01;
    if (direction == RMS_FORWARD) return distance_to(stated, d, RMS_Y).relative <= usual;
    const double allowed = stated->early_rounding ? coarse : usual;
    return distance_to(stated, d, RMS_DX).relative <= allowed &&
           (!stated->has_weight || distance_to(stated, d, RMS_DWEIGHT).relative <= allowed);
}

/* Whether the text names nothing but what the engine does. */
static bool is_all_true(const char *cause, kind k, const engine *stated, const engine *actual) {
    const char *eps = strstr(cause, "eps is ");
    if (eps && !strstr(cause, "eps is added")) {
        const double said = strtod(eps + strlen("eps is "), NULL);
        if (actual->eps == stated->eps) return false;
        if (!strstr(cause, "eps is about") && fabs(said - actual->eps) > 0.06 * said) return false;
    }
    if (strstr(cause, "rounded to bf16") || strstr(cause, "rounded to f16") ||
        strstr(cause, "underflow") || (strstr(cause, "scaled by") && !strstr(cause, "no known")))
        return false;
    for (kind other = OFFSET; other < BAD_ROW; other++) {
        const char *words = kinds[other].words;
        const bool is_part = k == SEVERAL && (other == EARLY_ROUNDING || other == GROUPS);
        if (!is_part && strcmp(words, kinds[k].words) != 0 && strstr(cause, words)) return false;
    }
    return true;
}

static outcome draw(kind k, rms_direction direction, uint64_t seed) {
    seed_draws(seed);
    const data d = draw_shape();
    engine stated = draw_engine(kinds[k].needs, d.width, direction);
    if (k == ROUNDED_PRODUCT) stated.early_rounding = RMS_DTYPE_NONE;
    if (k == TRUNCATION || k == GATE_ORDER) stated.dx_steps = ONE_STEP;
    const engine actual = spoil(stated, k, d.width);
    draw_values(&stated, kinds[k].needs, (style)below(k == RIGHT ? STYLES : CONSTANT), &d);
    const unsigned results = run_engine(&actual, &d, direction);
    char words[64], name[128];
    (void)snprintf(words, sizeof words, "%s",
                   k == EARLY_ROUNDING ? "early rounding" : kinds[k].words);
    damage(k, &d, d.of[direction == RMS_FORWARD ? RMS_Y : RMS_DX], words);
    const rms_explanation e = explain(&stated, &d, results);
    (void)snprintf(name, sizeof name, "%s, seed %" PRIu64 ", %s %" PRId64 "x%" PRId64 "%s, eps %g",
                   kinds[k].name, seed, rms_dtype_name(stated.dtype), d.rows, d.width,
                   stated.early_rounding ? ", rounded early" : "", actual.eps);
    CHECK_THAT(!e.passed || is_nearly_right(&stated, &d, direction), "%s passes", name);
    free_data(&d);

    outcome result = strstr(e.cause, words) ? NAMED : UNNAMED;
    if (strstr(e.cause, "cannot tell")) {
        result = result == NAMED && *e.advice ? AMONG_SEVERAL : MISNAMED;
    } else if (!is_all_true(e.cause, k, &stated, &actual)) {
        result = MISNAMED;
    }
    if (k == RIGHT) result = MISNAMED;
    if (e.passed) result = PASSED;
    if (e.inconclusive) result = INCONCLUSIVE;
    CHECK_THAT(result != MISNAMED, "%s: %s (%s)", name, e.cause, e.evidence);
    return result;
}

TEST(eps_is_fitted_within_what_every_row_allows) {
    const outcome result = draw(SEVERAL, RMS_FORWARD, 7601); /* short bf16 rows, rounded early */
    CHECK(result == NAMED || result == AMONG_SEVERAL);
}

static void print_counts(const char *name, const int counts[OUTCOMES]) {
    printf("%-16s", name);
    for (outcome o = PASSED; o < OUTCOMES; o++) printf("%9d", counts[o]);
    putchar('\n');
}

static void draw_all(rms_direction direction, double least_share_named) {
    const int draws = draw_count(4);
    int totals[OUTCOMES] = {0}, wrong_engines = 0;
    printf("\n%-18s passed unjudged    named  or-else  unnamed misnamed\n", "engine");
    for (kind k = RIGHT; k < KIND_COUNT; k++) {
        if (!(kinds[k].directions >> direction & 1)) continue;
        int counts[OUTCOMES] = {0};
        for (int i = 0; i < (k == RIGHT ? 5 * draws : draws); i++)
            counts[draw(k, direction, ((uint64_t)i * KIND_COUNT + k) * 2 + direction)]++;
        print_counts(kinds[k].name, counts);
        if (k == RIGHT) {
            CHECK(counts[PASSED] >= 0.9 * 5 * draws);
            continue;
        }
        for (outcome o = PASSED; o < OUTCOMES; o++) totals[o] += counts[o];
        wrong_engines += draws;
        CHECK_THAT(counts[NAMED] > 0, "%s is never recognized", kinds[k].name);
    }
    print_counts("all wrong ones", totals);
    CHECK(totals[NAMED] > least_share_named * wrong_engines);
}

TEST(no_right_y_fails_and_no_wrong_cause_is_named) { draw_all(RMS_FORWARD, 0.85); }

TEST(no_right_gradient_fails_and_no_wrong_cause_is_named) { draw_all(RMS_BACKWARD, 0.75); }
