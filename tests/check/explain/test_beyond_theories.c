/* What explain finds that no theory of one result can say: other axes, a bias that the call lacks,
 * another x, and an early rounding that only dweight shows. Also the advice that is not an option
 * or an input, and near misses between causes. */
#include <math.h>
#include <rmsnorm/scalar.h>

#include "suite.h"
#include "tests/check/explain/fixtures/draws.h"
#include "tests/check/explain/fixtures/judge.h"
#include "tests/check/explain/fixtures/random.h"

enum { ROWS = 32, WIDTH = 96 };

static const result_choice only_y = {.y = true}, only_dweight = {.dweight = true};

static engine_data run_on_revealing_inputs(const test_engine *engine, rms_direction direction) {
    const engine_data data = allocate_data(ROWS, WIDTH);
    draw_revealing_inputs(engine, &data);
    run_engine(engine, &data, direction);
    return data;
}

static void require_codes(const rms_explanation *found, const char *codes) {
    CHECK_THAT(strcmp(codes_of(found), codes) == 0, "[%s] %s", codes_of(found), found->cause);
}

TEST(a_channel_axis_is_found_beside_another_option_and_stating_both_passes) {
    const test_engine stated = {.dtype = RMS_BF16, .options.eps = 1e-6};
    test_engine actual = stated;
    actual.options.eps = 1e-5;
    engine_data data = run_on_revealing_inputs(&actual, RMS_FORWARD);
    data.channels_first = data.hides_channel_axis = true;

    const rms_explanation found = explain_results(&stated, &data, only_y);
    require_codes(&found, "channel_axis eps");
    CHECK(found.reproduced && found.options[RMS_CHANNEL_AXIS] == -2);
    CHECK(explain_restated(&stated, &data, only_y, &found).passed);
    free_data(&data);
}

TEST(a_bias_is_found_beside_another_eps_and_other_roundings) {
    const test_engine stated = {.dtype = RMS_BF16, .has_weight = true, .options.eps = 1e-6};
    test_engine actual = stated;
    actual.has_bias = true;
    actual.options = (call_options){.eps = 1e-5, .early_rounding = RMS_BF16};
    const engine_data data = run_on_revealing_inputs(&actual, RMS_FORWARD);
    rms_explanation found = explain_results(&stated, &data, only_y);
    require_codes(&found, "bias");
    CHECK(!found.reproduced && strstr(found.advice, "give the engine's own bias"));

    test_engine with_bias = stated;
    with_bias.has_bias = true;
    found = explain_results(&with_bias, &data, only_y);
    require_codes(&found, "eps early_rounding");

    for (int i = 0; i < WIDTH; i++) data.values[RMS_BIAS][i] *= 2;
    found = explain_results(&with_bias, &data, only_y);
    CHECK_THAT(strstr(found.cause, "a bias is added beside the stated one"), "%s", found.cause);
    free_data(&data);
}

TEST(a_weight_that_was_left_out_is_asked_for) {
    const test_engine stated = {.dtype = RMS_BF16, .options.eps = 1e-6};
    test_engine actual = stated;
    actual.has_weight = true;
    const engine_data data = run_on_revealing_inputs(&actual, RMS_FORWARD);
    const rms_explanation found = explain_results(&stated, &data, only_y);
    CHECK_THAT(!found.passed && strstr(found.advice, "no weight was given"), "%s", found.cause);
    free_data(&data);
}

/* Multiplies each element of x or y by its own random factor near 1. x's first channel is
 * `first_size` times as large as the others. */
static rms_explanation explain_with_noise(rms_dtype dtype, rms_role noisy, double noise,
                                          double first_size) {
    const test_engine engine = {.dtype = dtype, .has_weight = true, .options.eps = 1e-6};
    const engine_data data = allocate_data(ROWS, WIDTH);
    seed_random(2);
    draw_revealing_inputs(&engine, &data);
    for (int at = 0; at < ROWS * WIDTH; at++)
        data.values[RMS_X][at] =
            (float)rms_round(random_normal() * (at % WIDTH ? 1 : first_size), dtype);
    run_engine(&engine, &data, RMS_FORWARD);
    float *values = data.values[noisy];
    for (int at = 0; at < ROWS * WIDTH; at++)
        values[at] = (float)rms_round(values[at] * (1 + noise * random_normal()), dtype);
    const rms_explanation found = explain_results(&engine, &data, only_y);
    free_data(&data);
    return found;
}

TEST(a_y_of_another_x_is_told_from_a_noisy_y) {
    rms_explanation found = explain_with_noise(RMS_F32, RMS_X, 1e-4, 1);
    require_codes(&found, "no-known-cause wrong-elements other-input");
    CHECK_THAT(strstr(found.cause, "differs from this one by 0.009") &&
                   strstr(found.advice, "same run"),
               "%s", found.cause);

    found = explain_with_noise(RMS_F32, RMS_Y, 1e-4, 1);
    require_codes(&found, "no-known-cause wrong-elements");
    CHECK(!*found.advice);

    /* Errors of one ulp are too near to y's own roundings to tell. */
    found = explain_with_noise(RMS_BF16, RMS_X, 1e-3, 1);
    CHECK_THAT(strstr(found.advice, "same run"), "%s", found.cause);
}

