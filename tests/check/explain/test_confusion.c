/* Seeded engines, right and wrong, over dtypes, widths and magnitudes. No right one may fail, and
 * no wrong one may get another's cause. All advice is followed, and must lead on. DRAWS sets how
 * many there are of each kind. The tests print a confusion table, whose totals are in
 * docs/internals/explain.md. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "suite.h"
#include "tests/check/explain/fixtures/draws.h"
#include "tests/check/explain/fixtures/judge.h"
#include "tests/check/explain/fixtures/kinds.h"
#include "tests/check/explain/fixtures/random.h"
#include "tests/check/explain/fixtures/read_back.h"

/* --- Grading an explanation --- */

typedef enum grade {
    PASSED,
    INCONCLUSIVE,
    NAMED,
    AMONG_SEVERAL,
    UNNAMED,
    EQUIVALENT, /* another cause, which on these rows gives the result of the engine's formula */
    MISNAMED,   /* which fails the test */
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
    static const char *const descriptions[] = {"no-known-cause",  "wrong-rows",  "wrong-columns",
                                               "wrong-elements",  "zeros",       "not-finite",
                                               "common-factor",   "row-factors", "column-factors",
                                               "some-not-finite", "other-input"};
    for (int i = 0; i < found->code_count; i++) {
        const bool is_description = has_code(found, "no-known-cause") &&
                                    is_among(found->codes[i], descriptions, LENGTH(descriptions));
        if (!is_description && !is_among(found->codes[i], kinds[kind].codes, LENGTH(kinds->codes)))
            return false;
    }
    if (!has_code(found, "eps") || strstr(found->cause, "eps is about")) return true;
    if (strstr(found->cause, "eps is less than")) {
        const char *bound = strstr(found->cause, "eps is less than");
        return actual_eps < strtod(bound + strcspn(bound, "0123456789"), NULL);
    }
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
    if (has_code(found, "ambiguous")) return is_named ? AMONG_SEVERAL : MISNAMED;
    if (!is_all_true(found, kind, actual_eps)) return MISNAMED;
    return is_named ? NAMED : UNNAMED;
}

/* --- Following the advice --- */

/* What the user states, what the engine does, and its inputs and results. */
typedef struct drawn_engine {
    engine_kind kind;
    rms_direction direction;
    uint64_t seed;
    test_engine stated, actual;
    engine_data data;
} drawn_engine;

/* Gives the engine's results, with the damage of its kind. */
static damaged_place run_drawn_engine(const drawn_engine *drawn) {
    const engine_data *data = &drawn->data;
    run_engine(&drawn->actual, data, drawn->direction);
    return damage_results(drawn->kind, data,
                          data->values[drawn->direction == RMS_FORWARD ? RMS_Y : RMS_DX]);
}

static void require_progress(const drawn_engine *drawn, const rms_explanation *before,
                             const rms_explanation *after, bool is_progress) {
    CHECK_THAT(is_progress, "%s, seed %" PRIu64 ": after \"%s\" (%s) comes \"%s\" (%s)",
               kinds[drawn->kind].name, drawn->seed, before->cause, before->advice, after->cause,
               after->advice);
}

enum { REVEALING_ROWS = 32 };

static int followed_options, followed_inputs;

/* The options that reproduce a result must pass it, or at least find something else. */
static void follow_options(const drawn_engine *drawn, result_choice results,
                           const rms_explanation *found) {
    if (!found->reproduced) return;
    const rms_explanation next = explain_restated(&drawn->stated, &drawn->data, results, found);
    require_progress(drawn, found, &next, next.passed || !has_code(&next, found->codes[0]));
    followed_options++;
}

/* The revealing inputs must leave no input to ask for. */
static void follow_inputs(const drawn_engine *drawn, result_choice results,
                          const rms_explanation *found) {
    enum { WIDEST = 129 /* of the rows that are quick to judge */ };
    if (!strstr(found->advice, "try ") || drawn->data.width > WIDEST) return;
    drawn_engine again = *drawn;
    again.data = allocate_data(REVEALING_ROWS, drawn->data.width);
    again.data.channels_first = drawn->data.channels_first;
    again.data.hides_channel_axis = drawn->data.hides_channel_axis;
    draw_revealing_inputs(&again.stated, &again.data);
    run_drawn_engine(&again);
    const rms_explanation next = explain_results(&again.stated, &again.data, results);
    require_progress(drawn, found, &next, !strstr(next.advice, "try "));
    free_data(&again.data);
    followed_inputs++;
}

