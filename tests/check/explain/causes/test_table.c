/* The table of causes keeps its rules, and each of its entries is found in some engine. */
#include "check/explain/causes/table.h"

#include <math.h>
#include <rmsnorm/scalar.h>

#include "suite.h"
#include "tests/check/explain/fixtures/judge.h"
#include "tests/check/explain/fixtures/random.h"

TEST(each_entry_is_complete_and_has_a_field_of_its_own) {
    const cause_table *table = all_causes();
    REQUIRE(table->count > RMS_OPTIONS && table->count < MOST_CAUSES);
    size_t end_of_previous = 0;
    for (int i = 0; i < table->count; i++) {
        const cause_entry *cause = table->in_report_order[i];
        CHECK_THAT(cause->field.size > 0 && cause->field.offset >= end_of_previous, "entry %d", i);
        end_of_previous = cause->field.offset + cause->field.size;
        const bool is_reported = cause->code && (cause->wording || cause->describe);
        CHECK_THAT(cause->propose && is_reported == (cause->kind != CAUSE_HARMLESS), "entry %d", i);
    }
}

TEST(the_search_order_is_as_the_search_assumes) {
    const cause_table *table = all_causes();
    const cause_entry *causes = table->in_search_order;
    CHECK(!causes[0].is_alternative && !causes[0].changes_only_rstd);
    for (int i = 1; i < table->count; i++)
        CHECK_THAT(causes[i].changes_only_rstd || !causes[i - 1].changes_only_rstd, "entry %d", i);
}

/* --- An example of each cause --- */

enum { ROWS = 16, WIDTH = 128 };

/* What is done to the inputs before the engine sees them, or to its result afterwards. */
typedef enum tampering {
    NO_TAMPERING,
    ROUND_X,
    ROUND_SUM,
    ROUND_WEIGHT,
    ADD_OFFSET_AND_ROUND,
    ROUND_Y,
    SCALE_Y
} tampering;

typedef struct cause_example {
    const char *codes;
    const char *cause; /* the whole text */
    test_engine stated, actual;
    tampering tampering;
    rms_direction direction;
    double row_size; /* 0 for rows of many sizes */
} cause_example;

#define IN_F32 .dtype = RMS_F32, .has_weight = true
#define IN_BF16 .dtype = RMS_BF16, .has_weight = true

