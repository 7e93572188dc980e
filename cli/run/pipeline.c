#include "cli/run/pipeline.h"

#include "cli/options/values.h"
#include "cli/report/exit_status.h"
#include "cli/report/progress.h"
#include "common/call.h"
#include "common/status.h"

typedef struct pipeline_arguments {
    const char *x, *output;
} pipeline_arguments;

static error_t parse_argument(int key, char *text, struct argp_state *state) {
    pipeline_arguments *arguments = state->input;
    switch (key) {
    case 'o': arguments->output = text; return 0;
    case ARGP_KEY_ARG:
        if (arguments->x)
            usage_error(state, "X is '%s', so '%s' is one argument too many", arguments->x, text);
        arguments->x = text;
        return 0;
    case ARGP_KEY_END:
        if (!arguments->x) usage_error(state, "X is missing");
        if (!arguments->output) usage_error(state, "-o OUT is missing");
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

void pipeline_parse(pipeline *job, pipeline_help help, int argc, char **argv) {
    const struct argp_option flags[] = {{"output", 'o', "OUT", .doc = help.output}, {0}};
    const struct argp parser = {
        .options = flags, .parser = parse_argument, .args_doc = help.arguments, .doc = help.about};
    const accepted_flags accepted = {
        .backend = true, .raw = true, .call = true, .backward = job->direction == RMS_BACKWARD};
    pipeline_arguments arguments = {0};
    job->line = parse_command_line(&parser, &arguments, accepted, argc, argv);
    job->line.call.files[RMS_X] = arguments.x;
    job->line.output_path = arguments.output;
}

rms_status pipeline_open(pipeline *job) {
    TRY(rms_device_open(job->line.backend, &job->device));
    TRY(input_call_open(&job->line, job->device, &job->call));
    return result_file_open(job->line.output_path, &job->call, job->direction, &job->results);
}

rms_status pipeline_put(pipeline *job, const call_piece *piece) {
    EACH_OUTPUT (r) {
        if (!takes_role(job->direction, r) || !piece->args.tensors[r]) continue;
        TRY(result_file_put(&job->results, r, input_call_shape_of(&job->call, r),
                            piece_box(piece, r), piece->args.tensors[r]));
    }
    return RMS_OK;
}

int pipeline_finish(pipeline *job, rms_status status) {
    progress_clear();
    const int exit_status = status == RMS_OK ? EXIT_OK : report_last_error();
    result_file_close(&job->results);
    input_call_close(&job->call);
    rms_device_release(job->device);
    return exit_status;
}
