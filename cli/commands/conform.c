#include "cli/commands/conform.h"

#include "cli/options/command_line.h"
#include "cli/options/groups.h"
#include "cli/options/values.h"
#include "cli/report/conform_report.h"
#include "cli/report/exit_status.h"
#include "cli/report/json.h"
#include "cli/run/supervisor.h"
#include "common/status.h"

enum { KEY_CASE = FIRST_LONG_KEY, KEY_TIMEOUT, KEY_QUICK };
enum { DEFAULT_TIMEOUT_SECONDS = 30 };

static const struct argp_option flag_list[] = {
    {"case", KEY_CASE, "N", .doc = "Run only this case"},
    {"quick", KEY_QUICK, .doc = "Run a sample of the small cases"},
    {"timeout", KEY_TIMEOUT, "SECONDS", .doc = "A case that takes longer has hung (default 30)"},
    {0},
};

static error_t parse_flag(int key, char *text, struct argp_state *state) {
    conform_request *request = state->input;
    switch (key) {
    case KEY_CASE:
        request->case_number = (int32_t)parse_integer(state, "case", text, 1, INT32_MAX);
        return 0;
    case KEY_TIMEOUT:
        request->timeout_seconds = parse_integer(state, "timeout", text, 1, INT32_MAX);
        return 0;
    case KEY_QUICK: request->quick = true; return 0;
    case ARGP_KEY_ARG:
        if (request->backend) usage_error(state, "give one backend at a time, not also '%s'", text);
        request->backend = text;
        return 0;
    default: return ARGP_ERR_UNKNOWN;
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

int conform_command(int argc, char **argv) {
    static const struct argp parser = {
        .options = flag_list,
        .parser = parse_flag,
        .args_doc = "[BACKEND]",
        .doc = "Hold a backend, given by name or by path, to all that it declares: every option, "
               "dtype and layout, against the float64 reference, and every slot. Without an index, "
               "its other devices are tested too. The last line is a fingerprint of "
               "the output bits, for comparing backends and machines, and those before it are for "
               "one feature each.\v"
               "Example:\n  rmsnorm conform ./rmsnorm-mine.so",
    };
    conform_request request = {.timeout_seconds = DEFAULT_TIMEOUT_SECONDS};
    const accepted_flags accepted = {.backend = true, .json = true};
    const command_line line = parse_command_line(&parser, &request, accepted, argc, argv);

    conform_outcome outcome;
    if (run_and_report(request, &line, &outcome) != RMS_OK) return report_last_error();
    return outcome_conforms(&outcome) ? EXIT_OK : EXIT_COMPARISON_FAILED;
}
