#include "cli/report/check_results.h"

#include <math.h>
#include <stdio.h>

#include "cli/report/exit_status.h"
#include "common/call.h"

/* A report has the outputs in the order of their roles. */
rms_role role_of_output(int index) {
    rms_role role = next_output(RMS_X);
    for (int i = 0; i < index; i++) role = next_output(role);
    return role;
}

output_total total_of_output(const check_results *results, int index) {
    output_total total = {.role = role_of_output(index)};
    for (int i = 0; i < results->section_count; i++) {
        const rms_check_report *report = &results->sections[i].report;
        total.count += report->outputs[index].between.count;
        total.unequal += report->outputs[index].between.unequal;
        for (int side = 0; side < 2; side++) {
            total.out_of_bounds[side] += report->outputs[index].out_of_bounds[side];
            total.scaled_ulp[side] = fmax(total.scaled_ulp[side], report->scaled_ulp[index][side]);
        }
    }
    return total;
}

bool check_passed(const check_results *results) {
    for (int i = 0; i < results->section_count; i++) {
        if (!results->sections[i].report.passed) return false;
    }
    return true;
}

bool is_side_wrong(const check_results *results, int side) {
    for (int k = 0; k < RMS_CHECK_OUTPUTS; k++) {
        if (total_of_output(results, k).out_of_bounds[side] > 0) return true;
    }
    return false;
}

const char *check_doubt(const check_results *results) {
    const char *doubt = NULL;
    for (int i = 0; i < results->section_count; i++) {
        const rms_check_report *report = &results->sections[i].report;
        if (!report->passed && !report->inconclusive) return NULL;
        if (report->inconclusive) doubt = report->doubt;
    }
    return doubt;
}

int check_exit_status(const check_results *results) {
    return exit_status_of_verdict(check_passed(results), check_doubt(results) != NULL);
}

static bool bits_are_equal(const check_results *results) {
    for (int k = 0; k < RMS_CHECK_OUTPUTS; k++) {
        if (total_of_output(results, k).unequal > 0) return false;
    }
    return true;
}

RMS_PRINTF(1) static check_verdict verdict(const char *format, ...) {
    check_verdict result;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

check_verdict verdict_of_check(const check_results *results) {
    const char *const *labels = results->labels;
    /* Promises and directions belong to the devices, so every section says the same of them. */
    const rms_check_report *any = &results->sections[0].report;
    if (is_side_wrong(results, 0) && is_side_wrong(results, 1))
        return verdict("FAILED: %s is wrong, and so is %s", labels[0], labels[1]);
    for (int side = 0; side < 2; side++) {
        if (is_side_wrong(results, side)) return verdict("FAILED: %s is wrong", labels[side]);
    }
    if (check_passed(results))
        return verdict("passed: both are within bounds%s, with %s bits",
                       any->forward_only ? " in forward" : "",
                       bits_are_equal(results) ? "equal" : "different");
    if (check_doubt(results)) return verdict("cannot judge: %s", check_doubt(results));
    if (any->same_bits_promised && !bits_are_equal(results))
        return verdict("FAILED: both promise the same bits, but their bits differ");
    return verdict("FAILED: one refuses every case of a feature that it declares: run `conform`");
}
