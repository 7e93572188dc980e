#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "cli/cli.h"

enum { KEY_CASE = 0x100, KEY_TIMEOUT, KEY_QUICK };

static error_t parse(int key, char *text, struct argp_state *state) {
    conform_request *asked = state->input;
    switch (key) {
    case KEY_CASE:
        asked->case_number = (int32_t)cli_parse_integer(state, "--case", text, 1, INT32_MAX);
        return 0;
    case KEY_TIMEOUT:
        asked->timeout = cli_parse_integer(state, "--timeout", text, 1, INT32_MAX);
        return 0;
    case KEY_QUICK: asked->quick = true; return 0;
    case ARGP_KEY_ARG:
        if (asked->backend) cli_usage_error(state, "one backend at a time, not also '%s'", text);
        asked->backend = text;
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

/* One word for a shell. Bytes that a terminal should not get go into $'...', as octal. */
static void write_word(FILE *stream, const char *word) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+,.:/@";
    if (*word && !word[strspn(word, plain)]) {
        (void)fputs(word, stream);
        return;
    }
    const bool printable = strcmp(cli_safe(word).text, word) == 0;
    (void)fputs(printable ? "'" : "$'", stream);
    for (const char *at = word; *at; at++) {
        if (!printable && !strchr(plain, *at)) {
            (void)fprintf(stream, "\\%03o", (unsigned char)*at);
        } else if (*at == '\'') {
            (void)fputs("'\\''", stream);
        } else {
            (void)fputc(*at, stream);
        }
    }
    (void)fputc('\'', stream);
}

/* The command that runs one case again, with the variables that shaped this run. */
static json_t *replay_command(const conform_request *asked, int32_t case_number) {
    static const char *const variables[] = {"RMSNORM_BACKEND", "RMSNORM_PLUGIN_PATH",
                                            "RMSNORM_CPU_ISA", "OMP_NUM_THREADS"};
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream) return NULL;
    for (size_t i = asked->backend ? 1 : 0; i < sizeof variables / sizeof variables[0]; i++) {
        const char *value = getenv(variables[i]);
        if (!value) continue;
        (void)fprintf(stream, "%s=", variables[i]);
        write_word(stream, value);
        (void)fputc(' ', stream);
    }
    write_word(stream, program_invocation_name);
    (void)fprintf(stream, " conform --case %" PRId32, case_number);
    if (asked->backend) {
        (void)fputs(*asked->backend == '-' ? " -- " : " ", stream);
        write_word(stream, asked->backend);
    }
    json_t *command = fclose(stream) == 0 ? json_string(text) : NULL;
    free(text);
    return command;
}

static bool conforms(const conform_run *run) { return !*run->crash && run->report.conforms; }

/* Where the crash or hang was, if not inside a case. */
static const char *crash_stage(const conform_run *run) {
    if (run->finished) return "while closing the device";
    return run->report.case_number ? NULL : "while opening the device";
}

static int32_t replayed_case(const conform_run *run) {
    return run->report.case_number ? run->report.case_number : 1;
}

static json_t *crash_json(const conform_request *asked, const conform_run *run) {
    if (!*run->crash) return json_null();
    const char *stage = crash_stage(run);
    return json_pack("{s:s, s:o, s:s, s:o}", "what", run->crash, "case_number",
                     stage ? json_null() : json_integer(run->report.case_number), "case",
                     stage ? stage : run->report.case_text, "replay",
                     replay_command(asked, replayed_case(run)));
}

static json_t *feature_fingerprints(const rms_conform_report *report) {
    json_t *hashes = json_object();
    for (int bit = 0; bit < 64; bit++) {
        if (report->feature_fingerprints[bit])
            json_object_set_new(hashes, rms_feature_name(UINT64_C(1) << bit),
                                json_sprintf("%016" PRIx64, report->feature_fingerprints[bit]));
    }
    return hashes;
}

static json_t *report_json(const conform_request *asked, const conform_run *run) {
    const rms_conform_report *report = &run->report;
    json_t *findings = json_array(), *examples = json_array();
    for (int32_t i = 0; i < report->finding_count; i++) {
        const rms_finding *finding = &report->findings[i];
        cli_json_append(&findings,
                        json_pack("{s:s, s:i, s:i, s:s, s:s, s:o, s:s, s:o}", "fault",
                                  finding->fault, "cases", finding->cases, "case_number",
                                  finding->case_number, "case", finding->case_text, "inputs",
                                  finding->inputs, "detail", cli_json_text(finding->detail),
                                  "shared", finding->shared, "replay",
                                  replay_command(asked, finding->case_number)));
    }
    for (int32_t i = 0; i < report->failed_example_count; i++)
        cli_json_append(&examples, json_string(report->failed_examples[i]));
    return json_pack(
        "{s:o, s:o, s:b, s:i, s:i, s:i, s:i, s:i, s:i, s:b, s:o, s:o, s:o, s:o, s:o}", "device",
        cli_json_text(run->device), "description", cli_json_text(run->info.description), "conforms",
        conforms(run), "total", report->total, "passed", report->passed, "failed", report->failed,
        "unsupported", report->unsupported, "refused", report->refused, "devices", report->devices,
        "streams_untested", report->streams_untested, "findings", findings, "failed_examples",
        examples, "accident", crash_json(asked, run), "fingerprints", feature_fingerprints(report),
        "fingerprint",
        run->finished && !asked->quick ? json_sprintf("%016" PRIx64, report->fingerprint)
                                       : json_null());
}

