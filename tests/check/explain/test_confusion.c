/* Seeded engines, right and wrong, over dtypes, widths and magnitudes. No right one may fail, and
 * no wrong one may get another's cause. DRAWS sets how many there are of each kind. The tests print
 * a confusion table, whose totals are in docs/explain.md. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "suite.h"
#include "tests/check/explain/fixtures/draws.h"
#include "tests/check/explain/fixtures/judge.h"
#include "tests/check/explain/fixtures/random.h"

/* A kind's number is part of its seeds. */
typedef enum engine_kind {
    RIGHT,
    OTHER_EPS,
    OFFSET,
    EARLY_ROUNDING,
    GROUPS,
    NO_WEIGHT,
    GATE_ORDER,
    ACTIVATION,
    SEVERAL, /* of the options above */
    STATISTIC,
    FACTOR,
    SILU,
    NO_BIAS,
    EPS_OUTSIDE,
    N_MINUS_1,
    MEAN,
    NARROW_STATISTIC,
    OVERFLOWS,
    TRUNCATION,
    UNSUMMED_TAIL,
    UNWRITTEN_TAIL,
    UNROUNDED_SUM,
    MEAN_TERM,
    CONSTANT_ROOT,
    ROUNDED_PRODUCT,
    /* These are done to the result of a right engine. Only SCALED may have a known cause. */
    BAD_ROW,
    BAD_COLUMN,
    BAD_ELEMENT,
    NOISE,
    SCALED,
    ZERO_DWEIGHT,
    SCALED_DWEIGHT,
    SCALED_DBIAS,
    ENGINE_KINDS
} engine_kind;

typedef struct kind_info {
    const char *name;
    const char *words;    /* that the cause must hold. NULL if they depend on the place */
    const char *codes[4]; /* of the causes that are true of such an engine */
    draw_needs needs;
    bool forward_only, backward_only;
} kind_info;

#define KIND(kind, ...) [kind] = {#kind, __VA_ARGS__}

static const kind_info kinds[ENGINE_KINDS] = {
    KIND(RIGHT, .words = ""),
    KIND(OTHER_EPS, .words = "eps is ", .codes = {"eps"}),
    KIND(OFFSET, .words = "weight_offset is", .codes = {"weight_offset"}, .needs.weight = true),
    KIND(EARLY_ROUNDING, .words = "early rounding", .codes = {"early_rounding"},
         .needs = {.dtype_of_16_bits = true, .weight = true}, .forward_only = true),
    KIND(GROUPS, .words = "groups is", .codes = {"groups"}),
    KIND(NO_WEIGHT, .words = "no weight", .codes = {"no-weight"},
         .needs = {.weight = true, .no_weight_offset = true}),
    KIND(GATE_ORDER, .words = "gate_order is", .codes = {"gate_order"}, .needs.gate = true),
    KIND(ACTIVATION, .words = "gate_activation is", .codes = {"gate_activation"},
         .needs.gate = true),
    KIND(SEVERAL, .words = "weight_offset is",
         .codes = {"eps", "weight_offset", "early_rounding", "groups"}, .needs.weight = true,
         .forward_only = true),
    KIND(STATISTIC, .words = "statistic is ", .codes = {"statistic"}),
    KIND(FACTOR, .words = "factor is", .codes = {"factor"}, .needs.no_gate = true),
    KIND(SILU, .words = "activation is", .codes = {"activation"}, .needs.no_gate = true),
    KIND(NO_BIAS, .words = "no bias", .codes = {"no-bias"},
         .needs = {.no_gate = true, .bias = true}, .forward_only = true),
    KIND(EPS_OUTSIDE, .words = "outside the root", .codes = {"eps-outside-root"}),
    KIND(N_MINUS_1, .words = "n - 1", .codes = {"n-minus-1"}),
    KIND(MEAN, .words = "mean is subtracted", .codes = {"mean-subtracted"}),
    KIND(NARROW_STATISTIC, .words = "kept in 16 bits",
         .codes = {"statistic-in-16-bits", "squares-in-16-bits"}, .forward_only = true),
    KIND(OVERFLOWS, .words = "overflow f32", .codes = {"squares-overflow"}, .needs.huge_rows = true,
         .forward_only = true),
    KIND(TRUNCATION, .words = "truncated", .codes = {"truncation"}, .needs.dtype_of_16_bits = true),
    KIND(UNSUMMED_TAIL, .words = "left out of the statistic", .codes = {"unsummed-tail"},
         .forward_only = true),
    KIND(UNWRITTEN_TAIL, .words = "not written", .codes = {"unwritten-tail"}, .forward_only = true),
    KIND(UNROUNDED_SUM, .words = "sum is normalized", .codes = {"exact_sum", "sum-not-rounded"},
         .needs = {.dtype_of_16_bits = true, .residual = true}, .forward_only = true),
    KIND(MEAN_TERM, .words = "mean term", .codes = {"gradient-mean-term"}, .backward_only = true),
    KIND(CONSTANT_ROOT, .words = "as a constant", .codes = {"gradient-constant-root"},
         .backward_only = true),
    KIND(ROUNDED_PRODUCT, .words = "dy * weight is rounded", .codes = {"gradient-product-rounded"},
         .needs = {.dtype_of_16_bits = true, .weight = true}, .backward_only = true),
    KIND(BAD_ROW, .words = NULL),
    KIND(BAD_COLUMN, .words = NULL),
    KIND(BAD_ELEMENT, .words = NULL),
    KIND(NOISE, .words = "no known cause"),
    /* It scales a rounded result, which without a weight is just what an early rounding does. */
    KIND(SCALED, .words = "no known cause", .codes = {"factor", "early_rounding"}),
    KIND(ZERO_DWEIGHT, .words = "dweight: no known cause", .needs.weight = true,
         .backward_only = true),
    KIND(SCALED_DWEIGHT, .words = "dweight: no known cause", .needs.weight = true,
         .backward_only = true),
    KIND(SCALED_DBIAS, .words = "dbias: no known cause", .needs = {.no_gate = true, .bias = true},
         .backward_only = true),
};