/* Most examples leave eps at 0. */
static const cause_example examples[] = {
    {.codes = "eps",
     .cause = "eps is 1e-05, not 0",
     .stated = {IN_F32},
     .actual = {IN_F32, .options.eps = 1e-5}},
    {.codes = "weight_offset",
     .cause = "weight_offset is 1, not 0",
     .stated = {IN_F32},
     .actual = {IN_F32, .options.weight_offset = 1}},
    {.codes = "early_rounding",
     .cause = "there is an early rounding to bf16, before the weight",
     .stated = {IN_BF16},
     .actual = {IN_BF16, .options.early_rounding = RMS_BF16}},
    {.codes = "gate_order",
     .cause = "gate_order is before, not after",
     .stated = {IN_F32, .has_gate = true},
     .actual = {IN_F32, .has_gate = true, .options.gate_order = RMS_GATE_BEFORE}},
    {.codes = "gate_activation",
     .cause = "gate_activation is sigmoid, not silu",
     .stated = {IN_F32, .has_gate = true},
     .actual = {IN_F32, .has_gate = true, .options.gate_activation = RMS_GATE_SIGMOID}},
    {.codes = "groups",
     .cause = "groups is 4, not 1",
     .stated = {IN_F32},
     .actual = {IN_F32, .options.groups = 4}},
    {.codes = "statistic",
     .cause = "statistic is l2, not rms",
     .stated = {IN_F32, .options.eps = 1e-6},
     .actual = {IN_F32, .options = {.eps = 1e-6, .statistic = RMS_STATISTIC_L2}}},
    {.codes = "statistic",
     .cause = "statistic is l2 or l2-clamped, not rms",
     .stated = {IN_F32},
     .actual = {IN_F32, .options.statistic = RMS_STATISTIC_L2_CLAMPED}},
    {.codes = "eps",
     .cause = "eps is 0.1, not 0",
     .stated = {IN_F32, .options.statistic = RMS_STATISTIC_L2_CLAMPED},
     .actual = {IN_F32, .options = {.eps = 0.1, .statistic = RMS_STATISTIC_L2_CLAMPED}}},
    {.codes = "factor",
     .cause = "factor is 1.25, not 1",
     .stated = {IN_F32},
     .actual = {IN_F32},
     .tampering = SCALE_Y},
    {.codes = "early_rounding statistic factor",
     .cause = "there is an early rounding to bf16, before the weight, and statistic is l2 or "
              "l2-clamped, not rms, and factor is 11.3137085, not 1",
     .stated = {IN_BF16},
     .actual = {IN_BF16, .options = {.early_rounding = RMS_BF16,
                                     .statistic = RMS_STATISTIC_L2_CLAMPED,
                                     .factor = 8 * M_SQRT2}}},
    {.codes = "activation",
     .cause = "activation is silu, not none",
     .stated = {IN_F32},
     .actual = {IN_F32, .options.activation = RMS_ACTIVATION_SILU}},
    {.codes = "exact_sum",
     .cause = "the residual sum is normalized before rounding, as with exact_sum",
     .stated = {IN_BF16, .has_residual = true},
     .actual = {IN_BF16, .has_residual = true, .options.exact_sum = true}},
    {.codes = "no-bias",
     .cause = "no bias is added",
     .stated = {IN_F32, .has_bias = true},
     .actual = {IN_F32}},
    {.codes = "inputs-rounded",
     .cause = "the inputs are rounded to bf16",
     .stated = {IN_F32},
     .actual = {IN_F32},
     .tampering = ROUND_X},
    {.codes = "sum-rounded",
     .cause = "the residual sum is rounded to bf16",
     .stated = {IN_F32, .has_residual = true},
     .actual = {IN_F32},
     .tampering = ROUND_SUM},
    {.codes = "sum-not-rounded",
     .cause = "the residual sum is normalized before rounding, in f32",
     .stated = {IN_BF16, .has_residual = true, .has_gate = true},
     .actual = {IN_BF16, .has_residual = true, .has_gate = true, .keeps_sum_in_f32 = true}},
    {.codes = "weight-rounded",
     .cause = "the weight is rounded to bf16",
     .stated = {IN_F32},
     .actual = {IN_F32},
     .tampering = ROUND_WEIGHT},
    {.codes = "no-weight",
     .cause = "no weight is applied",
     .stated = {IN_F32},
     .actual = {.dtype = RMS_F32}},
    {.codes = "output-rounded",
     .cause = "the output is rounded to bf16",
     .stated = {IN_F32},
     .actual = {IN_F32},
     .tampering = ROUND_Y},
    {.codes = "mean-subtracted",
     .cause = "the mean is subtracted, as in LayerNorm",
     .stated = {IN_F32},
     .actual = {IN_F32, .subtracts_mean = true}},
    {.codes = "variance",
     .cause = "the mean is subtracted in the statistic, which makes it a variance",
     .stated = {IN_F32},
     .actual = {IN_F32, .uses_variance = true}},
    {.codes = "scale-rounded",
     .cause = "weight + offset is rounded to bf16",
     .stated = {IN_BF16, .options.weight_offset = 1},
     .actual = {IN_BF16},
     .tampering = ADD_OFFSET_AND_ROUND},
    {.codes = "truncation",
     .cause = "values are truncated, not rounded to nearest",
     .stated = {IN_BF16},
     .actual = {IN_BF16, .truncates = true}},
    {.codes = "unwritten-tail",
     .cause = "a dropped tail: the last 3 columns are wrong, as if not written",
     .stated = {IN_F32},
     .actual = {IN_F32, .unwritten_columns = 3}},
    {.codes = "gradient-mean-term",
     .cause = "dx: the gradient has LayerNorm's mean term: mean(dy * weight) is subtracted",
     .stated = {IN_F32},
     .actual = {IN_F32, .gradient_has_mean_term = true},
     .direction = RMS_BACKWARD},
    {.codes = "gradient-constant-root",
     .cause = "dx: the gradient treats the root as a constant",
     .stated = {IN_F32},
     .actual = {IN_F32, .gradient_has_constant_root = true},
     .direction = RMS_BACKWARD},
    {.codes = "gradient-product-rounded",
     .cause = "dx: dy * weight is rounded to 16 bits, as autograd does after an early rounding",
     .stated = {IN_BF16},
     .actual = {IN_BF16, .options.early_rounding = RMS_BF16},
     .direction = RMS_BACKWARD},
    {.codes = "statistic-of-unrounded-sum",
     .cause = "the statistic takes the residual sum before rounding",
     .stated = {IN_BF16, .has_residual = true},
     .actual = {IN_BF16, .has_residual = true, .squares_unrounded_sum = true}},
    {.codes = "squares-in-16-bits",
     .cause = "the statistic's squares are kept in 16 bits (bf16)",
     .stated = {IN_BF16},
     .actual = {IN_BF16, .squares_dtype = RMS_BF16}},
    {.codes = "squares-underflow",
     .cause = "the squares underflow f32",
     .stated = {IN_F32},
     .actual = {IN_F32},
     .row_size = 1e-30},
    {.codes = "squares-overflow",
     .cause = "the squares overflow f32",
     .stated = {IN_F32},
     .actual = {IN_F32},
     .row_size = 1e20},
    {.codes = "eps-outside-root",
     .cause = "eps is added outside the root",
     .stated = {IN_F32, .options.eps = 1e-6},
     .actual = {IN_F32, .options.eps = 1e-6, .eps_outside_root = true}},
    {.codes = "n-minus-1",
     .cause = "the sum of squares is divided by n - 1",
     .stated = {IN_F32},
     .actual = {IN_F32, .divides_by_n_minus_1 = true}},
    {.codes = "unsummed-tail",
     .cause = "a dropped tail: the last column is left out of the statistic",
     .stated = {IN_F32},
     .actual = {IN_F32, .unsummed_columns = 1}},
    {.codes = "no-known-cause common-factor",
     .cause = "no known cause fits: every row is scaled by 1.25",
     .stated = {IN_F32, .has_gate = true}, /* which no call can have with a factor */
     .actual = {IN_F32, .has_gate = true},
     .tampering = SCALE_Y},
    {.codes = "no-residual",
     .cause = "the residual is not added before the norm",
     .stated = {IN_F32, .has_residual = true},
     .actual = {IN_F32}},
    {.codes = "no-gate",
     .cause = "no gate is applied",
     .stated = {IN_F32, .has_gate = true},
     .actual = {IN_F32}},
    {.codes = "no-dsum",
     .cause = "dx: the residual's gradient, dsum, is not added",
     .stated = {IN_F32, .has_dsum = true},
     .actual = {IN_F32},
     .direction = RMS_BACKWARD},
    {.codes = "dsum-through-norm",
     .cause = "dx: the residual's gradient, dsum, is added to dy and goes through the norm, where "
              "it should be added to dx",
     .stated = {IN_F32, .has_dsum = true},
     .actual = {IN_F32, .has_dsum = true, .formula = DSUM_IN_DY},
     .direction = RMS_BACKWARD},
    {.codes = "weight-twice",
     .cause = "the weight is applied twice",
     .stated = {IN_F32},
     .actual = {IN_F32, .formula = WEIGHT_TWICE}},
    {.codes = "weight-before-norm",
     .cause = "the weight is applied before the norm, not after it",
     .stated = {IN_F32},
     .actual = {IN_F32, .formula = WEIGHT_FIRST}},
    {.codes = "bias-before-weight",
     .cause = "the bias is added before the weight, not after it",
     .stated = {IN_F32, .has_bias = true},
     .actual = {IN_F32, .has_bias = true, .formula = BIAS_FIRST}},
    {.codes = "gradient-weight",
     .cause = "dx: the weight multiplies all of dx, where it should multiply dy",
     .stated = {IN_F32},
     .actual = {IN_F32, .formula = WEIGHT_LAST},
     .direction = RMS_BACKWARD},
    {.codes = "gradient-terms",
     .cause = "dx: the gradient's terms have other coefficients: it is rstd * (g - 0.5 * x_hat * "
              "mean(g * x_hat)) + dsum, where g is dy * weight",
     .stated = {IN_F32, .has_dsum = true},
     .actual = {IN_F32, .has_dsum = true, .formula = HALF_PROJECTION},
     .direction = RMS_BACKWARD},
    {.codes = "eps-as-floor",
     .cause = "the root is taken of max(mean square, eps), not of their sum",
     .stated = {IN_F32, .options.eps = 1e-5},
     .actual = {IN_F32, .options.eps = 1e-5, .formula = CLAMPED_MEAN}},
    {.codes = "eps-after-scaling",
     .cause = "eps is added after x is divided by its largest element",
     .stated = {IN_F32, .options.eps = 1e-6},
     .actual = {IN_F32, .options.eps = 1e-6, .formula = SCALED_BY_PEAK}},
    {.codes = "divisor",
     .cause = "the sum of squares is divided by 160, not 128",
     .stated = {IN_F32, .options.eps = 1e-6},
     .actual = {IN_F32, .options.eps = 1e-6, .formula = PADDED_WIDTH}},
    {.codes = "rstd-powers",
     .cause = "x is multiplied by (mean square + eps)^-1, not by (mean square + eps)^-0.5",
     .stated = {IN_F32},
     .actual = {IN_F32, .formula = NO_ROOT}},
    {.codes = "statistic-in-16-bits",
     .cause = "the statistic is kept in 16 bits (bf16)",
     .stated = {IN_F32},
     .actual = {IN_F32, .mean_square_dtype = RMS_BF16}},
};

