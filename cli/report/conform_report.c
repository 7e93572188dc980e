#include "cli/report/conform_report.h"

#include <errno.h> /* for program_invocation_name */
#include <inttypes.h>
#include <rmsnorm/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/report/json.h"
#include "cli/report/text.h"

#define FINGERPRINT_FORMAT "%016" PRIx64

/* A report has a fingerprint for each bit of a uint64_t of features. */
enum { FEATURE_BITS = 64 };

static const char *feature_of_bit(int bit) { return rms_feature_name(UINT64_C(1) << bit); }

static bool has_fingerprint(const conform_request *request, const conform_outcome *outcome) {
    return outcome->finished && !request->quick;
}

static bool is_forward_only(const conform_outcome *outcome) {
    return *outcome->device_name && !(outcome->device_info.features & RMS_FEATURE_BACKWARD);
}

/* What the backend was doing when it crashed or hung, or NULL if it was running a case. */
static const char *crash_stage(const conform_outcome *outcome) {
    if (outcome->finished) return "while closing the device";
    return outcome->report.case_number == 0 ? "while opening the device" : NULL;
}

static const char *crash_place(const conform_outcome *outcome) {
    return crash_stage(outcome) ? crash_stage(outcome) : outcome->report.case_text;
}

/* Any case opens the device, so the first one serves for a crash that came before it. */
static int32_t case_to_replay_crash(const conform_outcome *outcome) {
    return outcome->report.case_number == 0 ? 1 : outcome->report.case_number;
}

/* --- The command that runs one case again --- */

static void write_variable_if_set(FILE *stream, const char *name) {
    const char *value = getenv(name);
    if (!value) return;
    (void)fprintf(stream, "%s=", name);
    write_shell_word(stream, value);
    (void)fputc(' ', stream);
}

/* The command starts with the environment variables that affected this run, so that it works in
 * another shell too. */
static void write_replay(FILE *stream, const conform_request *request, int32_t case_number) {
    if (!request->backend) write_variable_if_set(stream, "RMSNORM_BACKEND");
    write_variable_if_set(stream, "RMSNORM_PLUGIN_PATH");
    write_variable_if_set(stream, "RMSNORM_CPU_ISA");
    write_variable_if_set(stream, "OMP_NUM_THREADS");
    /* A shell would read an unquoted program name that contains '=' as one more assignment. */
    if (strchr(program_invocation_name, '=')) {
        write_shell_quoted(stream, program_invocation_name);
    } else {
        write_shell_word(stream, program_invocation_name);
    }
    (void)fprintf(stream, " conform --case %" PRId32, case_number);
    if (!request->backend) return;
    (void)fputs(request->backend[0] == '-' ? " -- " : " ", stream);
    write_shell_word(stream, request->backend);
}

/* --- As text --- */

static void print_replay(const conform_request *request, int32_t case_number) {
    printf("  replay    ");
    write_replay(stdout, request, case_number);
    printf("\n\n");
}

static void print_device(const conform_outcome *outcome) {
    const char *description = outcome->device_info.description;
    printf("%s", escaped(outcome->device_name).text);
    if (*description) printf(": %s", escaped(description).text);

    const uint32_t promises = outcome->device_info.promises;
    printf("\nheld to the %s bounds", promises & RMS_PROMISE_ACCURATE ? "tight" : "loose");
    if (promises & RMS_PROMISE_FULL_RANGE) printf(", over the full range");
    if (promises & RMS_PROMISE_SAME_BITS) printf(", with cpu's bits");
    if (promises & RMS_FLUSHES_SUBNORMALS) printf(", with subnormals flushed");
    putchar('\n');

    const rms_conform_report *report = &outcome->report;
    if (report->devices > 1)
        printf("its other devices, %" PRId32 " of them, got the quick cases\n",
               report->devices - 1);
    if (is_forward_only(outcome)) puts("it is forward-only, and got no backward case");
    if (report->streams_untested) puts("streams were not tested: it cannot create and hold one");
    putchar('\n');
}

static void print_finding(const conform_request *request, const rms_finding *finding,
                          const rms_finding_cause *cause) {
    printf("FAILED: %s, in %" PRId32 " case%s\n", finding->fault, finding->cases,
           finding->cases == 1 ? "" : "s");
    if (*cause->text) printf("  cause     %s\n", cause->text);
    printf("  smallest  %s\n", finding->case_text);
    if (*finding->inputs) printf("  inputs    %s\n", finding->inputs);
    printf("  result    %s\n", escaped(finding->detail).text);
    if (finding->cases > 1 && *finding->shared) printf("  in all    %s\n", finding->shared);
    print_replay(request, finding->case_number);
}

static void print_failures(const conform_request *request, const conform_outcome *outcome) {
    const rms_conform_report *report = &outcome->report;
    bool has_cause = false;
    for (int32_t i = 0; i < report->finding_count; i++) {
        print_finding(request, &report->findings[i], &report->causes[i]);
        if (*report->causes[i].text) has_cause = true;
    }
    /* Their titles only hint at a cause, and one fault fails many that are about others. */
    if (report->failed_example_count > 0 && !has_cause) {
        puts("These worked examples fail:");
        for (int32_t i = 0; i < report->failed_example_count; i++)
            printf("  %s\n", report->failed_examples[i]);
        putchar('\n');
    }
    if (*outcome->crash) {
        printf("FAILED: %s\n  where     %s\n", outcome->crash, crash_place(outcome));
        print_replay(request, case_to_replay_crash(outcome));
    } else if (!report->conforms && report->finding_count == 0) {
        puts(request->case_number ? "FAILED: nothing ran, since this case is unsupported\n"
                                  : "FAILED: no case ran in forward, or none in backward; a "
                                    "forward-only backend leaves its backward slot NULL\n");
    }
}

