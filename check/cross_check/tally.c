/* One call on two devices, and what it adds to the report. */
#include <math.h>

#include "check/internal.h"

static void locate_worst(rms_difference *d, const spec *s) {
    describe(s, d->worst_case);
    d->worst_width = s->width;
}

void compare_output(cross_check *c, const spec *s, rms_role r, const arrays sides[2],
                    const expectation expected[2]) {
    rms_check_output *output = c->report.outputs;
    EACH_OUTPUT (earlier) output += earlier < r;
    const rms_dtype dtype = s->dtypes[r];
    const int64_t count = count_of(s, r), first = s->first_row * s->width;
    for (int side = 0; side < 2; side++) {
        rms_difference *d = &output->from_reference[side];
        const expectation *e = &expected[side];
        closeness *near = &c->closeness[r][side];
        bool holds_worst = false;
        for (int64_t i = 0, row_end = s->width; i < count; i++) {
            const double actual = rms_load(sides[side].of[r], dtype, i);
            holds_worst |= add_to_difference(d, actual, e->exact[r][i], dtype, first + i);
            output->out_of_bounds[side] += !within_bounds(e, r, dtype, i, actual);
            add_to_closeness(near, actual, e->exact[r][i]);
            if (i + 1 < row_end) continue;
            finish_row(near);
            row_end += s->width;
        }
        if (holds_worst) locate_worst(d, s);
    }
    rms_difference *d = &output->between;
    const int64_t unequal_before = d->unequal;
    bool holds_worst = false;
    if (c->maps && first == 0 && count > 0)
        start_map(&c->maps[r], is_one_row(r) ? 1 : all_rows(s), s->width);
    for (int64_t i = 0; i < count; i++) {
        const double a = rms_load(sides[0].of[r], dtype, i), b = rms_load(sides[1].of[r], dtype, i);
        holds_worst |= add_to_difference(d, a, b, dtype, first + i);
        if (c->maps) add_to_map(&c->maps[r], first + i, fabs(ulp_distance(a, b, dtype)));
    }
    if (holds_worst) locate_worst(d, s);
    c->broke_promise |= d->unequal > unequal_before && !has_f64(s);
}

rms_status blame(const rms_device *device, const spec *s, rms_status status, const fault *f) {
    if (!status && f->kind) status = rms_set_error(RMS_ERROR_DEVICE, "%s", f->detail);
    if (!status) return RMS_OK;
    char text[RMS_CASE_TEXT];
    describe(s, text);
    return rms_set_error(status, "%s, in %s: %s", rms_device_name(device), text, rms_last_error());
}

rms_status run_side(rms_device *device, const spec *s, const arrays *inputs, arrays *outputs) {
    fault f = {0};
    const rms_status status = run_trial(device, s, inputs, outputs, &f);
    return blame(device, s, status, &f);
}

void take_sum(arrays *inputs, arrays *outputs) {
    if (!outputs->of[RMS_SUM]) return;
    rms_free(inputs->of[RMS_X]);
    inputs->of[RMS_X] = outputs->of[RMS_SUM];
    outputs->of[RMS_SUM] = NULL;
}

rms_status compare_call(cross_check *c, const spec *s, arrays *inputs, expectation expected[2]) {
    arrays sides[2] = {0};
    rms_status status = draw_inputs(s, inputs);
    for (int side = 0; side < 2 && !status; side++)
        status = run_side(c->devices[side], s, inputs, &sides[side]);
    for (int side = 0; side < 2 && !status; side++) {
        const uint32_t promises = rms_device_get_info(c->devices[side])->promises;
        status = expect(c->reference, s, inputs, &sides[side], promises, &expected[side]);
    }
    EACH_OUTPUT (r) {
        if (!status && !(s->all_rows && is_one_row(r))) compare_output(c, s, r, sides, expected);
    }
    take_sum(inputs, &sides[0]);
    free_arrays(&sides[0]);
    free_arrays(&sides[1]);
    return status;
}
