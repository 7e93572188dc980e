#include "cli/commands/check.h"

#include <rmsnorm/check.h>
#include <rmsnorm/runtime.h>
#include <string.h>

#include "cli/input/input_call.h"
#include "cli/input/raw_file.h"
#include "cli/options/command_line.h"
#include "cli/options/usage_error.h"
#include "cli/report/check_report.h"
#include "cli/report/exit_status.h"
#include "cli/report/json.h"
#include "cli/report/progress.h"
#include "common/status.h"

static const rms_dtype built_in_dtypes[] = {RMS_F32, RMS_BF16, RMS_F16};
enum { BUILT_IN_DTYPE_COUNT = sizeof built_in_dtypes / sizeof *built_in_dtypes };

typedef struct check_job {
    const char *const *backends; /* two of them */
    const char *x;               /* NULL for the built-in cases */
    bool shows_details;
    command_line line;

    rms_device *devices[2];
    rms_device *reference; /* holds the user's tensors, since it takes every dtype */
    input_call call;
    bool has_read_x;
    check_section sections[BUILT_IN_DTYPE_COUNT];
    int section_count;
} check_job;

static rms_error_map maps[RMS_MAX_ROLES]; /* for a picture; too large for the stack */

static void add_own_flags(flag_list *list) {
    add_flag(list, (flag_info){.name = "details",
                               .help = "Also print, for each dtype and output, where and by how "
                                       "much the two backends differ"});
}

static void record_own_flag(void *input, const flag_info *flag, const char *text) {
    (void)flag, (void)text;
    check_job *job = input;
    job->shows_details = true;
}

static rms_status run_section(check_job *job, const rms_check_args *args, const char *title) {
    check_section *section = &job->sections[job->section_count];
    section->title = title;
    progress_stage("checking %s", title);
    const rms_status status = rms_check(args, &section->report);
    progress_clear();
    if (status == RMS_OK) job->section_count++;
    return status;
}

/* A dtype that the devices do not share is left out. It is an error only if they share none. */
static rms_status check_built_in_cases(check_job *job) {
    rms_check_args args = rms_check_defaults(job->devices[0], job->devices[1]);
    rms_status status = RMS_OK;
    for (int i = 0; i < BUILT_IN_DTYPE_COUNT; i++) {
        args.y_dtype = built_in_dtypes[i];
        status = run_section(job, &args, rms_dtype_name(built_in_dtypes[i]));
        if (status != RMS_ERROR_UNSUPPORTED) TRY(status);
    }
    return job->section_count > 0 ? RMS_OK : status;
}

/* The library starts X from the top again when it moves on to dweight or dbias, which is a new
 * stage for the progress line. */
static rms_status read_and_show_stage(void *user, const rms_tensor *outline, int64_t first,
                                      rms_shape shape, rms_tensor **piece) {
    check_job *job = user;
    const rms_role sum = job->call.args.tensors[RMS_WEIGHT] ? RMS_DWEIGHT : RMS_DBIAS;
    if (outline == job->call.operands[RMS_X].outline && first == 0) {
        if (job->has_read_x) progress_stage("checking %s", role_name(sum));
        job->has_read_x = true;
    }
    return input_call_read(&job->call, outline, first, shape, piece);
}

static rms_status check_users_tensors(check_job *job) {
    job->line.call.files[RMS_X] = job->x;
    TRY(rms_device_open("reference", &job->reference));
    TRY(input_call_open(&job->line, job->reference, &job->call));
    TRY(input_call_prepare_for_judging(&job->call));

    rms_check_args args = rms_check_defaults(job->devices[0], job->devices[1]);
    args.call = &job->call.args;
    args.reader = read_and_show_stage;
    args.user = job;
    args.maps = job->line.picture ? maps : NULL;
    return run_section(job, &args, "your tensors");
}

static bool has_flags_about_tensors(const command_line *line) {
    return line->call.any_given || line->raw.dtype_count > 0 || line->raw.shape_count > 0 ||
           line->picture;
}

/* `check` is easily mistaken for `diff`. */
static rms_status open_backend(const char *name, rms_device **device) {
    const rms_status status = rms_device_open(name, device);
    if (status == RMS_OK || !has_tensor_extension(name)) return status;
    return FAIL(status, "'%s' is not a backend; to compare two saved results, use `rmsnorm diff`",
                name);
}

static rms_status run_check(check_job *job) {
    for (int side = 0; side < 2; side++)
        TRY(open_backend(job->backends[side], &job->devices[side]));
    return job->x ? check_users_tensors(job) : check_built_in_cases(job);
}

static check_results results_of(const check_job *job) {
    const char *names[] = {rms_device_name(job->devices[0]), rms_device_name(job->devices[1])};
    /* Two builds of one plugin differ only in their paths. */
    const char *const *labels = strcmp(names[0], names[1]) == 0 ? job->backends : names;
    return (check_results){.device_names = {names[0], names[1]},
                           .labels = {labels[0], labels[1]},
                           .x = job->x,
                           .call = job->x ? &job->call.args : NULL,
                           .sections = job->sections,
                           .section_count = job->section_count};
}

/* Returns the exit status. */
static int report_results(const check_job *job) {
    const check_results results = results_of(job);
    if (job->line.picture && write_check_picture(job->line.picture, &results, maps) != RMS_OK)
        return report_last_error();
    if (!job->line.json) {
        print_check_report(&results, job->shows_details);
    } else if (print_json(check_report_json(&results)) != RMS_OK) {
        return report_last_error();
    }
    return check_exit_status(&results);
}

static int run(const invocation *call) {
    check_job job = {0};
    job.line = parse_command_line(call, &job);
    job.backends = job.line.arguments;
    job.x = job.line.arguments[2];
    if (!job.x && has_flags_about_tensors(&job.line)) {
        usage_error("these options need X, a tensor to normalize; the built-in cases take only "
                    "--details and --json");
    }

    const int exit_status = run_check(&job) == RMS_OK ? report_results(&job) : report_last_error();
    input_call_close(&job.call);
    rms_device_release(job.reference);
    for (int side = 0; side < 2; side++) rms_device_release(job.devices[side]);
    return exit_status;
}

const command_info check_command = {
    .name = "check",
    .summary = "Compare two backends, and say which one is wrong",
    .usage = "BACKEND1 BACKEND2 [X] [OPTION...]",
    .description =
        "Run the forward and backward passes on two backends, and compare their results with each "
        "other and with a float64 reference. The check fails if a result is outside its error "
        "bound, or if the backends promise the same bits and give different ones.\n"
        "Without X, it runs built-in cases, and takes only --details and --json. Without --grad, "
        "the gradient of y is seeded noise. If a backend has no backward pass, only the forward "
        "pass is checked.",
    .examples = "rmsnorm check cpu cuda\n"
                "rmsnorm check cpu ./rmsnorm-mine.so x.npy --weight w.npy",
    .arguments = {{"BACKEND1", VALUE_BACKEND,
                   .help = "A backend's name, such as cpu or cuda:1, or a plugin's path"},
                  {"BACKEND2", VALUE_BACKEND, .help = "The backend to compare it with"},
                  {"X", VALUE_TENSOR,
                   .help = "A tensor to normalize, in place of the built-in cases",
                   .is_optional = true}},
    .accepted = {.json = true, .picture = true, .raw = true, .call = true, .backward = true},
    .add_own_flags = add_own_flags,
    .record_own_flag = record_own_flag,
    .run = run,
};
