/* The results to judge come from the second argument, Y, and from flags such as --dweight. They are
 * opened as the outputs of the call that the other flags describe. */
#include "cli/commands/explain.h"

#include <inttypes.h>
#include <rmsnorm/explain.h>
#include <stdio.h>
#include <string.h>

#include "cli/input/input_call.h"
#include "cli/input/input_file.h"
#include "cli/options/command_line.h"
#include "cli/options/names.h"
#include "cli/report/exit_status.h"
#include "cli/report/json.h"
#include "cli/report/picture.h"
#include "cli/report/progress.h"
#include "cli/report/reproduction.h"
#include "common/call.h"
#include "common/status.h"

typedef struct explain_job {
    const char *x_argument;
    const char *y_argument;              /* it may be NULL if there are result flags */
    const char *result_flags[RMS_ROLES]; /* the tensors that those name, by output */
    bool has_result_flag;
    command_line line;

    rms_device *reference; /* holds the tensors, since it takes every dtype */
    input_call call;
    input_file y_file;
    rms_explanation explanation;
} explain_job;

/* --- Flags --- */

/* Each output but y has a flag of its own name, whose key is its role. */
static void add_own_flags(flag_list *list) {
    EACH_OUTPUT (r) {
        if (r == RMS_Y) continue;
        add_flag(list, (flag_info){role_name(r), (int)r, VALUE_TENSOR, "TENSOR",
                                   .help = rms_roles[r].about, .section = SECTION_RESULTS});
    }
}

static void record_own_flag(void *input, const flag_info *flag, const char *text) {
    explain_job *job = input;
    job->result_flags[flag->key] = text;
    job->has_result_flag = true;
}

/* --- Opening the results --- */

static bool has_result(const explain_job *job, rms_role output) {
    return job->call.operands[output].outline != NULL;
}

/* Whether Y holds this output, under the name that `forward` or `backward` would save it as. */
static bool y_holds_output(const explain_job *job, rms_role output) {
    const rms_file *file = job->y_file.file;
    if (!rms_file_find(file, saved_name(output))) return false;
    /* The sum is saved as "residual". In a file that holds X too, that may be the input instead. */
    if (output == RMS_SUM && (!job->call.args.dtypes[RMS_SUM] || rms_file_find(file, "x")))
        return false;
    /* FILE:NAME picks one tensor. A whole file gives those results that no flag gives. */
    const char *picked = job->y_file.tensor_name;
    return picked ? strcmp(picked, saved_name(output)) == 0 : !job->result_flags[output];
}

static rms_status open_result_in_y(explain_job *job, const char *name, rms_role output) {
    return input_tensor_find(&job->y_file, name, job->reference, RMS_DTYPE_NONE,
                             &job->call.operands[output]);
}

static rms_status open_y_argument(explain_job *job) {
    TRY(input_file_open(job->y_argument, &job->line, SHAPE_UNKNOWN, &job->y_file));
    bool found_by_name = false;
    EACH_OUTPUT (r) {
        if (!y_holds_output(job, r)) continue;
        TRY(open_result_in_y(job, saved_name(r), r));
        found_by_name = true;
    }
    if (found_by_name) return RMS_OK;

    /* Y is one tensor whose name tells us nothing, so it is the main output of its direction. */
    const bool is_dx = job->line.call.files[RMS_DY] && !job->result_flags[RMS_DX];
    return open_result_in_y(job, job->y_file.tensor_name, is_dx ? RMS_DX : RMS_Y);
}

static rms_status require_input(const explain_job *job, rms_role output, rms_role input) {
    if (job->call.args.tensors[input]) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT, "judging %s needs --%s", role_name(output),
                role_flag(input).name);
}

static rms_status open_result_flag(explain_job *job, rms_role output) {
    const command_line line = with_raw_shape(&job->line, input_call_shape_of(&job->call, output));
    return input_tensor_open(job->result_flags[output], &line, SHAPE_CHECKED_LATER, job->reference,
                             RMS_DTYPE_NONE, &job->call.operands[output]);
}

/* rms_explain reads all operands in parts, but for those of one row that all of X's rows share. */
static rms_status give_operands_to_call(input_call *call) {
    EACH_ROLE (r) {
        input_tensor *operand = &call->operands[r];
        call->args.tensors[r] = operand->outline;
        if (!operand->outline || !is_broadcast(r)) continue;
        if (rms_tensor_count(operand->outline) != call->shape.width) continue;
        TRY(input_tensor_hold(operand));
        call->args.tensors[r] = operand->whole;
    }
    return RMS_OK;
}

static rms_status open_results(explain_job *job) {
    if (job->y_argument) TRY(open_y_argument(job));
    EACH_OUTPUT (r) {
        if (!job->result_flags[r] && !has_result(job, r)) continue;
        TRY(require_input(job, r, rms_roles[r].like));
        if (takes_role(RMS_BACKWARD, r)) TRY(require_input(job, r, RMS_DY));
        if (!has_result(job, r)) TRY(open_result_flag(job, r));
    }
    return give_operands_to_call(&job->call);
}

/* --- Reports --- */

static reproduction reproduction_of(const explain_job *job) {
    return (reproduction){
        .line = &job->line, .stated = &job->call.args, .explanation = &job->explanation};
}

