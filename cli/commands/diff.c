#include "cli/commands/diff.h"

#include <inttypes.h>
#include <rmsnorm/check.h>
#include <rmsnorm/runtime.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/input/input_file.h"
#include "cli/input/input_tensor.h"
#include "cli/options/command_line.h"
#include "cli/options/usage_error.h"
#include "cli/options/values.h"
#include "cli/report/difference.h"
#include "cli/report/exit_status.h"
#include "cli/report/json.h"
#include "cli/report/picture.h"
#include "cli/report/progress.h"
#include "cli/report/text.h"
#include "common/status.h"

/* A checkpoint has hundreds of tensors, and a picture of them all would be too tall to read. */
enum { MAX_PANELS = 8 };

/* From the best to the worst. */
typedef enum pair_outcome { EQUAL_BITS, WITHIN_TOLERANCE, FAILING } pair_outcome;

/* A side is one of the two arguments. Each array of two in this file has an entry for each side. */
typedef struct diff_job {
    const char *const *arguments;
    bool has_tolerance; /* without one, the bits must be equal */
    rms_tolerance tolerance;
    command_line line;

    rms_device *reference; /* holds the tensors: it takes every dtype and starts no threads */
    input_file files[2];

    json_t *json_tensors;
    int64_t compared_elements;
    bool failed;

    /* The picture has panels for the tensors that fared worst. */
    picture_panel panels[MAX_PANELS];
    rms_error_map maps[MAX_PANELS];
    pair_outcome outcomes[MAX_PANELS];
    int panel_count;
} diff_job;

/* Two tensors that are compared with each other. */
typedef struct tensor_pair {
    const char *name;  /* NULL if neither has one, as with two .npy files */
    const char *label; /* the name, or else a placeholder, for JSON, pictures and progress */
    input_tensor sides[2];
    rms_difference difference;
    int64_t failing_elements; /* those beyond the tolerance, or without one, those that differ */
} tensor_pair;

/* --- Flags --- */

enum { KEY_TOLERANCE, KEY_ABSOLUTE };

static void add_own_flags(flag_list *list) {
    static const flag_info table[] = {
        {"tolerance", KEY_TOLERANCE, VALUE_NUMBERS, "ULP",
         .help = "Accept elements that are at most this many units in the last place apart"},
        {"absolute", KEY_ABSOLUTE, VALUE_NUMBERS, "A",
         .help = "Also accept elements that differ by at most A"},
        {0},
    };
    add_flags(list, table);
}

static double parse_tolerance(const char *flag, const char *text) {
    const double value = parse_number(flag, text);
    if (value < 0) usage_error("--%s is %g, but cannot be negative", flag, value);
    return value;
}

static void record_own_flag(void *input, const flag_info *flag, const char *text) {
    diff_job *job = input;
    double *limit = flag->key == KEY_TOLERANCE ? &job->tolerance.ulp : &job->tolerance.absolute;
    *limit = parse_tolerance(flag->name, text);
    job->has_tolerance = true;
}

/* --- Reports --- */

static const char *dtype_name_of(const tensor_pair *pair, int side) {
    return rms_dtype_name(rms_tensor_dtype(pair->sides[side].outline));
}

static json_t *pair_json(const tensor_pair *pair) {
    const rms_shape shape = rms_tensor_shape(pair->sides[0].outline);
    json_t *json = json_object();
    add_to_object(&json, "name", text_json(pair->label));
    add_to_object(&json, "shape", shape_json(shape));
    add_to_object(&json, "dtypes",
                  json_pack("[ss]", dtype_name_of(pair, 0), dtype_name_of(pair, 1)));
    add_to_object(&json, "beyond_tolerance", json_integer(pair->failing_elements));
    add_to_object(&json, "difference", difference_json(&pair->difference, shape));
    return json;
}

static void report_pair(diff_job *job, const tensor_pair *pair) {
    if (job->line.json) {
        add_to_array(&job->json_tensors, pair_json(pair));
        return;
    }
    const rms_tensor *first = pair->sides[0].outline, *second = pair->sides[1].outline;
    print_difference(pair->name, &pair->difference, rms_tensor_shape(first));
    if (rms_tensor_dtype(first) != rms_tensor_dtype(second)) {
        printf("  dtypes     %s and %s, compared by value in the coarser ulp\n",
               dtype_name_of(pair, 0), dtype_name_of(pair, 1));
    }
    if (job->has_tolerance && pair->failing_elements > 0)
        printf("  beyond the tolerance: %" PRId64 "\n", pair->failing_elements);
}

static void report_unpaired(diff_job *job, const char *name, int side) {
    if (!job->line.json) {
        printf("%s: only in %s\n", escaped(name).text, escaped(job->arguments[side]).text);
        return;
    }
    json_t *json = json_object();
    add_to_object(&json, "name", text_json(name));
    add_to_object(&json, "only_in", text_json(job->arguments[side]));
    add_to_array(&job->json_tensors, json);
}

