#include "cli/run/pipeline.h"

#include <rmsnorm/io.h>

#include "cli/options/names.h"
#include "cli/options/values.h"
#include "cli/report/exit_status.h"
#include "cli/report/progress.h"
#include "common/call.h"
#include "common/scoped.h"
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

static rms_status add_output_outline(pipeline *job, rms_role output) {
    const rms_args *args = &job->call.args;
    const rms_shape shape = rms_tensor_shape(args->tensors[rms_roles[output].like]);
    SCOPED(rms_tensor) *outline = NULL;
    TRY(make_outline(job->device, args->dtypes[output], shape, &outline));
    return rms_dict_add(job->output_outlines, saved_name(output), outline);
}

rms_status pipeline_open(pipeline *job) {
    TRY(rms_device_open(job->line.backend, &job->device));
    TRY(input_call_open(&job->line, job->device, &job->call));
    TRY(rms_dict_new(&job->output_outlines));
    EACH_OUTPUT (r) {
        if (yields_output(&job->call.args, job->direction, r)) TRY(add_output_outline(job, r));
    }
    return rms_file_check_save(job->line.output_path, job->output_outlines);
}

typedef struct running_pipeline {
    pipeline *job;
    pipeline_step step;
    void *step_user;
    call_piece piece;
} running_pipeline;

/* The file library drives the work: it calls this whenever it wants more to write. */
static rms_status compute_next_piece(void *user, const rms_tensor **outputs) {
    running_pipeline *running = user;
    pipeline *job = running->job;
    call_piece *piece = &running->piece;
    TRY(piece_read_next(piece, &job->call));
    TRY(running->step(piece, running->step_user));

    int count = 0;
    EACH_OUTPUT (r) {
        if (yields_output(&job->call.args, job->direction, r))
            outputs[count++] = piece->args.tensors[r];
    }
    if (piece->is_last) progress_stage("writing %s", job->line.output_path);
    return RMS_OK;
}

rms_status pipeline_run(pipeline *job, pipeline_step step, void *user) {
    running_pipeline running = {.job = job, .step = step, .step_user = user};
    const rms_status status = rms_file_save_pieces(job->line.output_path, job->output_outlines,
                                                   compute_next_piece, &running);
    piece_release(&running.piece);
    return status;
}

int pipeline_finish(pipeline *job, rms_status status) {
    progress_clear();
    const int exit_status = status == RMS_OK ? EXIT_OK : report_last_error();
    rms_dict_release(job->output_outlines);
    input_call_close(&job->call);
    rms_device_release(job->device);
    return exit_status;
}