static void print_replay(const conform_request *asked, int32_t case_number) {
    json_auto_t *command = replay_command(asked, case_number);
    if (command) printf("  replay    %s\n", json_string_value(command));
    putchar('\n');
}

static void print_findings(const conform_request *asked, const rms_conform_report *report) {
    for (int32_t i = 0; i < report->finding_count; i++) {
        const rms_finding *finding = &report->findings[i];
        printf("FAILED: %s, in %" PRId32 " case%s\n", finding->fault, finding->cases,
               finding->cases == 1 ? "" : "s");
        printf("  smallest  %s\n", finding->case_text);
        if (*finding->inputs) printf("  inputs    %s\n", finding->inputs);
        printf("  result    %s\n", cli_safe(finding->detail).text);
        if (finding->cases > 1 && *finding->shared) printf("  in all    %s\n", finding->shared);
        print_replay(asked, finding->case_number);
    }
    if (report->failed_example_count == 0) return;
    puts("These worked examples fail:");
    for (int32_t i = 0; i < report->failed_example_count; i++)
        printf("  %s\n", report->failed_examples[i]);
    putchar('\n');
}

static void print_report(const conform_request *asked, const conform_run *run) {
    const rms_conform_report *report = &run->report;
    const uint32_t promises = run->info.promises;
    if (*run->device) {
        printf("%s%s%s\n", cli_safe(run->device).text, *run->info.description ? ": " : "",
               cli_safe(run->info.description).text);
        printf("held to the %s bounds%s%s%s\n", promises & RMS_PROMISE_ACCURATE ? "tight" : "loose",
               promises & RMS_PROMISE_FULL_RANGE ? ", over the full range" : "",
               promises & RMS_PROMISE_SAME_BITS ? ", with cpu's bits" : "",
               promises & RMS_FLUSHES_SUBNORMALS ? ", with subnormals flushed" : "");
        if (report->devices > 1)
            printf("its other devices, %" PRId32 " of them, got the quick cases\n",
                   report->devices - 1);
        if (report->streams_untested)
            puts("streams were not tested: it cannot create and hold one");
        putchar('\n');
    }
    print_findings(asked, report);
    if (*run->crash) {
        const char *stage = crash_stage(run);
        printf("FAILED: %s\n  where     %s\n", run->crash, stage ? stage : report->case_text);
        print_replay(asked, replayed_case(run));
    } else if (!report->conforms && report->finding_count == 0) {
        puts(asked->case_number ? "FAILED: nothing ran, since this case is unsupported\n"
                                : "FAILED: no case ran in forward, or none in backward\n");
    }
    const int32_t not_run = report->total - report->passed - report->failed - report->unsupported;
    printf("%s: %" PRId32 " passed, %" PRId32 " failed, %" PRId32 " unsupported",
           conforms(run) ? "conforms" : "does not conform", report->passed, report->failed,
           report->unsupported);
    if (report->refused) printf(" (%" PRId32 " declared, but refused)", report->refused);
    if (not_run > 0) printf(", %" PRId32 " not finished", not_run);
    putchar('\n');
    for (int bit = 0; bit < 64; bit++) {
        if (report->feature_fingerprints[bit])
            printf("  %-15s %016" PRIx64 "\n", rms_feature_name(UINT64_C(1) << bit),
                   report->feature_fingerprints[bit]);
    }
    if (run->finished && !asked->quick) printf("fingerprint %016" PRIx64 "\n", report->fingerprint);
}

int cli_conform(int argc, char **argv) {
    static const struct argp_option own_options[] = {
        {"case", KEY_CASE, "N", 0, "Run only this case", 0},
        {"quick", KEY_QUICK, NULL, 0, "Run a sample of the small cases", 0},
        {"timeout", KEY_TIMEOUT, "SECONDS", 0, "A case that takes longer has hung (default 30)", 0},
        {0},
    };
    static const struct argp argp = {
        .options = own_options,
        .parser = parse,
        .args_doc = "[BACKEND]",
        .doc = "Hold a backend, given by name or by path, to all that it declares: every option, "
               "dtype and layout, against the float64 reference, and every slot. Without an index, "
               "its other devices are tested too. The last line is a fingerprint of "
               "the output bits, for comparing backends and machines, and those before it are for "
               "one feature each.\v"
               "Example:\n  rmsnorm conform ./rmsnorm-mine.so",
    };
    conform_request asked = {.timeout = 30};
    const cli_options options = cli_parse(&argp, &asked, CLI_BACKEND | CLI_JSON, argc, argv);
    if (asked.backend && options.backend)
        return cli_status(rms_set_error(RMS_ERROR_ARGUMENT, "give BACKEND or --backend, not both"));
    if (!asked.backend) asked.backend = options.backend;

    conform_run run;
    rms_status status = conform_supervise(&asked, &run);
    if (status == RMS_OK && options.json) status = cli_print_json(report_json(&asked, &run));
    if (status != RMS_OK) return cli_status(status);
    if (!options.json) print_report(&asked, &run);
    return conforms(&run) ? CLI_FINE : CLI_DIFFERENT;
}
