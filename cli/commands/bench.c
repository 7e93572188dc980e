#include "cli/commands/bench.h"

#include <rmsnorm/runtime.h>
#include <stdio.h>
#include <string.h>

#include "cli/options/bench_flags.h"
#include "cli/options/command_line.h"
#include "cli/report/exit_status.h"
#include "cli/report/json.h"
#include "cli/report/progress.h"
#include "cli/report/text.h"
#include "cli/run/timing.h"
#include "common/shapes.h"
#include "common/status.h"

/* One line of the report. */
typedef struct bench_result {
    rms_shape shape;
    rms_dtype dtype;
    rms_direction direction;
    const char *unsupported; /* why the backend cannot run this call; or NULL, with a `time` */
    timing time;
} bench_result;

typedef struct bench_job {
    bench_flags flags;
    command_line line;
    rms_device *device;
    json_t *json_results;
    int planned, attempted, timed; /* numbers of calls */
} bench_job;

static const char *direction_name(rms_direction direction) {
    return direction == RMS_FORWARD ? "forward" : "backward";
}

static double share_of_copy(const timing *time) {
    return time->bytes_per_second / time->copy_bytes_per_second;
}

/* On a device, the copy is the backend's own. If the norm outruns it by more than the noise, then
 * that copy is not the device's limit, and a share of it would mislead. */
static bool share_is_meaningful(const timing *time) {
    const double noise = 0.05;
    return time->is_host_memory || share_of_copy(time) <= 1 + noise;
}

static json_t *result_json(const bench_result *result) {
    json_t *json = json_object();
    add_to_object(&json, "shape", shape_json(result->shape));
    add_to_object(&json, "dtype", text_json(rms_dtype_name(result->dtype)));
    add_to_object(&json, "direction", text_json(direction_name(result->direction)));
    if (result->unsupported) {
        add_to_object(&json, "unsupported", text_json(result->unsupported));
        return json;
    }
    const timing *time = &result->time;
    add_to_object(&json, "seconds", number_json(time->median_seconds));
    add_to_object(&json, "quartiles",
                  json_pack("[ff]", time->lower_quartile_seconds, time->upper_quartile_seconds));
    add_to_object(&json, "gb_per_s", number_json(time->bytes_per_second / 1e9));
    add_to_object(&json, "copy_gb_per_s", number_json(time->copy_bytes_per_second / 1e9));
    add_to_object(&json, "share_of_copy",
                  share_is_meaningful(time) ? number_json(share_of_copy(time)) : json_null());
    return json;
}

/* The width of the report's first column. */
static int shape_column(const bench_flags *flags) {
    int width = 16;
    for (int i = 0; i < flags->shape_count; i++) {
        const int length = (int)strlen(SHAPE_TEXT(flags->shapes[i]));
        if (length > width) width = length;
    }
    return width;
}

static void print_heading(const bench_flags *flags, rms_device *device) {
    printf("%s: %s\n", escaped(rms_device_name(device)).text,
           escaped(rms_device_get_info(device)->description).text);
    printf("%-*s %-5s %-9s %11s %7s %8s %10s %6s\n", shape_column(flags), "shape", "dtype",
           "direction", "median us", "+-", "GB/s", "copy GB/s", "share");
}

static void print_result(const bench_flags *flags, const bench_result *result) {
    printf("%-*s %-5s %-9s", shape_column(flags), SHAPE_TEXT(result->shape),
           rms_dtype_name(result->dtype), direction_name(result->direction));
    if (result->unsupported) {
        printf(" %s\n", escaped(result->unsupported).text);
        return;
    }
    const timing *time = &result->time;
    const double spread = (time->upper_quartile_seconds - time->lower_quartile_seconds) / 2;
    printf(" %11.2f %6.1f%% %8.1f %10.1f", time->median_seconds * 1e6,
           100 * spread / time->median_seconds, time->bytes_per_second / 1e9,
           time->copy_bytes_per_second / 1e9);
    if (share_is_meaningful(time)) {
        printf(" %6.2f\n", share_of_copy(time));
    } else {
        puts("      - (its copy is slower, so the limit is not known)");
    }
    (void)fflush(stdout); /* The next line may be seconds away. */
}

