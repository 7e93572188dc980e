#include "cli/commands/demo.h"

#include <rmsnorm/check.h>
#include <rmsnorm/runtime.h>
#include <stdio.h>
#include <string.h>

#include "cli/options/command_line.h"
#include "cli/report/exit_status.h"
#include "cli/report/json.h"
#include "cli/report/text.h"
#include "cli/run/timing.h"
#include "common/call.h"
#include "common/scoped.h"
#include "common/status.h"

enum { EXAMPLE_WIDTH = 256 };
#define EXAMPLE_SHAPE RMS_SHAPE(32, 10, EXAMPLE_WIDTH)
#define EXAMPLE_TEXT "a random f32 [32, 10, 256] input"

typedef struct demo_job {
    bool prints_json;
    json_t *json_results;
    rms_device *reference;
    rms_tensor *x, *weight; /* on the reference */
    rms_device *selected;   /* the device that other commands would use */
    bool selected_was_listed;
    int run_count, failure_count;
} demo_job;

/* What the example showed on one device. */
typedef struct demo_result {
    bool within_bounds;
    bool forward_only; /* The backend has no backward, so those figures are missing. */
    double y_ulp;
    /* Gradients cancel to nearly zero in places, where ulp mean little, so their error
     * is absolute. */
    double dx_error, dweight_error;
    timing forward, backward;
} demo_result;

/* --- Reports --- */

static void print_result(rms_device *device, const demo_result *result) {
    printf("%s (%s): %s\n", escaped(rms_device_name(device)).text,
           escaped(rms_device_get_info(device)->description).text,
           result->within_bounds ? "within bounds" : "OUT OF BOUNDS");
    printf("  forward  %9.1f us %7.1f GB/s   largest error: y %.2f ulp\n",
           result->forward.median_seconds * 1e6, result->forward.bytes_per_second / 1e9,
           result->y_ulp);
    if (result->forward_only) {
        puts("  backward not run: it is a forward-only backend");
        return;
    }
    printf("  backward %9.1f us %7.1f GB/s   largest error: dx %.1e, dweight %.1e\n",
           result->backward.median_seconds * 1e6, result->backward.bytes_per_second / 1e9,
           result->dx_error, result->dweight_error);
}

static json_t *result_json(rms_device *device, const demo_result *result) {
    json_t *json = json_object();
    add_to_object(&json, "device", text_json(rms_device_name(device)));
    add_to_object(&json, "within_bounds", json_boolean(result->within_bounds));
    add_to_object(&json, "y_ulp", number_json(result->y_ulp));
    add_to_object(&json, "forward_seconds", number_json(result->forward.median_seconds));
    add_to_object(&json, "forward_only", json_boolean(result->forward_only));
    if (result->forward_only) return json;
    add_to_object(&json, "dx_error", number_json(result->dx_error));
    add_to_object(&json, "dweight_error", number_json(result->dweight_error));
    add_to_object(&json, "backward_seconds", number_json(result->backward.median_seconds));
    return json;
}

static void report_not_run(demo_job *job, const char *backend, const char *problem) {
    if (!job->prints_json) {
        printf("%s: not run\n  %s\n", escaped(backend).text, escaped(problem).text);
        return;
    }
    json_t *json = json_object();
    add_to_object(&json, "device", text_json(backend));
    add_to_object(&json, "problem", text_json(problem));
    add_to_array(&job->json_results, json);
}

/* --- The example on one device --- */

static rms_status measure_errors(const demo_job *job, rms_device *device, demo_result *result) {
    rms_args call = rms_args_defaults();
    call.tensors[RMS_X] = job->x;
    call.tensors[RMS_WEIGHT] = job->weight;
    rms_check_args args = rms_check_defaults(device, job->reference);
    args.call = &call;
    rms_check_report report;
    TRY(rms_check(&args, &report));

    result->within_bounds = report.passed;
    result->forward_only = report.forward_only;
    result->y_ulp = report.outputs[RMS_CHECK_Y].from_reference[0].max_ulp;
    result->dx_error = report.outputs[RMS_CHECK_DX].from_reference[0].max_absolute;
    result->dweight_error = report.outputs[RMS_CHECK_DWEIGHT].from_reference[0].max_absolute;
    return RMS_OK;
}

