/* How explain describes damage that has no known cause. */
#include <math.h>

#include "suite.h"
#include "tests/check/explain/fixtures/draws.h"
#include "tests/check/explain/fixtures/judge.h"
#include "tests/check/explain/fixtures/random.h"

enum { ROWS = 8, WIDTH = 16 };

/* Returns what an element of a right y is replaced by. */
typedef float (*damage_function)(float y, int row, int column);

static void check_description(damage_function damage, const char *codes, const char *words) {
    const test_engine engine = {.dtype = RMS_F32, .options.eps = 1e-6};
    const engine_data data = allocate_data(ROWS, WIDTH);
    seed_random(1);
    draw_engine_inputs(&engine, (draw_needs){0}, PLAIN_ROWS, &data);
    run_engine(&engine, &data, RMS_FORWARD);
    float *y = data.values[RMS_Y];
    for (int at = 0; at < ROWS * WIDTH; at++) y[at] = damage(y[at], at / WIDTH, at % WIDTH);

    const rms_explanation found = explain_results(&engine, &data, (result_choice){.y = true});
    CHECK_THAT(strcmp(codes_of(&found), codes) == 0, "%s", codes_of(&found));
    CHECK_THAT(strstr(found.cause, words), "%s", found.cause);
    free_data(&data);
}

static float zero_some_rows(float y, int row, int column) {
    (void)column;
    return row == 2 || row == 3 || row == 6 ? 0 : y;
}

TEST(rows_of_zeros_are_listed_in_runs) {
    check_description(zero_some_rows, "no-known-cause wrong-rows zeros", "rows 2 to 3, 6 are zero");
}

static float double_one_row(float y, int row, int column) {
    (void)column;
    return row == 5 ? 2 * y : y;
}

TEST(a_scaled_row_gets_its_factor) {
    check_description(double_one_row, "no-known-cause wrong-rows common-factor",
                      "row 5 is off by a factor of 2");
}

static float scale_each_row(float y, int row, int column) {
    (void)column;
    return (float)(2 + row) * y;
}

TEST(a_factor_for_each_row_is_recognized) {
    check_description(scale_each_row, "no-known-cause wrong-elements row-factors",
                      "128 elements are off by a factor for each row, from 2 to 9");
}

static float scale_first_columns(float y, int row, int column) {
    (void)row;
    return column < 3 ? (float)(2 + column) * y : y;
}

TEST(a_factor_for_each_column_is_recognized) {
    check_description(scale_first_columns, "no-known-cause wrong-columns column-factors",
                      "columns 0 to 2 are off by a factor for each column, from 2 to 4");
}

static float spoil_two_elements(float y, int row, int column) {
    return row == column && (row == 1 || row == 4) ? NAN : y;
}

TEST(a_few_elements_are_listed) {
    check_description(spoil_two_elements, "no-known-cause wrong-elements not-finite",
                      "elements [1, 1], [4, 4] are NaN");
}
