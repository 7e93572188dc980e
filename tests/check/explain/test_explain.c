/* rms_explain's interface. test_confusion.c has its verdicts. */
#include <math.h>
#include <rmsnorm/explain.h>

#include "common/call.h"
#include "common/shapes.h"
#include "suite.h"

typedef struct scene {
    rms_device *device;
    rms_tensor *tensors[RMS_ROLES];
    rms_args call;
    rms_explain_args args;
} scene;

/* Our own results for a call with every operand, in both directions. */
static void open_scene(scene *s, rms_dtype dtype, rms_gate_order order) {
    *s = (scene){.call = rms_args_defaults(), .args = {sizeof s->args, &s->call, NULL, NULL, NULL}};
    OK(rms_device_open("cpu", &s->device));
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        const rms_shape shape = !is_broadcast(r) ? RMS_SHAPE(3, 5, 96) : RMS_SHAPE(96);
        OK(rms_tensor_randn(s->device, dtype, shape, r, &s->tensors[r]));
        s->call.tensors[r] = s->tensors[r];
    }
    s->call.options[RMS_EPS] = 0.03;
    s->call.options[RMS_GROUPS] = 3;
    s->call.options[RMS_GATE_ORDER] = order;
    OK(rms_run(&s->call));
    rms_args backward = s->call;
    backward.direction = RMS_BACKWARD;
    backward.tensors[RMS_X] = s->tensors[RMS_SUM];
    OK(rms_run(&backward));
}

static void close_scene(scene *s) {
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) rms_tensor_release(s->tensors[r]);
    rms_device_release(s->device);
}

TEST(every_result_is_judged_and_its_options_are_found) {
    static const rms_dtype dtypes[] = {RMS_F32, RMS_BF16, RMS_F16, RMS_F64};
    for (int i = 0; i < 4; i++) {
        scene s;
        rms_explanation e;
        open_scene(&s, dtypes[i], i % 2);
        OK(rms_explain(&s.args, &e));
        CHECK_THAT(e.passed && !e.reproduced && !*e.cause && e.code_count == 0, "%s", e.cause);

        s.call.options[RMS_EPS] = 1e-6;
        s.call.options[RMS_GROUPS] = 0;
        OK(rms_explain(&s.args, &e));
        CHECK_THAT(!e.passed && e.reproduced, "%s", e.cause);
        CHECK_THAT(e.options[RMS_EPS] == 0.03 && e.options[RMS_GROUPS] == 3, "%s", e.cause);
        REQUIRE(e.code_count >= 2);
        CHECK(strcmp(e.codes[0], "eps") == 0 && strcmp(e.codes[1], "groups") == 0);
        for (rms_role r = RMS_X; r < RMS_ROLES; r++)
            CHECK((e.wrong[r] > 0) == (rms_roles[r].is_output && r != RMS_SUM));
        close_scene(&s);
    }
}

TEST(one_nan_in_any_result_is_found_and_mapped) {
    static rms_error_map maps[RMS_MAX_ROLES];
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        if (!rms_roles[r].is_output) continue;
        scene s;
        open_scene(&s, RMS_F32, RMS_GATE_AFTER);
        const int row = r == RMS_DWEIGHT ? 0 : 11;
        ((float *)rms_tensor_data(s.tensors[r]))[row * 96 + 48] = NAN;
        s.args.maps = maps;
        rms_explanation e;
        OK(rms_explain(&s.args, &e));
        CHECK(!e.passed && !e.reproduced && e.wrong[r] == 1);
        CHECK_THAT(strstr(e.cause, row ? "element [11, 48] is not finite"
                                       : "dweight: no known cause fits: element [48]"),
                   "%s", e.cause);
        CHECK(isinf(maps[r].ulp[row][32]) && isfinite(maps[r].ulp[row][31]));
        close_scene(&s);
    }
}

TEST(explain_refuses_what_it_cannot_judge) {
    scene s;
    rms_explanation e = {.wrong[RMS_Y] = -1};
    open_scene(&s, RMS_F32, RMS_GATE_AFTER);
    FAILS(rms_explain(NULL, &e), RMS_ERROR_ARGUMENT, "needs arguments");
    FAILS(rms_explain(&(rms_explain_args){.size = sizeof s.args}, &e), RMS_ERROR_ARGUMENT,
          "a call");
    s.call.options[RMS_ACCUMULATE] = true;
    FAILS(rms_explain(&s.args, &e), RMS_ERROR_ARGUMENT, "accumulated");
    s.call.tensors[RMS_DY] = NULL;
    FAILS(rms_explain(&s.args, &e), RMS_ERROR_ARGUMENT, "dx cannot be judged without dy");
    s.call.tensors[RMS_Y] = s.tensors[RMS_WEIGHT];
    FAILS(rms_explain(&s.args, &e), RMS_ERROR_ARGUMENT, "y has shape [96], but x has [3, 5, 96]");
    for (rms_role r = RMS_X; r < RMS_ROLES; r++)
        if (rms_roles[r].is_output) s.call.tensors[r] = NULL;
    FAILS(rms_explain(&s.args, &e), RMS_ERROR_ARGUMENT, "no result");
    CHECK(e.wrong[RMS_Y] == -1);
    close_scene(&s);
}

TEST(shapes_match_if_only_ones_and_flattening_differ) {
    CHECK(same_rows(RMS_SHAPE(6, 8), RMS_SHAPE(1, 2, 3, 8)));
    CHECK(same_rows(RMS_SHAPE(2, 3, 1, 8), RMS_SHAPE(48)));
    CHECK(!same_rows(RMS_SHAPE(2, 3, 8), RMS_SHAPE(3, 2, 8)));
    CHECK(!same_rows(RMS_SHAPE(6, 8), RMS_SHAPE(8, 6)));
    CHECK(!same_rows(RMS_SHAPE(6), RMS_SHAPE(6, 8)));
    CHECK(!same_rows(RMS_SHAPE(6, 8), (rms_shape){.rank = 9}));
}

static rms_status judge_case(void *user, const char *text, const rms_args *inputs) {
    rms_args call = *inputs;
    rms_tensor *outputs[RMS_ROLES] = {0};
    if (rms_tensor_count(call.tensors[RMS_X]) > 500) return RMS_OK;
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        if (!rms_roles[r].is_output || !call.dtypes[r]) continue;
        const rms_tensor *like = call.tensors[rms_roles[r].like];
        OK(rms_tensor_empty(rms_tensor_device(like), call.dtypes[r], rms_tensor_shape(like),
                            &outputs[r]));
        call.tensors[r] = outputs[r];
    }
    OK(rms_run(&call));
    rms_explanation e;
    OK(rms_explain(&(rms_explain_args){sizeof(rms_explain_args), .call = &call}, &e));
    CHECK_THAT(e.passed || e.inconclusive, "%s: %s (%s)", text, e.cause, e.evidence);
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) rms_tensor_release(outputs[r]);
    *(int *)user += e.passed;
    return RMS_OK;
}

TEST(the_reference_passes_on_the_conformance_cases) {
    int cases = 0;
    OK(rms_visit_cases(UINT64_MAX, RMS_PROMISE_FULL_RANGE, judge_case, &cases));
    CHECK(cases > 1500);
}
