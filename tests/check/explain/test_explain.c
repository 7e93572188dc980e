/* The interface of rms_explain, on results that our own backends computed. */
#include <math.h>
#include <rmsnorm/explain.h>

#include "check/length.h"
#include "common/call.h"
#include "common/shapes.h"
#include "suite.h"
#include "tests/check/explain/fixtures/judge.h"

enum { WIDTH = 96 };

/* A call has a gate or an epilogue, but not both. */
typedef enum call_kind { GATE_AFTER, GATE_BEFORE, EPILOGUE } call_kind;

/* A call with every operand of both directions that its kind can have, whose outputs hold right
 * results. */
typedef struct full_call {
    rms_device *device;
    rms_tensor *tensors[RMS_ROLES];
    rms_args args;
} full_call;

static void run_both_directions(full_call *call) {
    OK(rms_run(&call->args));
    rms_args backward = call->args;
    backward.direction = RMS_BACKWARD;
    backward.tensors[RMS_X] = call->tensors[RMS_SUM];
    OK(rms_run(&backward));
}

static void run_full_call(full_call *call, rms_dtype dtype, call_kind kind) {
    *call = (full_call){.args = rms_args_defaults()};
    OK(rms_device_open("cpu", &call->device));
    const uint64_t left_out = kind == EPILOGUE ? RMS_FEATURE_GATE : RMS_FEATURE_BIAS;
    EACH_ROLE (role) {
        if (rms_roles[role].feature == left_out) continue;
        const rms_shape shape = is_broadcast(role) ? RMS_SHAPE(WIDTH) : RMS_SHAPE(3, 5, WIDTH);
        OK(rms_tensor_randn(call->device, dtype, shape, role, &call->tensors[role]));
        call->args.tensors[role] = call->tensors[role];
    }
    double *options = call->args.options;
    options[RMS_EPS] = 0.03;
    options[RMS_GROUPS] = 3;
    if (kind == GATE_BEFORE) options[RMS_GATE_ORDER] = RMS_GATE_BEFORE;
    if (kind == EPILOGUE) {
        options[RMS_STATISTIC] = RMS_STATISTIC_L2;
        options[RMS_FACTOR] = 5;
        options[RMS_ACTIVATION] = RMS_ACTIVATION_SILU;
    }
    run_both_directions(call);
}

static void release_full_call(full_call *call) {
    EACH_ROLE (role) rms_tensor_release(call->tensors[role]);
    rms_device_release(call->device);
}

static rms_status explain(const rms_args *call, rms_explanation *found) {
    return rms_explain(&(rms_explain_args){.size = sizeof(rms_explain_args), .call = call}, found);
}

TEST(every_result_is_judged_and_its_options_are_found) {
    static const rms_dtype dtypes[] = {RMS_F32, RMS_BF16, RMS_F16, RMS_F64};
    for (int i = 0; i < LENGTH(dtypes); i++) {
        full_call call;
        rms_explanation found;
        run_full_call(&call, dtypes[i], i % 2 ? GATE_BEFORE : GATE_AFTER);
        OK(explain(&call.args, &found));
        CHECK_THAT(found.passed && !found.reproduced, "%s", found.cause);
        CHECK(!*found.cause && found.code_count == 0);

        call.args.options[RMS_EPS] = 1e-6;
        call.args.options[RMS_GROUPS] = 0;
        OK(explain(&call.args, &found));
        CHECK_THAT(!found.passed && found.reproduced, "%s", found.cause);
        CHECK_THAT(found.options[RMS_EPS] == 0.03 && found.options[RMS_GROUPS] == 3, "%s",
                   found.cause);
        REQUIRE(found.code_count >= 2);
        CHECK(strcmp(found.codes[0], "eps") == 0 && strcmp(found.codes[1], "groups") == 0);
        EACH_ROLE (role) {
            const bool depends_on_options =
                rms_roles[role].is_output && call.tensors[role] && role != RMS_SUM;
            CHECK((found.wrong[role] > 0) == depends_on_options);
        }
        /* These rows fix eps to many digits, so no result may claim that another would fit. */
        CHECK_THAT(!*found.advice, "%s", found.advice);
        release_full_call(&call);
    }
}