static engine_data revealing_inputs(const cause_example *example) {
    const rms_dtype dtype = example->stated.dtype;
    const engine_data data = allocate_data(ROWS, WIDTH);
    seed_random(1);
    EACH_ROLE (role) {
        if (rms_roles[role].is_output) continue;
        for (int64_t at = 0; at < element_count(&data, role); at++) {
            const int64_t row = at / WIDTH;
            double size = 1;
            if (role == RMS_X || role == RMS_RESIDUAL)
                size = example->row_size != 0 ? example->row_size : pow(10, -0.2 * (double)row);
            data.values[role][at] = (float)rms_round(size * random_normal(), dtype);
        }
    }
    return data;
}

static float to_bf16(double value) { return (float)rms_round(value, RMS_BF16); }

/* Returns data whose outputs are the example's result, and whose inputs are untouched. */
static engine_data run_example(const cause_example *example) {
    const tampering how = example->tampering;
    const engine_data data = revealing_inputs(example), seen = revealing_inputs(example);
    float *x = seen.values[RMS_X], *weight = seen.values[RMS_WEIGHT];
    for (int at = 0; at < ROWS * WIDTH; at++) {
        if (how == ROUND_X) x[at] = to_bf16(x[at]);
        if (how == ROUND_SUM) x[at] = to_bf16(x[at] + seen.values[RMS_RESIDUAL][at]);
    }
    for (int i = 0; i < WIDTH; i++) {
        if (how == ROUND_WEIGHT) weight[i] = to_bf16(weight[i]);
        if (how == ADD_OFFSET_AND_ROUND) weight[i] = to_bf16(weight[i] + 1.0);
    }
    run_engine(&example->actual, &seen, example->direction);
    for (int at = 0; at < ROWS * WIDTH; at++) {
        const float y = seen.values[RMS_Y][at];
        data.values[RMS_Y][at] = how == SCALE_Y ? 1.25F * y : y;
        if (how == ROUND_Y) data.values[RMS_Y][at] = to_bf16(y);
        data.values[RMS_DX][at] = seen.values[RMS_DX][at];
    }
    free_data(&seen);
    return data;
}