static const char *verdict_of(const diff_job *job) {
    if (!job->has_tolerance) return job->failed ? "FAILED: the files differ" : "passed: equal bits";
    return job->failed ? "FAILED: not within the tolerance" : "passed: within the tolerance";
}

static rms_status report_verdict(const diff_job *job) {
    if (job->line.json) {
        json_t *report = json_object();
        add_to_object(&report, "passed", json_boolean(!job->failed));
        add_to_object(&report, "tensors", json_incref(job->json_tensors));
        return print_json(report);
    }
    puts(verdict_of(job));
    return RMS_OK;
}

static rms_status read_side(void *sides, const rms_tensor *outline, int64_t first, rms_shape shape,
                            rms_tensor **piece) {
    if (first > 0) progress_advance(first, rms_tensor_count(outline));
    return input_tensor_read(sides, outline, first, shape, piece);
}

/* --- The picture --- */

/* Returns the panel that a pair with this outcome gets, or -1. Equal tensors get one only while
 * there is no other, so that the picture is never empty. Once all are taken, a failing pair
 * replaces one that passed. */
static int take_panel(diff_job *job, pair_outcome outcome) {
    if (job->panel_count > 0 && outcome == EQUAL_BITS) return -1;
    if (job->panel_count > 0 && job->outcomes[0] == EQUAL_BITS) return 0;
    if (job->panel_count < MAX_PANELS) return job->panel_count++;
    int index = MAX_PANELS - 1;
    while (index >= 0 && job->outcomes[index] >= outcome) index--;
    return index;
}

static rms_status add_panel(diff_job *job, tensor_pair *pair) {
    pair_outcome outcome = pair->difference.unequal > 0 ? WITHIN_TOLERANCE : EQUAL_BITS;
    if (pair->failing_elements > 0) outcome = FAILING;
    const int index = take_panel(job, outcome);
    if (index < 0) return RMS_OK;

    job->outcomes[index] = outcome;
    picture_panel *panel = &job->panels[index];
    *panel = (picture_panel){
        .title = pair->label, .map = &job->maps[index], .failed = outcome == FAILING};
    if (panel->failed) {
        (void)snprintf(panel->note, sizeof panel->note, "%s in %" PRId64 " of %" PRId64 " elements",
                       job->has_tolerance ? "beyond the tolerance" : "bits differ",
                       pair->failing_elements, pair->difference.count);
    } else {
        (void)snprintf(panel->note, sizeof panel->note, "%s",
                       outcome == EQUAL_BITS ? "equal bits" : "within the tolerance");
    }
    const rms_status status = rms_compare_map(read_side, pair->sides, pair->sides[0].outline,
                                              pair->sides[1].outline, &job->maps[index]);
    progress_clear();
    return status;
}

static rms_status write_panels(const diff_job *job) {
    const picture_heading heading = {.command = "diff",
                                     .sides = {job->arguments[0], job->arguments[1]},
                                     .verdict = verdict_of(job),
                                     .exit_status = exit_status_of_verdict(!job->failed, false),
                                     .unit = "ulp"};
    return write_picture(job->line.picture, &heading, job->panels, job->panel_count);
}

/* --- One pair of tensors --- */

static rms_status open_pair(const diff_job *job, const char *const names[2], tensor_pair *pair) {
    for (int side = 0; side < 2; side++) {
        TRY(input_tensor_find(&job->files[side], names[side], job->reference, RMS_DTYPE_NONE,
                              &pair->sides[side]));
    }
    /* If one side was flattened, it takes the other's shape, so that the report can give a row and
     * a column for each difference. */
    const rms_shape first = pair->sides[0].entry->shape, second = pair->sides[1].entry->shape;
    if (first.rank >= second.rank) return input_tensor_adopt_shape(&pair->sides[1], first);
    return input_tensor_adopt_shape(&pair->sides[0], second);
}

static rms_status compare_pair(diff_job *job, tensor_pair *pair) {
    int64_t beyond_tolerance = 0;
    progress_stage("comparing %s", pair->label);
    const rms_status status =
        rms_compare_from(read_side, pair->sides, pair->sides[0].outline, pair->sides[1].outline,
                         job->tolerance, &pair->difference, &beyond_tolerance);
    progress_clear();
    if (status != RMS_OK) {
        return FAIL(status, "%s%s%s and %s: %s", pair->name ? pair->name : "",
                    pair->name ? " in " : "", job->arguments[0], job->arguments[1],
                    rms_last_error());
    }

    pair->failing_elements = job->has_tolerance ? beyond_tolerance : pair->difference.unequal;
    if (job->line.picture && pair->difference.count > 0) TRY(add_panel(job, pair));
    if (pair->failing_elements > 0) job->failed = true;
    job->compared_elements += pair->difference.count;
    report_pair(job, pair);
    return RMS_OK;
}

