#include "check/cross_check/tally.h"

#include <math.h>
#include <rmsnorm/scalar.h>
#include <stdio.h>

#include "check/cases/describe.h"
#include "check/cases/inputs.h"
#include "check/compare/distance.h"
#include "check/compare/error_map.h"
#include "check/compare/precision.h"
#include "check/compare/running_difference.h"
#include "check/oracle/oracle.h"
#include "common/status.h"

void release_both_results(both_results *results) {
    for (int side = 0; side < SIDES; side++) {
        release_host_arrays(&results->outputs[side]);
        release_expectation(&results->expected[side]);
    }
}

/* The report lists the outputs in the order of their roles. */
static int index_in_report(rms_role output) {
    int index = 0;
    for (rms_role role = next_output(RMS_X); role != output; role = next_output(role)) index++;
    return index;
}

static rms_check_output *report_of(check_tally *tally, rms_role output) {
    return &tally->report.outputs[index_in_report(output)];
}

uint64_t shared_features(const check_tally *tally) {
    return rms_device_get_info(tally->devices[0])->features &
           rms_device_get_info(tally->devices[1])->features;
}

static uint32_t promises_of(const check_tally *tally, int side) {
    return rms_device_get_info(tally->devices[side])->promises;
}

/* --- Measuring --- */

static void set_worst_case(rms_difference *difference, const case_spec *spec) {
    describe_case(spec, difference->worst_case);
    difference->worst_width = spec->width;
}

/* `row` counts from the start of the piece. */
static row_place place_in_report(const check_tally *tally, const case_spec *spec, rms_role role,
                                 const operand_shape *shape, int64_t row) {
    if (tally->walk) return place_of_row(tally->walk, role, shape->first_row + row);
    return (row_place){.start = row * spec->width, .stride = 1, .number = row};
}

/* The mean of a row's finite magnitudes. */
static double scale_of_row(const double *exact, int64_t width) {
    double mean = 0;
    for (int64_t i = 0; i < width; i++) {
        if (isfinite(exact[i])) mean += fabs(exact[i]) / (double)width;
    }
    return mean;
}

static void measure_against_oracle(check_tally *tally, const case_spec *spec, rms_role role,
                                   const both_results *results, int side) {
    const rms_dtype dtype = dtype_of(spec, role);
    const operand_shape shape = shape_of(spec, role);
    const void *values = results->outputs[side].of[role];
    const expected_output *expected =
        &results->expected[results->shares_expectation ? 0 : side].of[role];
    rms_check_output *output = report_of(tally, role);
    rms_difference *difference = &output->from_reference[side];
    closeness *sums = &tally->closeness[role][side];
    double *scaled_ulp = &tally->report.scaled_ulp[index_in_report(role)][side];
    bool holds_worst = false;
    for (int64_t row = 0, i = 0; row < shape.rows; row++) {
        const row_place place = place_in_report(tally, spec, role, &shape, row);
        const double step = ulp_at(scale_of_row(expected->exact + i, spec->width), dtype);
        for (int64_t column = 0; column < spec->width; column++, i++) {
            const double actual = rms_load(values, dtype, i), exact = expected->exact[i];
            if (add_to_difference(difference, actual, exact, dtype,
                                  place.start + column * place.stride))
                holds_worst = true;
            if (!is_within_bounds(expected, i, dtype, actual)) output->out_of_bounds[side]++;
            add_to_closeness(sums, actual, exact);
            if (!isfinite(actual) && allows_anything(expected, i) &&
                isfinite(rms_round(exact, dtype)))
                tally->lost_output = role;
            /* Few elements pass this test, which is much the quicker one. */
            if (!(fabs(actual - exact) <= *scaled_ulp * step))
                *scaled_ulp = fmax(*scaled_ulp, scaled_distance(actual, exact, step, dtype));
        }
        finish_row(sums);
    }
    if (holds_worst) set_worst_case(difference, spec);
}

