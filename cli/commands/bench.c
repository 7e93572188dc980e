#include <inttypes.h>

#include "cli/cli.h"

#define MOST_CHOICES 64

typedef struct bench_request {
    rms_shape shapes[MOST_CHOICES];
    rms_dtype dtypes[MOST_CHOICES];
    int shape_count, dtype_count;
    bool directions[2];
    workload variant;
} bench_request;

enum {
    KEY_SHAPE = 0x100,
    KEY_DTYPE,
    KEY_FORWARD,
    KEY_BACKWARD,
    KEY_WEIGHT_DTYPE,
    KEY_WEIGHT_OFFSET,
    KEY_ROUNDING,
    KEY_RESIDUAL,
    KEY_GATE_ORDER,
    KEY_GROUPS
};

static rms_shape parse_shape(const struct argp_state *state, char *text) {
    rms_shape shape = {0};
    while (text) {
        if (shape.rank == RMS_MAX_RANK)
            cli_usage_error(state, "--shape has more than %d dimensions", RMS_MAX_RANK);
        shape.dims[shape.rank++] =
            cli_parse_integer(state, "--shape, as in 32x4096,", strsep(&text, "xX"), 1, INT64_MAX);
    }
    return shape;
}

static void parse_list(const struct argp_state *state, int key, char *list) {
    bench_request *asked = state->input;
    while (list) {
        if (asked->shape_count == MOST_CHOICES || asked->dtype_count == MOST_CHOICES)
            cli_usage_error(state, "give fewer than %d shapes and dtypes", MOST_CHOICES);
        char *item = strsep(&list, ",");
        if (key == KEY_DTYPE) {
            asked->dtypes[asked->dtype_count++] = cli_parse_dtype(state, "--dtype", item);
        } else if (strpbrk(item, "xX")) {
            asked->shapes[asked->shape_count++] = parse_shape(state, item);
        } else {
            cli_usage_error(state, "--shape takes ROWSxWIDTH, as in 32x4096, not '%s'", item);
        }
    }
}