/* Expects a failure whose first code is this, and whose options and operands then give a pass. */
static void check_advice_leads_to_a_pass(rms_args stated, const char *code) {
    rms_explanation found;
    OK(explain(&stated, &found));
    CHECK_THAT(!found.passed && found.reproduced && strcmp(found.codes[0], code) == 0, "%s: %s",
               code, found.cause);
    memcpy(stated.options, found.options, sizeof stated.options);
    EACH_ROLE (role) {
        if (!found.dtypes[role]) stated.tensors[role] = NULL;
    }
    OK(explain(&stated, &found));
    CHECK_THAT(found.passed, "after %s: %s", code, found.cause);
}

TEST(an_unstated_part_of_the_epilogue_is_named_and_stating_it_passes) {
    static const rms_dtype dtypes[] = {RMS_BF16, RMS_F32, RMS_F64};
    static const int options[] = {RMS_STATISTIC, RMS_FACTOR, RMS_ACTIVATION};
    for (int i = 0; i < LENGTH(options); i++) {
        full_call call;
        run_full_call(&call, dtypes[i], EPILOGUE);
        call.args.options[options[i]] = 0;
        check_advice_leads_to_a_pass(call.args, option_name(options[i]));
        release_full_call(&call);
    }
}

TEST(an_exact_sum_and_a_missing_bias_are_named_and_stating_them_passes) {
    full_call call;
    run_full_call(&call, RMS_BF16, EPILOGUE);
    const rms_args stated = call.args;
    call.args.options[RMS_EXACT_SUM] = true;
    OK(rms_run(&call.args));
    check_advice_leads_to_a_pass(stated, "exact_sum");

    call.args = stated;
    call.args.tensors[RMS_BIAS] = call.args.tensors[RMS_DBIAS] = NULL;
    run_both_directions(&call);
    call.args.tensors[RMS_BIAS] = call.tensors[RMS_BIAS];
    check_advice_leads_to_a_pass(call.args, "no-bias");
    release_full_call(&call);
}

TEST(one_nan_in_any_result_is_found_and_mapped) {
    enum { COLUMN = WIDTH / 2, MAP_COLUMN = RMS_MAP_COLUMNS / 2 };
    static rms_error_map maps[RMS_MAX_ROLES];
    EACH_OUTPUT (role) {
        full_call call;
        run_full_call(&call, RMS_F32, role == RMS_DBIAS ? EPILOGUE : GATE_AFTER);
        const int row = is_reduced(role) ? 0 : 11;
        ((float *)rms_tensor_data(call.tensors[role]))[row * WIDTH + COLUMN] = NAN;

        const rms_explain_args args = {.size = sizeof args, .call = &call.args, .maps = maps};
        rms_explanation found;
        OK(rms_explain(&args, &found));
        CHECK(!found.passed && !found.reproduced && found.wrong[role] == 1);
        const char *words = is_reduced(role) ? ": no known cause fits: element [48] is NaN"
                                             : "element [2, 1, 48] is NaN";
        CHECK_THAT(strstr(found.cause, words), "%s", found.cause);
        const float *cells = maps[role].ulp[row];
        CHECK(isinf(cells[MAP_COLUMN]) && isfinite(cells[MAP_COLUMN - 1]));
        release_full_call(&call);
    }
}

TEST(explain_refuses_what_it_cannot_judge) {
    full_call call;
    rms_args *args = &call.args;
    rms_explanation untouched = {.wrong[RMS_Y] = -1};
    run_full_call(&call, RMS_F32, GATE_AFTER);
    FAILS(rms_explain(NULL, &untouched), RMS_ERROR_ARGUMENT, "needs arguments");
    FAILS(explain(NULL, &untouched), RMS_ERROR_ARGUMENT, "needs a call");
    args->options[RMS_ACCUMULATE] = true;
    FAILS(explain(args, &untouched), RMS_ERROR_ARGUMENT, "accumulated");
    args->tensors[RMS_DY] = NULL;
    FAILS(explain(args, &untouched), RMS_ERROR_ARGUMENT, "dx cannot be judged without dy");
    args->tensors[RMS_Y] = call.tensors[RMS_WEIGHT];
    FAILS(explain(args, &untouched), RMS_ERROR_ARGUMENT, "y has shape [96], but x has [3, 5, 96]");
    EACH_OUTPUT (role) args->tensors[role] = NULL;
    FAILS(explain(args, &untouched), RMS_ERROR_ARGUMENT, "no result");
    CHECK(untouched.wrong[RMS_Y] == -1);
    release_full_call(&call);
}