static void measure_between_sides(check_tally *tally, const case_spec *spec, rms_role role,
                                  const both_results *results) {
    const rms_dtype dtype = dtype_of(spec, role);
    const operand_shape shape = shape_of(spec, role);
    rms_error_map *map = tally->maps ? &tally->maps[role] : NULL;
    if (map && shape.first_row == 0) start_map(map, shape.rows_of_whole, spec->width);

    rms_difference *difference = &report_of(tally, role)->between;
    const int64_t unequal_before = difference->unequal;
    bool holds_worst = false;
    for (int64_t row = 0, i = 0; row < shape.rows; row++) {
        const row_place place = place_in_report(tally, spec, role, &shape, row);
        const double *exact = results->expected[0].of[role].exact + i;
        const double step = map ? ulp_at(scale_of_row(exact, spec->width), dtype) : 0;
        for (int64_t column = 0; column < spec->width; column++, i++) {
            const double first = rms_load(results->outputs[0].of[role], dtype, i);
            const double second = rms_load(results->outputs[1].of[role], dtype, i);
            if (add_to_difference(difference, first, second, dtype,
                                  place.start + column * place.stride))
                holds_worst = true;
            if (map)
                add_to_map(map, place.number * spec->width + column,
                           scaled_distance(first, second, step, dtype));
        }
    }
    if (holds_worst) set_worst_case(difference, spec);
    if (difference->unequal > unequal_before && !has_f64(spec)) tally->specified_bits_differ = true;
}

void tally_output(check_tally *tally, const case_spec *spec, rms_role role,
                  const both_results *results) {
    for (int side = 0; side < SIDES; side++)
        measure_against_oracle(tally, spec, role, results, side);
    measure_between_sides(tally, spec, role, results);
}

rms_status tally_case(check_tally *tally, const case_spec *spec, host_arrays *inputs,
                      both_results *results) {
    TRY(draw_inputs(spec, inputs));
    for (int side = 0; side < SIDES; side++) {
        release_host_arrays(&results->outputs[side]);
        TRY(run_side(tally->devices[side], spec, inputs, &results->outputs[side]));
    }
    results->shares_expectation =
        expects_the_same(spec, promises_of(tally, 0), promises_of(tally, 1));
    for (int side = 0; side < (results->shares_expectation ? 1 : SIDES); side++) {
        TRY(expect_results(tally->reference, spec, inputs, &results->outputs[side],
                           promises_of(tally, side), &results->expected[side]));
    }
    EACH_CASE_OUTPUT (role, spec) {
        if (!is_reduced(role) || (ends_sums(spec, role) && !continues_sums(spec, role)))
            tally_output(tally, spec, role, results);
    }
    return RMS_OK;
}

/* --- The verdict --- */

/* Fills in the report's doubt if a wrong result could have passed too. */
static void look_for_doubt(check_tally *tally) {
    rms_check_report *report = &tally->report;
    if (tally->lost_output) {
        (void)snprintf(report->doubt, sizeof report->doubt,
                       "%s is not finite, but on these inputs a value on the way to it may "
                       "overflow or underflow; try inputs that all hold random values near 1",
                       role_name(tally->lost_output));
        return;
    }
    EACH_OUTPUT (role) {
        if (report_of(tally, role)->between.count == 0) continue;
        for (int side = 0; side < SIDES; side++) {
            if (!is_inconclusive(&tally->closeness[role][side])) continue;
            const doubt found = doubt_about(&tally->closeness[role][side], role);
            (void)snprintf(report->doubt, sizeof report->doubt, "for %s, %s; %s",
                           rms_device_name(tally->devices[side]), found.reason, found.advice);
            return;
        }
    }
}

void conclude_tally(check_tally *tally) {
    rms_check_report *report = &tally->report;
    bool is_within_all_bounds = true;
    EACH_OUTPUT (role) {
        rms_check_output *output = report_of(tally, role);
        output->name = role_name(role);
        finish_difference(&output->between);
        for (int side = 0; side < SIDES; side++) {
            finish_difference(&output->from_reference[side]);
            if (output->out_of_bounds[side] > 0) is_within_all_bounds = false;
        }
    }
    report->same_bits_promised =
        promises_of(tally, 0) & promises_of(tally, 1) & RMS_PROMISE_SAME_BITS;
    const bool broke_promise = report->same_bits_promised && tally->specified_bits_differ;
    report->passed = is_within_all_bounds && !broke_promise && !tally->refused_a_feature;
    if (report->passed) look_for_doubt(tally);
    report->inconclusive = *report->doubt != '\0';
    if (report->inconclusive) report->passed = false;
}