static rms_status measure_time(rms_device *device, rms_direction direction, timing *result) {
    rms_args call = rms_args_defaults();
    call.direction = direction;
    /* The operands of a plain norm with a weight are those that need no feature. */
    EACH_ROLE (r) call.dtypes[r] = rms_roles[r].feature ? RMS_DTYPE_NONE : RMS_F32;
    const timed_shapes shapes = {.x = EXAMPLE_SHAPE, .weight = RMS_SHAPE(EXAMPLE_WIDTH)};
    return time_call(device, &call, shapes, result);
}

static rms_status run_on_device(demo_job *job, rms_device *device) {
    demo_result result;
    TRY(measure_errors(job, device, &result));
    TRY(measure_time(device, RMS_FORWARD, &result.forward));
    if (!result.forward_only) TRY(measure_time(device, RMS_BACKWARD, &result.backward));
    if (job->prints_json) {
        add_to_array(&job->json_results, result_json(device, &result));
    } else {
        print_result(device, &result);
    }
    job->run_count++;
    if (!result.within_bounds) job->failure_count++;
    return RMS_OK;
}

/* --- Every backend --- */

static rms_status run_on_backend(demo_job *job, const char *name) {
    SCOPED(rms_device) *device = NULL;
    TRY(rms_device_open(name, &device));
    return run_on_device(job, device);
}

/* A device's name is NAME or NAME:INDEX. */
static bool belongs_to_backend(rms_device *device, const char *backend) {
    const char *name = rms_device_name(device);
    const size_t length = strcspn(name, ":");
    return length == strlen(backend) && strncmp(name, backend, length) == 0;
}

static void visit_backend(const rms_backend_report *backend, void *user) {
    demo_job *job = user;
    if (!backend->name) return; /* It is a folder that could not be searched. */
    if (backend->problem) {
        report_not_run(job, backend->name, backend->problem);
        return;
    }
    const bool is_selected = belongs_to_backend(job->selected, backend->name);
    if (is_selected) job->selected_was_listed = true;
    /* Such a backend, like opencl, would run a driver's compiler, which nobody asked for. */
    if (!is_selected && backend->priority == 0 && backend->memory != RMS_MEMORY_HOST) {
        report_not_run(job, backend->name, "it runs only if RMSNORM_BACKEND names it");
        return;
    }
    const rms_status status =
        is_selected ? run_on_device(job, job->selected) : run_on_backend(job, backend->name);
    if (status == RMS_OK) return;
    if (status != RMS_ERROR_UNSUPPORTED) job->failure_count++;
    report_not_run(job, backend->name, rms_last_error());
}

static rms_status run_demo(demo_job *job) {
    enum { X_SEED = 1, WEIGHT_SEED = 2 };
    TRY(rms_device_open("reference", &job->reference));
    TRY(rms_tensor_randn(job->reference, RMS_F32, EXAMPLE_SHAPE, X_SEED, &job->x));
    TRY(rms_tensor_randn(job->reference, RMS_F32, RMS_SHAPE(EXAMPLE_WIDTH), WEIGHT_SEED,
                         &job->weight));
    TRY(rms_device_open(NULL, &job->selected));

    if (!job->prints_json) puts("RMSNorm on " EXAMPLE_TEXT ", against float64:\n");
    TRY(rms_backend_list(visit_backend, job));
    /* A plugin that RMSNORM_BACKEND names by its path may be in none of the searched folders. */
    if (!job->selected_was_listed) TRY(run_on_device(job, job->selected));
    return job->prints_json ? print_json(json_incref(job->json_results)) : RMS_OK;
}

static int run(const invocation *call) {
    const command_line line = parse_command_line(call, NULL);

    demo_job job = {.prints_json = line.json, .json_results = json_array()};
    const rms_status status = run_demo(&job);
    const bool passed = job.run_count > 0 && job.failure_count == 0;
    const int exit_status =
        status == RMS_OK ? exit_status_of_verdict(passed, false) : report_last_error();
    json_decref(job.json_results);
    rms_tensor_release(job.x);
    rms_tensor_release(job.weight);
    rms_device_release(job.selected);
    rms_device_release(job.reference);
    return exit_status;
}

const command_info demo_command = {
    .name = "demo",
    .summary = "Run a built-in example on each backend",
    .usage = "[OPTION...]",
    .description = "On every usable backend, run the forward and backward passes for " EXAMPLE_TEXT
                   ", and show each backend's error against float64 and its speed. The "
                   "opencl backend runs only if RMSNORM_BACKEND names it.",
    .examples = "rmsnorm demo",
    .accepted = {.json = true},
    .run = run,
};