TEST(an_x_of_zeros_cannot_show_that_y_is_right_but_can_show_that_it_is_wrong) {
    const test_engine engine = {.dtype = RMS_F32, .options.eps = 1e-6};
    const engine_data data = allocate_data(4, 32);
    rms_explanation found = explain_results(&engine, &data, (result_choice){.y = true});
    CHECK(!found.passed && found.inconclusive && *found.advice);
    CHECK(strstr(found.cause, "cannot judge") && strcmp(codes_of(&found), "cannot-judge") == 0);

    data.values[RMS_Y][5] = 1;
    found = explain_results(&engine, &data, (result_choice){.y = true});
    CHECK(!found.passed && !found.inconclusive);
    free_data(&data);
}

TEST(a_y_that_is_only_its_bias_cannot_show_that_the_norm_is_right) {
    const test_engine engine = {.dtype = RMS_F32, .options.eps = 1e-6, .has_bias = true};
    const engine_data data = allocate_data(4, 32);
    data.values[RMS_BIAS][3] = 1;
    run_engine(&engine, &data, RMS_FORWARD);
    const rms_explanation found = explain_results(&engine, &data, (result_choice){.y = true});
    CHECK_THAT(found.inconclusive && strstr(found.cause, "little but the bias"), "%s", found.cause);
    free_data(&data);
}

TEST(a_result_may_differ_from_x_in_ones_and_flattening_only) {
    CHECK(same_rows(RMS_SHAPE(6, 8), RMS_SHAPE(1, 2, 3, 8)));
    CHECK(same_rows(RMS_SHAPE(2, 3, 1, 8), RMS_SHAPE(48)));
    CHECK(!same_rows(RMS_SHAPE(2, 3, 8), RMS_SHAPE(3, 2, 8)));
    CHECK(!same_rows(RMS_SHAPE(6, 8), RMS_SHAPE(8, 6)));
    CHECK(!same_rows(RMS_SHAPE(6), RMS_SHAPE(6, 8)));
    CHECK(!same_rows(RMS_SHAPE(6, 8), (rms_shape){.rank = 9}));
}

/* Runs a small case on the device that holds its inputs, and counts it if it passes. */
static rms_status run_and_explain_case(void *passed, const char *text, const rms_args *inputs) {
    enum { MOST_ELEMENTS = 500 };
    if (rms_tensor_count(inputs->tensors[RMS_X]) > MOST_ELEMENTS) return RMS_OK;
    rms_args call = *inputs;
    rms_tensor *outputs[RMS_ROLES] = {0};
    EACH_OUTPUT (role) {
        if (!call.dtypes[role]) continue;
        const rms_tensor *like = call.tensors[rms_roles[role].like];
        OK(rms_tensor_empty(rms_tensor_device(like), call.dtypes[role], rms_tensor_shape(like),
                            &outputs[role]));
        call.tensors[role] = outputs[role];
    }
    OK(rms_run(&call));

    rms_explanation found;
    OK(explain(&call, &found));
    CHECK_THAT(found.passed || found.inconclusive, "%s: %s (%s)", text, found.cause,
               found.evidence);
    if (found.passed) ++*(int *)passed;
    EACH_ROLE (role) rms_tensor_release(outputs[role]);
    return RMS_OK;
}

TEST(the_reference_passes_on_the_conformance_cases) {
    int passed = 0;
    OK(rms_visit_cases(UINT64_MAX, RMS_PROMISE_FULL_RANGE, run_and_explain_case, &passed));
    CHECK(passed > 1500);
}