static json_t *report_json(const explain_job *job) {
    const rms_explanation *explanation = &job->explanation;
    json_t *wrong_counts = json_object();
    EACH_OUTPUT (r) {
        if (has_result(job, r))
            add_to_object(&wrong_counts, role_name(r), json_integer(explanation->wrong[r]));
    }
    const reproduction source = reproduction_of(job);

    json_t *json = json_object();
    add_to_object(&json, "passed", json_boolean(explanation->passed));
    add_to_object(&json, "inconclusive", json_boolean(explanation->inconclusive));
    add_to_object(&json, "cause", text_json(explanation->cause));
    add_to_object(&json, "codes", texts_json(explanation->codes, explanation->code_count));
    add_to_object(&json, "options",
                  explanation->reproduced ? reproduction_json(&source) : json_null());
    add_to_object(&json, "evidence", text_json(explanation->evidence));
    add_to_object(&json, "advice", text_json(explanation->advice));
    add_to_object(&json, "wrong", wrong_counts);
    return json;
}

typedef struct verdict_line {
    char text[sizeof "FAILED: " + sizeof((rms_explanation *)NULL)->cause];
} verdict_line;

static verdict_line verdict_of(const rms_explanation *explanation) {
    verdict_line line = {"passed: a right result for these options"};
    /* The cause of an inconclusive result starts with "cannot judge". */
    if (!explanation->passed)
        (void)snprintf(line.text, sizeof line.text, "%s%s",
                       explanation->inconclusive ? "" : "FAILED: ", explanation->cause);
    return line;
}

static void print_report(const explain_job *job) {
    const rms_explanation *explanation = &job->explanation;
    puts(explanation->evidence);
    puts(verdict_of(explanation).text);
    if (*explanation->advice) printf("  to know more: %s\n", explanation->advice);
    if (strstr(explanation->advice, "try ")) puts("  `rmsnorm inputs` writes such inputs");
    if (explanation->reproduced) {
        const reproduction source = reproduction_of(job);
        printf("  to reproduce: ");
        print_reproduction(&source);
    }
}

static rms_status draw_results(const explain_job *job, const rms_error_map *maps) {
    const rms_explanation *explanation = &job->explanation;
    picture_panel panels[RMS_ROLES];
    int count = 0;
    EACH_OUTPUT (r) {
        if (maps[r].rows == 0) continue;
        /* A small fault may show only in all rows together, so the note speaks of elements. */
        picture_panel *panel = &panels[count++];
        *panel = (picture_panel){role_name(r), &maps[r], explanation->wrong[r] > 0,
                                 "each element is within bounds"};
        if (panel->failed)
            (void)snprintf(panel->note, sizeof panel->note,
                           "wrong in %" PRId64 " of %" PRId64 " elements", explanation->wrong[r],
                           maps[r].rows * maps[r].columns);
    }
    const verdict_line verdict = verdict_of(explanation);
    const picture_heading heading = {
        .command = "explain",
        .input = job->x_argument,
        .sides = {job->y_argument ? job->y_argument : "the given results", "the exact result"},
        .verdict = verdict.text,
        .exit_status = exit_status_of_verdict(explanation->passed, explanation->inconclusive),
        .unit = "ulp"};
    return write_picture(job->line.picture, &heading, panels, count);
}

/* --- The command --- */

static rms_status judge_results(explain_job *job) {
    static rms_error_map maps[RMS_MAX_ROLES]; /* too large for the stack */
    const char *picture = job->line.picture;
    const rms_explain_args args = {.size = sizeof args,
                                   .call = &job->call.args,
                                   .reader = input_call_read,
                                   .user = &job->call,
                                   .maps = picture ? maps : NULL};
    progress_stage("judging");
    const rms_status status = rms_explain(&args, &job->explanation);
    progress_clear();
    TRY(status);
    return picture ? draw_results(job, maps) : RMS_OK;
}

static rms_status run_explain(explain_job *job) {
    TRY(rms_device_open("reference", &job->reference));
    TRY(input_call_open(&job->line, job->reference, &job->call));
    TRY(open_results(job));
    TRY(judge_results(job));
    if (job->line.json) return print_json(report_json(job));
    print_report(job);
    return RMS_OK;
}

static int run(const invocation *call) {
    explain_job job = {0};
    job.line = parse_command_line(call, &job);
    job.x_argument = job.line.arguments[0];
    job.y_argument = job.line.arguments[1];
    if (!job.y_argument && !job.has_result_flag) refuse_missing(call->command, "Y");
    job.line.call.files[RMS_X] = job.x_argument;
    apply_output_dtype_to_dx(&job.line.call);

    const rms_explanation *verdict = &job.explanation;
    const int exit_status = run_explain(&job) == RMS_OK
                                ? exit_status_of_verdict(verdict->passed, verdict->inconclusive)
                                : report_last_error();
    input_call_close(&job.call);
    rms_file_release(job.y_file.file);
    rms_device_release(job.reference);
    return exit_status;
}

const command_info explain_command = {
    .name = "explain",
    .summary = "Judge another engine's result, and say why it differs",
    .usage = "X Y [OPTION...]\nX DX --grad DY [OPTION...]",
    .description = "Say whether Y, which another engine computed from X, is a right result for "
                   "these options. If it is not, say why: name the options that would reproduce "
                   "it, or the engine's fault. `rmsnorm inputs` writes the inputs that reveal "
                   "the most.",
    .examples = "rmsnorm explain x.npy theirs.npy --weight w.npy\n"
                "rmsnorm explain x.npy dx.npy --weight w.npy --grad dy.npy --dweight dw.npy",
    .arguments =
        {{"X", VALUE_TENSOR, .help = "The tensor that the engine was given"},
         {"Y", VALUE_TENSOR,
          .help = "The engine's y, or its dx if there is a --grad. It may also be a file of "
                  "several results, named as `forward` and `backward` name them. Leave it out to "
                  "judge only what options such as --dweight give",
          .is_optional = true}},
    .accepted = {.json = true, .picture = true, .raw = true, .call = true, .backward = true},
    .add_own_flags = add_own_flags,
    .record_own_flag = record_own_flag,
    .run = run,
};