/* --- Making a wrong result --- */

static void change_options(call_options *options, engine_kind kind, rms_dtype dtype,
                           int64_t width) {
    const bool several = kind == SEVERAL;
    if (kind == OTHER_EPS || several)
        options->eps = PICK(double, 0, 1.1920929e-7, 3.7e-5, 1e-4, 1e-3);
    if (kind == OFFSET || several)
        options->weight_offset = options->weight_offset != 0 ? 0 : PICK(double, 1, 1, 0.25);
    if (kind == EARLY_ROUNDING || kind == ROUNDED_PRODUCT || (several && dtype != RMS_F32))
        options->early_rounding = options->early_rounding ? RMS_DTYPE_NONE : dtype;
    if (kind == GROUPS || (several && coin_flip())) options->groups = width % 2 == 0 ? 2 : 3;
    if (kind == GATE_ORDER)
        options->gate_order =
            options->gate_order == RMS_GATE_AFTER ? RMS_GATE_BEFORE : RMS_GATE_AFTER;
    if (kind == ACTIVATION)
        options->gate_activation =
            options->gate_activation == RMS_GATE_SILU ? RMS_GATE_SIGMOID : RMS_GATE_SILU;
}

static void change_image_options(test_engine *engine, engine_kind kind) {
    call_options *options = &engine->options;
    if (kind == STATISTIC)
        options->statistic = options->statistic == RMS_STATISTIC_RMS
                                 ? PICK(rms_statistic, RMS_STATISTIC_L2, RMS_STATISTIC_L2_CLAMPED)
                                 : RMS_STATISTIC_RMS;
    if (kind == FACTOR)
        options->factor = options->factor != 0 ? 0 : PICK(double, 2, 0.35, -1, M_PI);
    if (kind == SILU)
        options->activation = options->activation ? RMS_ACTIVATION_NONE : RMS_ACTIVATION_SILU;
    if (kind == NO_BIAS) engine->has_bias = false;
    if (kind == UNROUNDED_SUM) options->exact_sum = !options->exact_sum;
}

static test_engine with_fault(test_engine engine, engine_kind kind, int64_t width) {
    change_options(&engine.options, kind, engine.dtype, width);
    change_image_options(&engine, kind);
    if (kind == NO_WEIGHT) engine.has_weight = false;
    if (kind == NARROW_STATISTIC) engine.mean_square_dtype = RMS_BF16;
    if (kind == UNSUMMED_TAIL) engine.unsummed_columns = 1 + random_below(3);
    if (kind == UNWRITTEN_TAIL) engine.unwritten_columns = 1 + random_below(3);
    engine.eps_outside_root = kind == EPS_OUTSIDE;
    engine.divides_by_n_minus_1 = kind == N_MINUS_1;
    engine.subtracts_mean = kind == MEAN;
    engine.truncates = kind == TRUNCATION;
    engine.gradient_has_mean_term = kind == MEAN_TERM;
    engine.gradient_has_constant_root = kind == CONSTANT_ROOT;
    return engine;
}

typedef struct damaged_place {
    int64_t row, column;
} damaged_place;

