#include "check/conform/findings.h"

#include <rmsnorm/scalar.h>
#include <stdio.h>
#include <string.h>

#include "check/cases/phrases.h"

/* A finding lists the inputs of a case whose x has at most this many elements. */
enum { MOST_LISTED_ELEMENTS = 4 };

static void list_inputs(const case_spec *spec, const host_arrays *inputs,
                        char text[RMS_CASE_TEXT]) {
    const int64_t elements_of_x = shape_of(spec, RMS_X).elements;
    if (elements_of_x == 0 || elements_of_x > MOST_LISTED_ELEMENTS) return;
    EACH_CASE_OPERAND (role, spec) {
        if (!inputs->of[role]) continue;
        char values[RMS_CASE_TEXT] = "";
        for (int64_t i = 0; i < shape_of(spec, role).elements; i++) {
            add_phrase(values, sizeof values, "%.7g",
                       rms_load(inputs->of[role], dtype_of(spec, role), i));
        }
        add_phrase(text, RMS_CASE_TEXT, "%s [%s]", role_name(role), values);
    }
}

/* A trait is a phrase that is true of a case, and a finding keeps the traits that all its cases
 * have. These are more general than a case's description, so that many cases can share them. */
static void add_general_traits(const case_spec *spec, char *traits, size_t size) {
    if (has_operand(spec, RMS_WEIGHT)) add_phrase(traits, size, "with a weight");
    if (has_operand(spec, RMS_BIAS)) add_phrase(traits, size, "with a bias");
    if (spec->options.factor != 0) add_phrase(traits, size, "with a factor");
    if (has_modulation(spec)) add_phrase(traits, size, "modulated");
    if (spec->width % 8 != 0) add_phrase(traits, size, "width not a multiple of 8");
    if (rms_dtype_size(dtype_of(spec, RMS_X)) == 2) add_phrase(traits, size, "x of 16 bits");
    if (row_count(spec) > 1) add_phrase(traits, size, "several rows");
}

static bool is_about_values(fault_kind kind) {
    return kind == FAULT_WRONG_VALUE || kind == FAULT_NAN_OUTPUT;
}

/* A worked example's title names the mistake in the formula that it catches. So the title is listed
 * only if a value was wrong, and not for a fault such as a stray write. */
static void note_failed_example(rms_conform_report *report, fault_kind kind, const char *title) {
    if (is_about_values(kind) && report->failed_example_count < RMS_MAX_EXAMPLES)
        report->failed_examples[report->failed_example_count++] = title;
}

static rms_finding *finding_of_kind(rms_conform_report *report, fault_kind kind) {
    for (int32_t i = 0; i < report->finding_count; i++) {
        if (strcmp(report->findings[i].fault, fault_name(kind)) == 0) return &report->findings[i];
    }
    return NULL;
}

bool needs_cause(rms_conform_report *report, fault_kind kind) {
    const rms_finding *finding = finding_of_kind(report, kind);
    return is_about_values(kind) && (!finding || !*report->causes[finding - report->findings].text);
}

/* Makes the report's current case the one that a finding shows. */
static void show_case(rms_conform_report *report, rms_finding *finding, const backend_fault *fault,
                      const case_spec *spec, const host_arrays *inputs) {
    finding->case_number = report->case_number;
    memcpy(finding->case_text, report->case_text, sizeof finding->case_text);
    *finding->inputs = '\0';
    if (spec) list_inputs(spec, inputs, finding->inputs);

    /* A cause takes the place of the advice, which could only guess. */
    const bool has_cause = *fault->cause.text;
    report->causes[finding - report->findings] = fault->cause;
    (void)snprintf(finding->detail, sizeof finding->detail, "%s%s%s", fault->detail,
                   has_cause ? "" : "; ", has_cause ? "" : fault_advice(fault));
}

void record_fault(rms_conform_report *report, const backend_fault *fault, const case_spec *spec,
                  const host_arrays *inputs) {
    if (spec && spec->title) note_failed_example(report, fault->kind, spec->title);

    char traits[sizeof report->findings->shared] = "";
    add_phrase(traits, sizeof traits, "%s", report->case_text);
    if (spec) add_general_traits(spec, traits, sizeof traits);
    add_phrase(traits, sizeof traits, "%s", fault->traits);

    rms_finding *finding = finding_of_kind(report, fault->kind);
    if (finding) {
        keep_common_phrases(finding->shared, traits);
        finding->cases++;
        if (*fault->cause.text) show_case(report, finding, fault, spec, inputs);
        return;
    }
    /* With no room for another finding, the case still counts as failed. */
    if (report->finding_count == RMS_MAX_FINDINGS) return;
    finding = &report->findings[report->finding_count++];
    *finding = (rms_finding){.fault = fault_name(fault->kind), .cases = 1};
    memcpy(finding->shared, traits, sizeof finding->shared);
    show_case(report, finding, fault, spec, inputs);
}