/* `name` is the pair's. A NULL in `names` means that side's only tensor. */
static rms_status compare_tensors(diff_job *job, const char *name, const char *const names[2]) {
    tensor_pair pair = {.name = name, .label = name ? name : "array"};
    rms_status status = open_pair(job, names, &pair);
    if (status == RMS_OK) status = compare_pair(job, &pair);
    for (int side = 0; side < 2; side++) input_tensor_close(&pair.sides[side]);
    return status;
}

/* --- The two files --- */

static rms_status compare_by_name(diff_job *job) {
    for (int side = 0; side < 2; side++) {
        const rms_file *file = job->files[side].file, *other = job->files[1 - side].file;
        for (size_t i = 0; i < rms_file_count(file); i++) {
            const char *name = rms_file_at(file, i)->name;
            if (!rms_file_find(other, name)) {
                job->failed = true;
                report_unpaired(job, name, side);
            } else if (side == 0) {
                TRY(compare_tensors(job, name, (const char *[]){name, name}));
            }
        }
    }
    return RMS_OK;
}

/* The name of the one tensor that an argument stands for, or NULL if it stands for a whole file of
 * them. The array of a .npy or a raw file has the name "". */
static const char *single_tensor_name(const input_file *input) {
    if (input->tensor_name) return input->tensor_name;
    return rms_file_count(input->file) == 1 ? rms_file_at(input->file, 0)->name : NULL;
}

/* Whether the user picked a tensor, or the file has no names to pair by. */
static bool rules_out_pairing_by_name(const input_file *input) {
    const char *name = single_tensor_name(input);
    return input->tensor_name || (name && !*name);
}

static bool compares_single_tensors(const input_file files[2]) {
    if (single_tensor_name(&files[0]) && single_tensor_name(&files[1])) return true;
    return rules_out_pairing_by_name(&files[0]) || rules_out_pairing_by_name(&files[1]);
}

static const char *name_of_single_tensors(const input_file files[2]) {
    for (int side = 0; side < 2; side++) {
        const char *name = single_tensor_name(&files[side]);
        if (name && *name) return name;
    }
    return NULL;
}

/* `diff` is easily mistaken for `check`. A path is not tried, since that would load it as code. */
static rms_status require_not_backend(const char *argument) {
    if (!*argument || strchr(argument, '/') || access(argument, F_OK) == 0) return RMS_OK;
    rms_device *device = NULL;
    if (rms_device_open(argument, &device) != RMS_OK) return RMS_OK;
    rms_device_release(device);
    return FAIL(RMS_ERROR_ARGUMENT,
                "there is no file '%s'; to compare two backends, use `rmsnorm check`", argument);
}

static rms_status run_diff(diff_job *job) {
    input_file *files = job->files;
    TRY(rms_device_open("reference", &job->reference));
    for (int side = 0; side < 2; side++) {
        TRY(require_not_backend(job->arguments[side]));
        TRY(input_file_open(job->arguments[side], &job->line, SHAPE_UNKNOWN, &files[side]));
    }

    if (compares_single_tensors(files)) {
        const char *const names[] = {files[0].tensor_name, files[1].tensor_name};
        TRY(compare_tensors(job, name_of_single_tensors(files), names));
    } else {
        TRY(compare_by_name(job));
    }
    if (job->compared_elements == 0 && !job->failed)
        return FAIL(RMS_ERROR_ARGUMENT, "the files hold no elements to compare");
    if (job->line.picture && job->compared_elements > 0) TRY(write_panels(job));
    return report_verdict(job);
}

static int run(const invocation *call) {
    diff_job job = {0};
    job.line = parse_command_line(call, &job);
    job.arguments = job.line.arguments;

    job.json_tensors = json_array();
    const rms_status status = run_diff(&job);
    const int exit_status =
        status == RMS_OK ? exit_status_of_verdict(!job.failed, false) : report_last_error();
    json_decref(job.json_tensors);
    for (int side = 0; side < 2; side++) rms_file_release(job.files[side].file);
    rms_device_release(job.reference);
    return exit_status;
}

const command_info diff_command = {
    .name = "diff",
    .summary = "Compare two saved results",
    .usage = "FILE1 FILE2 [OPTION...]",
    .description = "Compare two tensors, or two files of tensors name by name. Without a "
                   "tolerance, the bits must be equal. Any NaN equals any other.",
    .examples = "rmsnorm diff ours.npy theirs.npy --tolerance 4\n"
                "rmsnorm diff ours.safetensors:dx theirs.npy --picture errors.svg",
    .arguments = {{"FILE1", VALUE_TENSOR, .help = "A tensor, or a file of several"},
                  {"FILE2", VALUE_TENSOR, .help = "The tensor or the file to compare it with"}},
    .accepted = {.json = true, .picture = true, .raw = true},
    .add_own_flags = add_own_flags,
    .record_own_flag = record_own_flag,
    .run = run,
};