static damaged_place damage_results(engine_kind kind, const engine_data *data, float *result) {
    const int64_t row = random_below(data->rows);
    const int64_t column = random_below(data->width - 1); /* the last would be an unwritten tail */
    for (int64_t at = 0; at < data->rows * data->width; at++) {
        const bool in_row = at / data->width == row, in_column = at % data->width == column;
        if ((kind == BAD_ROW && in_row) || (kind == BAD_COLUMN && in_column) ||
            (kind == BAD_ELEMENT && in_row && in_column))
            result[at] += (float)(1 + random_uniform()) * (1 + fabsf(result[at]));
        if (kind == NOISE) result[at] *= (float)(1 + 0.03 * random_normal());
        if (kind == SCALED) result[at] *= 1.03F;
    }
    for (int64_t i = 0; i < element_count(data, RMS_DWEIGHT); i++) {
        if (kind == SCALED_DBIAS) data->values[RMS_DBIAS][i] *= 1.03F;
        if (kind == ZERO_DWEIGHT) data->values[RMS_DWEIGHT][i] *= 0;
        if (kind == SCALED_DWEIGHT) data->values[RMS_DWEIGHT][i] *= 1.03F;
    }
    return (damaged_place){row, column};
}

/* --- Grading an explanation --- */

typedef enum grade {
    PASSED,
    INCONCLUSIVE,
    NAMED,
    AMONG_SEVERAL,
    UNNAMED,
    MISNAMED, /* which fails the test */
    GRADES
} grade;

static bool names_the_fault(const char *cause, engine_kind kind, int64_t rows,
                            damaged_place place) {
    if (kind == SCALED && strstr(cause, "factor is")) return true;
    if (kinds[kind].words) return strstr(cause, kinds[kind].words) != NULL;
    char words[64] = "no known cause"; /* for a bad row that is the only one */
    if (kind == BAD_ELEMENT || (kind == BAD_COLUMN && rows == 1)) {
        (void)snprintf(words, sizeof words, "element [%" PRId64 ", %" PRId64 "] is", place.row,
                       place.column);
    } else if (kind == BAD_COLUMN) {
        (void)snprintf(words, sizeof words, "column %" PRId64 " is", place.column);
    } else if (rows > 1) {
        (void)snprintf(words, sizeof words, "row %" PRId64 " is", place.row);
    }
    return strstr(cause, words) != NULL;
}

static bool is_among(const char *code, const char *const *codes, int count) {
    for (int i = 0; i < count; i++)
        if (codes[i] && strcmp(codes[i], code) == 0) return true;
    return false;
}

/* Whether the explanation names nothing but what the engine does. */
static bool is_all_true(const rms_explanation *found, engine_kind kind, double actual_eps) {
    static const char *const descriptions[] = {"no-known-cause", "wrong-rows",  "wrong-columns",
                                               "wrong-elements", "zeros",       "not-finite",
                                               "common-factor",  "row-factors", "column-factors"};
    for (int i = 0; i < found->code_count; i++) {
        const bool is_description = has_code(found, "no-known-cause") &&
                                    is_among(found->codes[i], descriptions, LENGTH(descriptions));
        if (!is_description && !is_among(found->codes[i], kinds[kind].codes, LENGTH(kinds->codes)))
            return false;
    }
    if (!has_code(found, "eps") || strstr(found->cause, "eps is about")) return true;
    /* Without "about", the fitted eps must be within the documented 5%, and its own rounding. */
    const double fitted = strtod(strstr(found->cause, "eps is ") + strlen("eps is "), NULL);
    return fabs(fitted - actual_eps) <= 0.06 * fitted;
}

/* A fault may pass only if it changes a result by no more than a right engine's roundings could. */
static bool is_nearly_right(const test_engine *stated, const engine_data *data,
                            rms_direction direction) {
    double limit = stated->dtype == RMS_F32 ? HARMLESS_IN_F32 : HARMLESS_IN_16_BITS;
    if (direction == RMS_FORWARD) return distance_to(stated, data, RMS_Y).relative <= limit;
    if (stated->options.early_rounding) limit = HARMLESS_IN_AUTOGRAD;
    return distance_to(stated, data, RMS_DX).relative <= limit &&
           (!stated->has_weight || distance_to(stated, data, RMS_DWEIGHT).relative <= limit) &&
           (!stated->has_bias || distance_to(stated, data, RMS_DBIAS).relative <= limit);
}

static grade grade_explanation(const rms_explanation *found, engine_kind kind, bool is_named,
                               double actual_eps) {
    if (found->inconclusive) return INCONCLUSIVE;
    if (found->passed) return PASSED;
    if (kind == RIGHT) return MISNAMED;
    if (has_code(found, "ambiguous")) return is_named && *found->advice ? AMONG_SEVERAL : MISNAMED;
    if (!is_all_true(found, kind, actual_eps)) return MISNAMED;
    return is_named ? NAMED : UNNAMED;
}

