#include <string.h>

#include "cli/cli.h"

#define SHAPE RMS_SHAPE(32, 10, 256)

typedef struct demo_run {
    rms_check_args check; /* the reference is its second device */
    json_t *results;      /* NULL unless the report is JSON */
    rms_device *selected; /* the one that other commands would use */
    bool selected_is_listed;
    int ran, failed;
} demo_run;

/* Gradients cancel to nearly zero in places, where ulp mean little: their error is absolute. */
static void print_results(demo_run *demo, rms_device *device, const rms_check_report *report,
                          const timing speed[2]) {
    const char *name = rms_device_name(device), *about = rms_device_get_info(device)->description;
    const double y = report->outputs[RMS_CHECK_Y].from_reference[0].max_ulp;
    const double dx = report->outputs[RMS_CHECK_DX].from_reference[0].max_absolute;
    const double dweight = report->outputs[RMS_CHECK_DWEIGHT].from_reference[0].max_absolute;
    if (demo->results) {
        cli_json_append(&demo->results,
                        json_pack("{s:o, s:b, s:o, s:o, s:o, s:f, s:f}", "device",
                                  cli_json_text(name), "within_bounds", report->passed, "y_ulp",
                                  cli_json_number(y), "dx_error", cli_json_number(dx),
                                  "dweight_error", cli_json_number(dweight), "forward_seconds",
                                  speed[0].seconds, "backward_seconds", speed[1].seconds));
        return;
    }
    printf("%s (%s): %s\n", cli_safe(name).text, cli_safe(about).text,
           report->passed ? "within bounds" : "OUT OF BOUNDS");
    printf("  forward  %9.1f us %7.1f GB/s   largest error: y %.2f ulp\n", speed[0].seconds * 1e6,
           speed[0].rate / 1e9, y);
    printf("  backward %9.1f us %7.1f GB/s   largest error: dx %.1e, dweight %.1e\n",
           speed[1].seconds * 1e6, speed[1].rate / 1e9, dx, dweight);
}

static rms_status run_on(demo_run *demo, const char *backend) {
    SCOPED(rms_device) *device = NULL;
    rms_check_report report;
    timing speed[2];
    TRY(rms_device_open(backend, &device));
    demo->check.devices[0] = device;
    TRY(rms_check(&demo->check, &report));
    for (int backward = 0; backward < 2; backward++) {
        const workload load = {.shape = SHAPE, .dtype = RMS_F32, .backward = backward};
        TRY(time_workload(device, &load, &speed[backward]));
    }
    print_results(demo, device, &report, speed);
    demo->ran++;
    demo->failed += !report.passed;
    return RMS_OK;
}

static bool is_selected(const demo_run *demo, const char *backend) {
    const char *name = rms_device_name(demo->selected);
    return strcspn(name, ":") == strlen(backend) && strncmp(name, backend, strlen(backend)) == 0;
}

static void try_backend(const rms_backend_report *backend, void *user) {
    demo_run *demo = user;
    if (!backend->name) return;
    const char *problem = backend->problem;
    const bool selected = !problem && is_selected(demo, backend->name);
    demo->selected_is_listed |= selected;
    /* Such a backend would run a driver's compiler, which nobody asked for. */
    if (!problem && !selected && backend->priority == 0 && backend->memory != RMS_MEMORY_HOST)
        problem = "it runs only if RMSNORM_BACKEND names it";
    if (!problem) {
        const rms_status status = run_on(demo, selected ? NULL : backend->name);
        if (!status) return;
        demo->failed += status != RMS_ERROR_UNSUPPORTED;
        problem = rms_last_error();
    }
    if (demo->results) {
        cli_json_append(&demo->results,
                        json_pack("{s:o, s:o}", "device", cli_json_text(backend->name), "problem",
                                  cli_json_text(problem)));
    } else {
        printf("%s: not run\n  %s\n", cli_safe(backend->name).text, cli_safe(problem).text);
    }
}

int cli_demo(int argc, char **argv) {
    static const struct argp argp = {
        .doc = "Run a random f32 [32, 10, 256] input forward and backward on every usable backend, "
               "and show its error against float64 and its speed. opencl runs only if "
               "RMSNORM_BACKEND names it.\vExample:\n  rmsnorm demo",
    };
    const cli_options options = cli_parse(&argp, NULL, CLI_JSON, argc, argv);
    SCOPED(rms_device) *reference = NULL, *selected = NULL;
    SCOPED(rms_tensor) *x = NULL, *weight = NULL;
    rms_status status = rms_device_open("reference", &reference);
    if (!status) status = rms_tensor_randn(reference, RMS_F32, SHAPE, 1, &x);
    if (!status) status = rms_tensor_randn(reference, RMS_F32, RMS_SHAPE(256), 2, &weight);

    if (!status) status = rms_device_open(NULL, &selected);
    if (status) return cli_status(status);

    demo_run demo = {.check = rms_check_defaults(NULL, reference),
                     .selected = selected,
                     .results = options.json ? json_array() : NULL};
    demo.check.x = x;
    demo.check.weight = weight;
    if (!options.json) puts("RMSNorm on a random f32 [32, 10, 256] input, against float64:\n");
    status = rms_backend_list(try_backend, &demo);
    /* A plugin that is named by its path may be in none of the folders. */
    if (!status && !demo.selected_is_listed) status = run_on(&demo, NULL);
    if (!status && options.json) status = cli_print_json(json_incref(demo.results));
    json_decref(demo.results);
    if (status) return cli_status(status);
    return demo.ran && !demo.failed ? CLI_FINE : CLI_DIFFERENT;
}