TEST(each_cause_is_found_alone_with_its_code_and_wording) {
    const cause_table *table = all_causes();
    bool was_found[MOST_CAUSES] = {0};
    for (int i = 0; i < LENGTH(examples); i++) {
        const cause_example *example = &examples[i];
        const engine_data data = run_example(example);
        const bool forward = example->direction == RMS_FORWARD;
        const result_choice results = {.y = forward, .dx = !forward};
        const rms_explanation found = explain_results(&example->stated, &data, results);
        CHECK_THAT(strcmp(codes_of(&found), example->codes) == 0 &&
                       strcmp(found.cause, example->cause) == 0,
                   "%s gets [%s] %s", example->codes, codes_of(&found), found.cause);
        if (found.reproduced) {
            const rms_explanation next = explain_restated(&example->stated, &data, results, &found);
            CHECK_THAT(next.passed, "the options for %s get: %s", example->codes, next.cause);
        }
        free_data(&data);

        for (int k = 0; k < table->count; k++) {
            const cause_entry *cause = table->in_report_order[k];
            if (!cause->code || !has_code(&found, cause->code)) continue;
            was_found[k] = true;
            CHECK_THAT(found.reproduced == (cause->kind != CAUSE_FAULT), "%s", cause->code);
        }
    }
    for (int k = 0; k < table->count; k++) {
        const char *code = table->in_report_order[k]->code;
        if (code) CHECK_THAT(was_found[k], "%s has no example", code);
    }
}