/* --- Drawing an engine --- */

/* Takes away what an engine of this kind cannot have. */
static void suit_to_kind(engine_kind kind, test_engine *stated, engine_data *data) {
    call_options *options = &stated->options;
    if (!kinds[kind].words) { /* names_the_fault expects the places of a matrix */
        data->weight_rows = 1;
        data->channels_first = false;
    }
    if (kind == ROUNDED_PRODUCT) options->early_rounding = RMS_DTYPE_NONE;
    /* explain knows neither a truncation nor a gate before the norm in a dx whose terms are rounded
     * apart. */
    if (kind == TRUNCATION || kind == GATE_ORDER) stated->dx_steps = DX_IN_ONE_STEP;
    if (kind >= EPS_AS_FLOOR && kind <= RSTD_POWERS && options->statistic != RMS_STATISTIC_RMS)
        *options = (call_options){.eps = RMS_DEFAULT_EPS, .weight_offset = options->weight_offset};
    if (kind == UNSTATED_BIAS) data->weight_rows = 1;
    if (kind != UNSTATED_CHANNEL_AXIS) return;
    /* With a weight, a bias or groups, the shapes alone would rule out the stated axis. */
    stated->has_weight = stated->has_bias = false;
    options->weight_offset = 0;
    options->groups = 0;
    /* On stated rows of one element, a large clamp would give the same result. */
    if (data->rows == data->weight_rows) options->statistic = RMS_STATISTIC_RMS;
    data->channels_first = data->hides_channel_axis = true;
}

static grade judge_drawn_engine(engine_kind kind, rms_direction direction, uint64_t seed,
                                bool has_image_options) {
    seed_random(seed);
    engine_data data = draw_shape();
    test_engine stated = draw_right_engine(kinds[kind].needs, data.width, direction);
    if (has_image_options) draw_image_options(&stated, &data, direction);
    suit_to_kind(kind, &stated, &data);
    const test_engine actual = with_fault(stated, kind, data.width);
    const input_style style = random_below(kind == RIGHT ? INPUT_STYLES : ORDINARY_STYLES);
    draw_needs needs = kinds[kind].needs;
    if (kind == EPS_OUTSIDE) needs.small_row = coin_flip(); /* Few other rows show it. */
    draw_engine_inputs(&stated, needs, style, &data);
    if (kind == UNSTATED_BIAS) stated.has_bias = false;
    const drawn_engine drawn = {kind, direction, seed, stated, actual, data};
    const damaged_place place = run_drawn_engine(&drawn);

    const result_choice results = results_of(&actual, direction);
    const rms_explanation found = explain_results(&stated, &data, results);
    const bool is_named = names_the_fault(found.cause, kind, data.rows, place);
    grade result = grade_explanation(&found, kind, is_named, actual.options.eps);
    if (result == MISNAMED && actual.formula != RMS_NORM &&
        cause_reproduces(found.cause, stated, &data, results.y ? RMS_Y : RMS_DX))
        result = EQUIVALENT;
    CHECK_THAT(result != MISNAMED && (!found.passed || is_nearly_right(&stated, &data, direction)),
               "%s, seed %" PRIu64 ", %s %" PRId64 "x%" PRId64 "%s, eps %g: %s (%s)",
               kinds[kind].name, seed, rms_dtype_name(stated.dtype), data.rows, data.width,
               stated.options.early_rounding ? ", rounded early" : "", actual.options.eps,
               found.passed ? "it passes" : found.cause, found.evidence);
    if (result == AMONG_SEVERAL && data.rows < REVEALING_ROWS) CHECK(*found.advice);
    follow_options(&drawn, results, &found);
    follow_inputs(&drawn, results, &found);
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
    printf("%-22s", name);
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
    printf("\n%-24s passed unjudged    named  or-else  unnamed    equal misnamed\n", "engine");
    followed_options = followed_inputs = 0;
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
    printf("followed %d times to other options, and %d times to other inputs\n", followed_options,
           followed_inputs);
    CHECK(followed_options > 0 && followed_inputs > 0);
    CHECK(totals[NAMED] > least_fraction_named * wrong_draws);
}

TEST(no_right_y_fails_and_no_wrong_cause_is_named) { judge_all_kinds(RMS_FORWARD, 0.85); }

TEST(no_right_gradient_fails_and_no_wrong_cause_is_named) { judge_all_kinds(RMS_BACKWARD, 0.75); }