static error_t parse(int key, char *text, struct argp_state *state) {
    bench_request *asked = state->input;
    workload *variant = &asked->variant;
    switch (key) {
    case KEY_SHAPE:
    case KEY_DTYPE: parse_list(state, key, text); return 0;
    case KEY_FORWARD:
    case KEY_BACKWARD: asked->directions[key == KEY_BACKWARD] = true; return 0;
    case KEY_WEIGHT_DTYPE:
        variant->weight_dtype = cli_parse_dtype(state, "--weight-dtype", text);
        return 0;
    case KEY_WEIGHT_OFFSET:
        variant->weight_offset = cli_parse_option(state, RMS_WEIGHT_OFFSET, text);
        return 0;
    case KEY_GATE_ORDER:
        variant->gate = true;
        variant->gate_order = (rms_gate_order)cli_parse_option(state, RMS_GATE_ORDER, text);
        return 0;
    case KEY_GROUPS: variant->groups = (int64_t)cli_parse_option(state, RMS_GROUPS, text); return 0;
    case KEY_RESIDUAL: variant->residual = true; return 0;
    case KEY_ROUNDING: variant->early_rounding = cli_parse_rounding(state, text); return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static void fill_in_defaults(bench_request *asked) {
    static const int64_t shapes[][2] = {{1, 4096},   {32, 4096},   {320, 256},  {512, 576},
                                        {512, 4096}, {65536, 128}, {8192, 4096}};
    static const rms_dtype dtypes[] = {RMS_F32, RMS_BF16, RMS_F16};
    if (asked->shape_count == 0) {
        for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
            asked->shapes[asked->shape_count++] = RMS_SHAPE(shapes[i][0], shapes[i][1]);
    }
    if (asked->dtype_count == 0) {
        memcpy(asked->dtypes, dtypes, sizeof dtypes);
        asked->dtype_count = sizeof dtypes / sizeof *dtypes;
    }
    if (!asked->directions[0] && !asked->directions[1])
        asked->directions[0] = asked->directions[1] = true;
}

static const char *direction_name(const workload *load) {
    return load->backward ? "backward" : "forward";
}

/* A device's copy is its backend's own. One that the norm outruns is not that device's limit. */
static bool has_share(const timing *result) {
    return result->is_host || result->rate <= 1.05 * result->copy_rate;
}

/* `result` is NULL for a case that the backend lacks, and the last error says why. */
static json_t *result_json(const workload *load, const timing *result) {
    json_t *figures =
        result ? json_pack("{s:f, s:[ff], s:f, s:f, s:o}", "seconds", result->seconds, "quartiles",
                           result->low, result->high, "gb_per_s", result->rate / 1e9,
                           "copy_gb_per_s", result->copy_rate / 1e9, "share_of_copy",
                           has_share(result) ? json_real(result->rate / result->copy_rate)
                                             : json_null())
               : json_pack("{s:o}", "unsupported", cli_json_text(rms_last_error()));
    json_auto_t *entry = json_pack("{s:o, s:s, s:s}", "shape", cli_json_shape(load->shape), "dtype",
                                   rms_dtype_name(load->dtype), "direction", direction_name(load));
    return json_object_update_new(entry, figures) == 0 ? json_incref(entry) : NULL;
}

static void print_result(const workload *load, const timing *result) {
    printf("%-16s %-5s %-9s", rms_shape_format(load->shape).text, rms_dtype_name(load->dtype),
           direction_name(load));
    if (!result) {
        printf(" %s\n", cli_safe(rms_last_error()).text);
        return;
    }
    printf(" %11.2f %6.1f%% %8.1f %10.1f", result->seconds * 1e6,
           50 * (result->high - result->low) / result->seconds, result->rate / 1e9,
           result->copy_rate / 1e9);
    if (has_share(result)) {
        printf(" %6.2f\n", result->rate / result->copy_rate);
    } else {
        puts("      - (its copy is slower, so the limit is not known)");
    }
    (void)fflush(stdout);
}

/* Prints each result as it comes, unless there is a JSON list to add it to. */
static rms_status run_cases(const bench_request *asked, rms_device *device, json_t **results) {
    const int total = asked->dtype_count * 2 * asked->shape_count;
    int measured = 0;
    for (int i = 0; i < total; i++) {
        workload load = asked->variant;
        load.shape = asked->shapes[i % asked->shape_count];
        load.backward = i / asked->shape_count % 2;
        load.dtype = asked->dtypes[i / asked->shape_count / 2];
        if (!asked->directions[load.backward]) continue;
        cli_progress("timing %s %s %s (%d%%)", rms_shape_format(load.shape).text,
                     rms_dtype_name(load.dtype), direction_name(&load), 100 * i / total);
        timing result;
        const rms_status status = time_workload(device, &load, &result);
        cli_progress_clear();
        if (status && status != RMS_ERROR_UNSUPPORTED) return status;
        measured += status == RMS_OK;
        if (results) {
            cli_json_append(results, result_json(&load, status ? NULL : &result));
        } else {
            print_result(&load, status ? NULL : &result);
        }
    }
    return measured
               ? RMS_OK
               : rms_set_error(RMS_ERROR_UNSUPPORTED, "nothing was timed: %s", rms_last_error());
}

static rms_status report(const bench_request *asked, rms_device *device, bool json) {
    const char *name = rms_device_name(device),
               *description = rms_device_get_info(device)->description;
    if (!json) {
        printf("%s: %s\n%-16s %-5s %-9s %11s %7s %8s %10s %6s\n", cli_safe(name).text,
               cli_safe(description).text, "shape", "dtype", "direction", "median us", "+-", "GB/s",
               "copy GB/s", "share");
        return run_cases(asked, device, NULL);
    }
    json_auto_t *results = json_array();
    TRY(run_cases(asked, device, &results));
    return cli_print_json(json_pack("{s:o, s:o, s:O}", "device", cli_json_text(name), "description",
                                    cli_json_text(description), "results", results));
}

int cli_bench(int argc, char **argv) {
    static const struct argp_option own_options[] = {
        {"shape", KEY_SHAPE, "ROWSxWIDTH,...", 0, "Default: seven, from 1x4096 to 8192x4096", 0},
        {"dtype", KEY_DTYPE, "DTYPE,...", 0, "Default: f32,bf16,f16", 0},
        {"forward", KEY_FORWARD, NULL, 0, "Time forward. Default: both directions", 0},
        {"backward", KEY_BACKWARD, NULL, 0, "Time backward", 0},
        {"weight-dtype", KEY_WEIGHT_DTYPE, "DTYPE", 0, "Default: that of x", 1},
        {"weight-offset", KEY_WEIGHT_OFFSET, "F", 0, "Scale by weight + F", 1},
        {"rounding", KEY_ROUNDING, "once|before-weight", 0, "Default: once", 1},
        {"residual", KEY_RESIDUAL, NULL, 0, "Fuse a residual add", 1},
        {"gate-order", KEY_GATE_ORDER, "after|before", 0, "Add a SiLU gate there", 1},
        {"groups", KEY_GROUPS, "G", 0, "Default: 1", 1},
        {0},
    };
    static const struct argp argp = {
        .options = own_options,
        .parser = parse,
        .doc = "Time a backend on random data, turn by turn with a copy on the same device.\v"
               "+- is half the distance between the quartiles. GB/s counts x twice for forward, "
               "three times for backward, and four times with a residual. A gate and its gradient "
               "count once each. share is that rate over the copy's.\n\nExample:\n  rmsnorm bench "
               "--shape 8192x4096 --dtype f32,bf16 --forward",
    };
    bench_request asked = {0};
    const cli_options options = cli_parse(&argp, &asked, CLI_BACKEND | CLI_JSON, argc, argv);
    fill_in_defaults(&asked);
    SCOPED(rms_device) *device = NULL;
    const rms_status status = rms_device_open(options.backend, &device);
    return cli_status(status ? status : report(&asked, device, options.json));
}
