#include "cli/commands/conform.h"

#include "cli/options/command_line.h"
#include "cli/options/values.h"
#include "cli/report/conform_report.h"
#include "cli/report/exit_status.h"
#include "cli/report/json.h"
#include "cli/run/supervisor.h"
#include "common/status.h"

enum { KEY_CASE, KEY_TIMEOUT, KEY_QUICK };
enum { DEFAULT_TIMEOUT_SECONDS = 30 };

static void add_own_flags(flag_list *list) {
    static const flag_info table[] = {
        {"case", KEY_CASE, VALUE_NUMBERS, "N",
         .help = "Run only case N. A report gives the number of each case that failed"},
        {"quick", KEY_QUICK, .help = "Run only a sample of the small cases"},
        {"timeout", KEY_TIMEOUT, VALUE_NUMBERS, "SECONDS",
         .help = "Report a case as hung if it takes longer than this (default: 30)"},
        {0},
    };
    add_flags(list, table);
}

static void record_own_flag(void *input, const flag_info *flag, const char *text) {
    conform_request *request = input;
    switch (flag->key) {
    case KEY_CASE:
        request->case_number = (int32_t)parse_integer(flag->name, text, 1, INT32_MAX);
        break;
    case KEY_TIMEOUT:
        request->timeout_seconds = parse_integer(flag->name, text, 1, INT32_MAX);
        break;
    case KEY_QUICK: request->quick = true; break;
    }
}

static rms_status run_and_report(conform_request request, const command_line *line,
                                 conform_outcome *outcome) {
    if (request.backend && line->backend)
        return FAIL(RMS_ERROR_ARGUMENT, "give BACKEND or --backend, not both");
    if (!request.backend) request.backend = line->backend;
    TRY(supervise_conformance(&request, outcome));
    if (line->json) return print_json(conform_report_json(&request, outcome));
    print_conform_report(&request, outcome);
    return RMS_OK;
}

static int run(const invocation *call) {
    conform_request request = {.timeout_seconds = DEFAULT_TIMEOUT_SECONDS};
    const command_line line = parse_command_line(call, &request);
    request.backend = line.arguments[0];

    conform_outcome outcome;
    if (run_and_report(request, &line, &outcome) != RMS_OK) return report_last_error();
    return outcome_conforms(&outcome) ? EXIT_OK : EXIT_COMPARISON_FAILED;
}

const command_info conform_command = {
    .name = "conform",
    .summary = "Run the conformance suite on a backend",
    .usage = "[BACKEND] [OPTION...]",
    .description =
        "Test everything that a backend declares: each option, dtype and layout against a float64 "
        "reference, and each function that it provides. A crash or a hang is reported too.\n"
        "The report ends with fingerprints of the output bits: one for each feature, and then one "
        "for the whole suite. Use them to compare backends and machines.",
    .examples = "rmsnorm conform cpu --quick\nrmsnorm conform ./rmsnorm-mine.so",
    .arguments =
        {{"BACKEND", VALUE_BACKEND,
          .help = "A backend's name or a plugin's path (default: as for --backend). Without an "
                  "index, as in cuda:1, the backend's other devices are tested too",
          .is_optional = true}},
    .accepted = {.backend = true, .json = true},
    .add_own_flags = add_own_flags,
    .record_own_flag = record_own_flag,
    .run = run,
};