/* A call that the backend does not support gets a line that says so, and is no error. */
static rms_status time_and_report(bench_job *job, bench_result result) {
    progress_show("timing %s %s %s (%d%%)", SHAPE_TEXT(result.shape), rms_dtype_name(result.dtype),
                  direction_name(result.direction), 100 * job->attempted / job->planned);
    const rms_args call = bench_call(&job->flags, result.shape, result.dtype, result.direction);
    const timed_shapes shapes = {.x = result.shape,
                                 .weight = bench_weight_shape(&job->flags, result.shape)};
    const rms_status status = time_call(job->device, &call, shapes, &result.time);
    progress_clear();
    job->attempted++;

    if (status == RMS_ERROR_UNSUPPORTED) {
        result.unsupported = rms_last_error();
    } else {
        TRY(status);
        job->timed++;
    }
    if (job->line.json) {
        add_to_array(&job->json_results, result_json(&result));
    } else {
        print_result(&job->flags, &result);
    }
    return RMS_OK;
}

static rms_status time_each_shape(bench_job *job, rms_dtype dtype, rms_direction direction) {
    if (!job->flags.times_direction[direction]) return RMS_OK;
    for (int i = 0; i < job->flags.shape_count; i++) {
        const bench_result result = {
            .shape = job->flags.shapes[i], .dtype = dtype, .direction = direction};
        TRY(time_and_report(job, result));
    }
    return RMS_OK;
}

static rms_status run_bench(bench_job *job) {
    bench_flags *flags = &job->flags;
    TRY(rms_device_open(job->line.backend, &job->device));
    if (!flags->times_direction[RMS_FORWARD] && !flags->times_direction[RMS_BACKWARD]) {
        flags->times_direction[RMS_FORWARD] = true;
        flags->times_direction[RMS_BACKWARD] =
            rms_device_get_info(job->device)->features & RMS_FEATURE_BACKWARD;
    }
    if (!job->line.json) print_heading(flags, job->device);

    const bool times_both =
        flags->times_direction[RMS_FORWARD] && flags->times_direction[RMS_BACKWARD];
    job->planned = flags->dtype_count * flags->shape_count * (times_both ? 2 : 1);
    for (int i = 0; i < flags->dtype_count; i++) {
        TRY(time_each_shape(job, flags->dtypes[i], RMS_FORWARD));
        TRY(time_each_shape(job, flags->dtypes[i], RMS_BACKWARD));
    }
    if (job->timed == 0)
        return FAIL(RMS_ERROR_UNSUPPORTED, "nothing was timed: %s", rms_last_error());
    if (!job->line.json) return RMS_OK;

    json_t *report = json_object();
    add_to_object(&report, "device", text_json(rms_device_name(job->device)));
    add_to_object(&report, "description", text_json(rms_device_get_info(job->device)->description));
    add_to_object(&report, "results", json_incref(job->json_results));
    return print_json(report);
}

static int run(const invocation *call) {
    bench_job job = {0};
    job.line = parse_command_line(call, &job.flags);
    finish_bench_flags(&job.flags);

    job.json_results = json_array();
    const int exit_status = run_bench(&job) == RMS_OK ? EXIT_OK : report_last_error();
    json_decref(job.json_results);
    rms_device_release(job.device);
    return exit_status;
}

const command_info bench_command = {
    .name = "bench",
    .summary = "Time a backend, and compare it with a plain copy",
    .usage = "[OPTION...]",
    .description =
        "Time a backend on random data with a weight, for each combination of the shapes, dtypes "
        "and passes. A plain copy on the same device is timed in turn with it, since a norm is "
        "limited by the speed of memory. OMP_NUM_THREADS sets the threads of the cpu backend.\n"
        "In the table, `+-` is half the distance between the quartiles of the times. `GB/s` counts "
        "each tensor of X's shape once: x and y in the forward pass, and x, dy and dx in the "
        "backward pass, plus those that options add. `share` is that rate divided by the copy's.",
    .examples = "rmsnorm bench --shape 8192x4096 --dtype f32,bf16 --forward\n"
                "rmsnorm bench --channel-axis 1 --statistic l2-clamped --activation silu\n"
                "rmsnorm bench --modulate sample --weight-offset 1 --bias",
    .accepted = {.backend = true, .json = true},
    .add_own_flags = add_bench_flags,
    .record_own_flag = record_bench_flag,
    .run = run,
};