static grade judge_drawn_engine(engine_kind kind, rms_direction direction, uint64_t seed,
                                bool has_image_options) {
    seed_random(seed);
    engine_data data = draw_shape();
    test_engine stated = draw_right_engine(kinds[kind].needs, data.width, direction);
    if (has_image_options) draw_image_options(&stated, &data, direction);
    if (!kinds[kind].words) { /* names_the_fault expects the places of a matrix */
        data.weight_rows = 1;
        data.channels_first = false;
    }
    if (kind == ROUNDED_PRODUCT) stated.options.early_rounding = RMS_DTYPE_NONE;
    /* explain knows neither a truncation nor a gate before the norm in a dx whose terms are rounded
     * apart. */
    if (kind == TRUNCATION || kind == GATE_ORDER) stated.dx_steps = DX_IN_ONE_STEP;
    const test_engine actual = with_fault(stated, kind, data.width);
    const input_style style = random_below(kind == RIGHT ? INPUT_STYLES : ORDINARY_STYLES);
    draw_engine_inputs(&stated, kinds[kind].needs, style, &data);
    run_engine(&actual, &data, direction);
    const damaged_place place =
        damage_results(kind, &data, data.values[direction == RMS_FORWARD ? RMS_Y : RMS_DX]);

    const rms_explanation found = explain_results(&stated, &data, results_of(&actual, direction));
    const bool is_named = names_the_fault(found.cause, kind, data.rows, place);
    const grade result = grade_explanation(&found, kind, is_named, actual.options.eps);
    CHECK_THAT(result != MISNAMED && (!found.passed || is_nearly_right(&stated, &data, direction)),
               "%s, seed %" PRIu64 ", %s %" PRId64 "x%" PRId64 "%s, eps %g: %s (%s)",
               kinds[kind].name, seed, rms_dtype_name(stated.dtype), data.rows, data.width,
               stated.options.early_rounding ? ", rounded early" : "", actual.options.eps,
               found.passed ? "it passes" : found.cause, found.evidence);
    free_data(&data);
    return result;
}

/* --- The tests --- */

TEST(eps_is_fitted_within_what_every_row_allows) {
    const uint64_t short_bf16_rows_rounded_early = 7601;
    const grade result =
        judge_drawn_engine(SEVERAL, RMS_FORWARD, short_bf16_rows_rounded_early, false);
    CHECK(result == NAMED || result == AMONG_SEVERAL);
}

TEST(a_factor_of_many_digits_is_fitted_through_early_roundings) {
    const uint64_t pi_in_f16_without_a_weight = 812;
    CHECK(judge_drawn_engine(FACTOR, RMS_FORWARD, pi_in_f16_without_a_weight, false) == NAMED);
}

static void print_counts(const char *name, const int counts[GRADES]) {
    printf("%-16s", name);
    for (grade each = PASSED; each < GRADES; each++) printf("%9d", counts[each]);
    putchar('\n');
}

/* Judges and prints one row of the confusion table. Every other engine has image options. */
static void count_grades(engine_kind kind, rms_direction direction, int draws, int counts[GRADES]) {
    for (int i = 0; i < draws; i++) {
        const uint64_t seed = ((uint64_t)i * ENGINE_KINDS + kind) * 2 + direction;
        counts[judge_drawn_engine(kind, direction, seed, i % 2 == 1)]++;
    }
    print_counts(kinds[kind].name, counts);
}

static void judge_all_kinds(rms_direction direction, double least_fraction_named) {
    const int draws = draw_count(4), right_draws = 10 * draws;
    printf("\n%-18s passed unjudged    named  or-else  unnamed misnamed\n", "engine");
    int right[GRADES] = {0};
    count_grades(RIGHT, direction, right_draws, right);
    CHECK(right[PASSED] >= 0.9 * right_draws); /* the others are inconclusive */

    int totals[GRADES] = {0}, wrong_draws = 0;
    for (engine_kind kind = RIGHT + 1; kind < ENGINE_KINDS; kind++) {
        if (direction == RMS_FORWARD ? kinds[kind].backward_only : kinds[kind].forward_only)
            continue;
        int counts[GRADES] = {0};
        count_grades(kind, direction, draws, counts);
        CHECK_THAT(counts[NAMED] > 0, "%s is never recognized", kinds[kind].name);
        for (grade each = PASSED; each < GRADES; each++) totals[each] += counts[each];
        wrong_draws += draws;
    }
    print_counts("all wrong ones", totals);
    CHECK(totals[NAMED] > least_fraction_named * wrong_draws);
}

TEST(no_right_y_fails_and_no_wrong_cause_is_named) { judge_all_kinds(RMS_FORWARD, 0.85); }

TEST(no_right_gradient_fails_and_no_wrong_cause_is_named) { judge_all_kinds(RMS_BACKWARD, 0.75); }