TEST(a_massive_channel_in_16_bits_does_not_hide_another_x) {
    rms_explanation found = explain_with_noise(RMS_BF16, RMS_X, 0.05, 60);
    CHECK_THAT(strstr(found.advice, "same run"), "%s", found.cause);

    found = explain_with_noise(RMS_BF16, RMS_Y, 0.05, 60);
    require_codes(&found, "no-known-cause wrong-elements");
    CHECK(!*found.advice);
}

TEST(an_early_rounding_is_found_in_dweight_alone_but_not_in_a_narrow_accumulator) {
    const test_engine stated = {.dtype = RMS_F16, .has_weight = true, .options.eps = 1e-6};
    test_engine actual = stated;
    actual.options.early_rounding = RMS_F16;
    const engine_data data = run_on_revealing_inputs(&actual, RMS_BACKWARD);
    rms_explanation found = explain_results(&stated, &data, only_dweight);
    require_codes(&found, "early_rounding");
    CHECK(explain_restated(&stated, &data, only_dweight, &found).passed);

    /* dx names the same roundings as a fault, whose remedy passes both results. */
    const result_choice both = {.dx = true, .dweight = true};
    found = explain_results(&stated, &data, both);
    CHECK_THAT(strstr(found.advice, "state that early rounding"), "%s", found.cause);
    CHECK(explain_results(&actual, &data, both).passed);

    actual = stated;
    actual.dweight_accumulator = RMS_F16;
    actual.dweight_lanes = ROWS / 2;
    run_engine(&actual, &data, RMS_BACKWARD);
    found = explain_results(&stated, &data, only_dweight);
    CHECK_THAT(has_code(&found, "no-known-cause"), "%s", found.cause);
    free_data(&data);
}

TEST(nans_among_other_wrong_sums_are_mentioned) {
    const test_engine engine = {.dtype = RMS_F32, .has_weight = true, .options.eps = 1e-6};
    const engine_data data = run_on_revealing_inputs(&engine, RMS_BACKWARD);
    for (int i = 0; i < 20; i++) data.values[RMS_DWEIGHT][i] = i % 4 ? 7 : NAN;
    const rms_explanation found = explain_results(&engine, &data, only_dweight);
    require_codes(&found, "no-known-cause wrong-columns some-not-finite");
    CHECK_THAT(strstr(found.cause, "5 of the wrong elements are NaN"), "%s", found.cause);
    free_data(&data);
}

TEST(an_eps_that_cannot_be_told_from_0_gets_a_bound_and_the_usual_value) {
    const test_engine stated = {.dtype = RMS_F32, .has_weight = true, .options.eps = 1e-5};
    test_engine actual = stated;
    actual.options.eps = 1e-6;
    const engine_data data = run_on_revealing_inputs(&actual, RMS_FORWARD);
    seed_random(1);
    for (int at = 0; at < ROWS * WIDTH; at++) data.values[RMS_X][at] = (float)(2 * random_normal());
    run_engine(&actual, &data, RMS_FORWARD);
    const rms_explanation found = explain_results(&stated, &data, only_y);
    CHECK_THAT(strstr(found.cause, "eps is less than") && strstr(found.advice, "try rows"), "%s",
               found.cause);
    CHECK(found.reproduced && found.options[RMS_EPS] == 1e-6);
    free_data(&data);
}

/* The largest element of a row in bf16 is a value of bf16, as a root that is kept in it would be.
 */
TEST(a_division_by_the_largest_element_is_not_taken_for_a_narrow_statistic) {
    enum { WIDE = 1000 };
    const test_engine engine = {.dtype = RMS_BF16, .options.eps = 1e-6};
    const engine_data data = allocate_data(8, WIDE);
    seed_random(1);
    for (int start = 0; start < 8 * WIDE; start += WIDE) {
        float *x = data.values[RMS_X] + start, largest = 0;
        for (int i = 0; i < WIDE; i++) {
            x[i] = (float)rms_round(random_normal(), RMS_BF16);
            largest = fmaxf(largest, fabsf(x[i]));
        }
        for (int i = 0; i < WIDE; i++) data.values[RMS_Y][start + i] = x[i] / largest;
    }
    const rms_explanation found = explain_results(&engine, &data, only_y);
    CHECK_THAT(strstr(found.cause, "x is multiplied by max|x|^-1, not"), "%s", found.cause);
    free_data(&data);
}

TEST(the_remedy_for_a_rounded_scale_passes) {
    const test_engine stated = {.dtype = RMS_BF16, .has_weight = true, .options.weight_offset = 1};
    const test_engine of_sum = {.dtype = RMS_BF16, .has_weight = true};
    const engine_data data = run_on_revealing_inputs(&stated, RMS_FORWARD);
    float sums[WIDTH];
    for (int i = 0; i < WIDTH; i++)
        sums[i] = (float)rms_round(data.values[RMS_WEIGHT][i] + 1.0, RMS_BF16);
    engine_data with_sums = data;
    with_sums.values[RMS_WEIGHT] = sums;
    run_engine(&of_sum, &with_sums, RMS_FORWARD);

    const rms_explanation found = explain_results(&stated, &data, only_y);
    CHECK_THAT(strstr(found.advice, "give that rounded sum as the weight"), "%s", found.cause);
    CHECK(explain_results(&of_sum, &with_sums, only_y).passed);
    free_data(&data);
}
