#include "cli/report/check_report.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/report/difference.h"
#include "cli/report/json.h"
#include "cli/report/text.h"
#include "common/call.h"
#include "common/shapes.h"

/* --- The verdict --- */

bool check_passed(const check_results *results) {
    for (int i = 0; i < results->section_count; i++) {
        if (!results->sections[i].report.passed) return false;
    }
    return true;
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

static bool is_out_of_bounds(const check_results *results, int side) {
    for (int i = 0; i < results->section_count; i++) {
        for (int k = 0; k < RMS_CHECK_OUTPUTS; k++) {
            if (results->sections[i].report.outputs[k].out_of_bounds[side] > 0) return true;
        }
    }
    return false;
}

static bool bits_are_equal(const check_results *results) {
    for (int i = 0; i < results->section_count; i++) {
        for (int k = 0; k < RMS_CHECK_OUTPUTS; k++) {
            if (results->sections[i].report.outputs[k].between.unequal > 0) return false;
        }
    }
    return true;
}

/* Promises belong to the devices, so every section says the same. */
static bool same_bits_promised(const check_results *results) {
    return results->sections[0].report.same_bits_promised;
}

/* --- One output of one section --- */

typedef struct compared_output {
    const check_results *results;
    const rms_check_output *figures;
    rms_role role;
} compared_output;

/* Lists the outputs that some case of the section had, and returns their number. */
static int list_outputs(const check_results *results, const check_section *section,
                        compared_output outputs[RMS_ROLES]) {
    int count = 0;
    rms_role role = RMS_X;
    for (int k = 0; k < RMS_CHECK_OUTPUTS; k++) {
        role = next_output(role); /* The report has them in the order of their roles. */
        const rms_check_output *figures = &section->report.outputs[k];
        if (figures->between.count > 0)
            outputs[count++] =
                (compared_output){.results = results, .figures = figures, .role = role};
    }
    return count;
}

/* The shape in which to locate the worst element of one of the output's differences. Built-in cases
 * have many shapes, so there it is one with the width of the case that holds that element. */
static rms_shape shape_for(const compared_output *output, const rms_difference *difference) {
    const rms_args *call = output->results->call;
    if (call) return rms_tensor_shape(call->tensors[rms_roles[output->role].like]);
    const int64_t width = difference->worst_width;
    return is_reduced(output->role) ? RMS_SHAPE(width)
                                    : RMS_SHAPE(difference->count / width, width);
}

/* --- As text --- */

static void print_side(const compared_output *output, int side) {
    const rms_difference *error = &output->figures->from_reference[side];
    const int64_t out_of_bounds = output->figures->out_of_bounds[side];
    printf("  %-10s %.3g ulp from the reference at %s, bias %+.3f: ",
           escaped(output->results->device_names[side]).text, error->max_ulp,
           SHAPE_TEXT(worst_coordinates(error, shape_for(output, error))), error->bias_ulp);
    if (out_of_bounds == 0) {
        puts("within bounds");
    } else {
        printf("%" PRId64 " OUT OF BOUNDS\n", out_of_bounds);
    }
}

static void print_section(const check_results *results, const check_section *section) {
    const rms_check_report *report = &section->report;
    printf("== %s: %" PRId32 " cases", section->title, report->cases);
    if (report->unsupported) printf(", and %" PRId32 " unsupported", report->unsupported);
    if (report->refused) printf(" (%" PRId32 " declared, but refused)", report->refused);
    putchar('\n');

    compared_output outputs[RMS_ROLES];
    const int count = list_outputs(results, section, outputs);
    for (int i = 0; i < count; i++) {
        const rms_difference *between = &outputs[i].figures->between;
        print_difference(role_name(outputs[i].role), between, shape_for(&outputs[i], between));
        for (int side = 0; side < 2; side++) print_side(&outputs[i], side);
    }
    putchar('\n');
}

static void print_verdict(const check_results *results) {
    bool blamed_a_side = false;
    for (int side = 0; side < 2; side++) {
        if (!is_out_of_bounds(results, side)) continue;
        printf("FAILED: %s is wrong\n", escaped(results->device_names[side]).text);
        blamed_a_side = true;
    }
    if (blamed_a_side) return;

    if (check_passed(results)) {
        printf("passed: both are within bounds, with %s bits\n",
               bits_are_equal(results) ? "equal" : "different");
    } else if (check_doubt(results)) {
        printf("cannot judge: %s\n", escaped(check_doubt(results)).text);
    } else if (same_bits_promised(results) && !bits_are_equal(results)) {
        puts("FAILED: both promise the same bits, but their bits differ");
    } else {
        puts("FAILED: one refuses every case of a feature that it declares: run `conform`");
    }
}

void print_check_report(const check_results *results) {
    for (int i = 0; i < results->section_count; i++) print_section(results, &results->sections[i]);
    print_verdict(results);
}

/* --- As JSON --- */

static json_t *side_json(const compared_output *output, int side) {
    const rms_difference *error = &output->figures->from_reference[side];
    json_t *json = json_object();
    add_to_object(&json, "out_of_bounds", json_integer(output->figures->out_of_bounds[side]));
    add_to_object(&json, "from_reference", difference_json(error, shape_for(output, error)));
    return json;
}

static json_t *output_json(const compared_output *output) {
    const rms_difference *between = &output->figures->between;
    json_t *json = json_object();
    add_to_object(&json, "between", difference_json(between, shape_for(output, between)));
    add_to_object(&json, "sides", json_pack("[oo]", side_json(output, 0), side_json(output, 1)));
    return json;
}

static json_t *section_json(const check_results *results, const check_section *section) {
    compared_output outputs[RMS_ROLES];
    const int count = list_outputs(results, section, outputs);
    json_t *by_name = json_object();
    for (int i = 0; i < count; i++)
        add_to_object(&by_name, role_name(outputs[i].role), output_json(&outputs[i]));

    json_t *json = json_object();
    add_to_object(&json, "inputs", text_json(section->title));
    add_to_object(&json, "passed", json_boolean(section->report.passed));
    add_to_object(&json, "cases", json_integer(section->report.cases));
    add_to_object(&json, "unsupported", json_integer(section->report.unsupported));
    add_to_object(&json, "refused", json_integer(section->report.refused));
    add_to_object(&json, "outputs", by_name);
    return json;
}

json_t *check_report_json(const check_results *results) {
    json_t *devices = json_array(), *wrong = json_array(), *sections = json_array();
    for (int side = 0; side < 2; side++) {
        add_to_array(&devices, text_json(results->device_names[side]));
        add_to_array(&wrong, json_boolean(is_out_of_bounds(results, side)));
    }
    for (int i = 0; i < results->section_count; i++)
        add_to_array(&sections, section_json(results, &results->sections[i]));

    const char *doubt = check_doubt(results);
    json_t *json = json_object();
    add_to_object(&json, "devices", devices);
    add_to_object(&json, "passed", json_boolean(check_passed(results)));
    add_to_object(&json, "inconclusive", json_boolean(doubt != NULL));
    add_to_object(&json, "doubt", text_json(doubt ? doubt : ""));
    add_to_object(&json, "same_bits_promised", json_boolean(same_bits_promised(results)));
    add_to_object(&json, "wrong", wrong);
    add_to_object(&json, "sections", sections);
    return json;
}