static void print_verdict(const conform_outcome *outcome) {
    const rms_conform_report *report = &outcome->report;
    printf("%s: %" PRId32 " passed, %" PRId32 " failed, %" PRId32 " unsupported",
           outcome_conforms(outcome) ? "conforms" : "does not conform", report->passed,
           report->failed, report->unsupported);
    if (report->refused) printf(" (%" PRId32 " declared, but refused)", report->refused);
    const int32_t unfinished =
        report->total - report->passed - report->failed - report->unsupported;
    if (unfinished > 0) printf(", %" PRId32 " not finished", unfinished);
    putchar('\n');
}

static void print_fingerprints(const conform_request *request, const conform_outcome *outcome) {
    for (int bit = 0; bit < FEATURE_BITS; bit++) {
        const uint64_t fingerprint = outcome->report.feature_fingerprints[bit];
        if (fingerprint)
            printf("  %-15s " FINGERPRINT_FORMAT "\n", feature_of_bit(bit), fingerprint);
    }
    if (has_fingerprint(request, outcome))
        printf("fingerprint " FINGERPRINT_FORMAT "\n", outcome->report.fingerprint);
}

void print_conform_report(const conform_request *request, const conform_outcome *outcome) {
    if (*outcome->device_name) print_device(outcome);
    print_failures(request, outcome);
    print_verdict(outcome);
    print_fingerprints(request, outcome);
}

/* --- As JSON --- */

static json_t *replay_json(const conform_request *request, int32_t case_number) {
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream) return NULL;
    write_replay(stream, request, case_number);
    json_t *command = fclose(stream) == 0 ? json_string(text) : NULL;
    free(text);
    return command;
}

static json_t *finding_json(const conform_request *request, const rms_finding *finding,
                            const rms_finding_cause *cause) {
    json_t *json = json_object();
    add_to_object(&json, "fault", text_json(finding->fault));
    add_to_object(&json, "cause", text_json(cause->text));
    add_to_object(&json, "codes", texts_json(cause->codes, cause->code_count));
    add_to_object(&json, "cases", json_integer(finding->cases));
    add_to_object(&json, "case_number", json_integer(finding->case_number));
    add_to_object(&json, "case", text_json(finding->case_text));
    add_to_object(&json, "inputs", text_json(finding->inputs));
    add_to_object(&json, "detail", text_json(finding->detail));
    add_to_object(&json, "shared", text_json(finding->shared));
    add_to_object(&json, "replay", replay_json(request, finding->case_number));
    return json;
}

static json_t *crash_json(const conform_request *request, const conform_outcome *outcome) {
    if (!*outcome->crash) return json_null();
    json_t *json = json_object();
    add_to_object(&json, "what", text_json(outcome->crash));
    add_to_object(&json, "case_number",
                  crash_stage(outcome) ? json_null() : json_integer(outcome->report.case_number));
    add_to_object(&json, "case", text_json(crash_place(outcome)));
    add_to_object(&json, "replay", replay_json(request, case_to_replay_crash(outcome)));
    return json;
}

static json_t *fingerprint_json(uint64_t fingerprint) {
    return json_sprintf(FINGERPRINT_FORMAT, fingerprint);
}

static json_t *feature_fingerprints_json(const rms_conform_report *report) {
    json_t *json = json_object();
    for (int bit = 0; bit < FEATURE_BITS; bit++) {
        const uint64_t fingerprint = report->feature_fingerprints[bit];
        if (fingerprint) add_to_object(&json, feature_of_bit(bit), fingerprint_json(fingerprint));
    }
    return json;
}

json_t *conform_report_json(const conform_request *request, const conform_outcome *outcome) {
    const rms_conform_report *report = &outcome->report;
    json_t *findings = json_array();
    for (int32_t i = 0; i < report->finding_count; i++)
        add_to_array(&findings, finding_json(request, &report->findings[i], &report->causes[i]));

    json_t *json = json_object();
    add_to_object(&json, "device", text_json(outcome->device_name));
    add_to_object(&json, "description", text_json(outcome->device_info.description));
    add_to_object(&json, "conforms", json_boolean(outcome_conforms(outcome)));
    add_to_object(&json, "total", json_integer(report->total));
    add_to_object(&json, "passed", json_integer(report->passed));
    add_to_object(&json, "failed", json_integer(report->failed));
    add_to_object(&json, "unsupported", json_integer(report->unsupported));
    add_to_object(&json, "refused", json_integer(report->refused));
    add_to_object(&json, "devices", json_integer(report->devices));
    add_to_object(&json, "forward_only", json_boolean(is_forward_only(outcome)));
    add_to_object(&json, "streams_untested", json_boolean(report->streams_untested));
    add_to_object(&json, "findings", findings);
    add_to_object(&json, "failed_examples",
                  texts_json(report->failed_examples, report->failed_example_count));
    add_to_object(&json, "accident", crash_json(request, outcome));
    add_to_object(&json, "fingerprints", feature_fingerprints_json(report));
    add_to_object(&json, "fingerprint",
                  has_fingerprint(request, outcome) ? fingerprint_json(report->fingerprint)
                                                    : json_null());
    return json;
}
