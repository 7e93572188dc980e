#include <inttypes.h>

#include "cli/cli.h"

typedef struct diff_request {
    const char *arguments[2];
    rms_tolerance tolerance;
    bool tolerant; /* a tolerance was typed; without one, the bits must be equal */
} diff_request;

enum { MOST_PANELS = 8 };

typedef struct diff_run {
    diff_request asked;
    rms_device *device;
    rms_file *files[2];
    cli_options options;
    cli_panel panels[MOST_PANELS];
    rms_error_map maps[MOST_PANELS];
    int panel_count;
    json_t *tensors; /* of the JSON report */
    int64_t elements;
    bool failed;
} diff_run;

enum { KEY_TOLERANCE = 0x100, KEY_ABSOLUTE };

static double parse_tolerance(struct argp_state *state, const char *option, const char *text) {
    const double value = cli_parse_number(state, option, text);
    if (value < 0) cli_usage_error(state, "%s is %g; it cannot be negative", option, value);
    ((diff_request *)state->input)->tolerant = true;
    return value;
}

static error_t parse(int key, char *text, struct argp_state *state) {
    diff_request *asked = state->input;
    switch (key) {
    case KEY_TOLERANCE: asked->tolerance.ulp = parse_tolerance(state, "--tolerance", text); break;
    case KEY_ABSOLUTE:
        asked->tolerance.absolute = parse_tolerance(state, "--absolute", text);
        break;
    case ARGP_KEY_ARG:
        if (state->arg_num >= 2) cli_usage_error(state, "two files at a time, not also '%s'", text);
        asked->arguments[state->arg_num] = text;
        break;
    case ARGP_KEY_END:
        if (!asked->arguments[1]) cli_usage_error(state, "give two files to compare");
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static rms_status read_piece(void *user, const rms_tensor *outline, int64_t first, rms_shape shape,
                             rms_tensor **piece) {
    cli_input *inputs = user;
    return cli_input_read(&inputs[outline == inputs[1].outline], first, shape, piece);
}

static void close_inputs(cli_input (*inputs)[2]) {
    for (int side = 0; side < 2; side++) cli_input_close(&(*inputs)[side]);
}

/* The picture has the first tensors that differ, or else the first of all. */
static rms_status add_panel(diff_run *c, const char *label, cli_input inputs[2], bool differs) {
    const int next = c->panel_count;
    if (next == MOST_PANELS || (!differs && c->panels[0].map)) return RMS_OK;
    c->panel_count += differs;
    c->panels[next] = (cli_panel){label, &c->maps[next]};
    const rms_status status =
        rms_compare_map(read_piece, inputs, inputs[0].outline, inputs[1].outline, &c->maps[next]);
    cli_progress_clear();
    return status;
}

static rms_status compare_entries(diff_run *c, const char *label, const char *const names[2]) {
    __attribute__((cleanup(close_inputs))) cli_input inputs[2] = {0};
    for (int side = 0; side < 2; side++)
        TRY(cli_input_find(c->files[side], names[side], c->device, RMS_DTYPE_NONE, &inputs[side]));
    const bool first_is_finer = inputs[0].entry->shape.rank >= inputs[1].entry->shape.rank;
    TRY(cli_input_reshape(&inputs[first_is_finer], inputs[!first_is_finer].entry->shape));
    const rms_tensor *const tensors[] = {inputs[0].outline, inputs[1].outline};
    rms_difference difference;
    int64_t beyond = 0;
    cli_stage("comparing %s", label);
    const rms_status status = rms_compare_from(read_piece, inputs, tensors[0], tensors[1],
                                               c->asked.tolerance, &difference, &beyond);
    cli_progress_clear();
    if (status) return rms_set_error(status, "%s: %s", label, rms_last_error());
    if (c->options.picture && difference.count > 0)
        TRY(add_panel(c, label, inputs, difference.unequal > 0));
    if (!c->asked.tolerant) beyond = difference.unequal;
    c->elements += difference.count;
    c->failed |= beyond > 0;

    const rms_shape shape = rms_tensor_shape(tensors[0]);
    const char *first = rms_dtype_name(rms_tensor_dtype(tensors[0]));
    const char *second = rms_dtype_name(rms_tensor_dtype(tensors[1]));
    if (c->options.json) {
        cli_json_append(&c->tensors,
                        json_pack("{s:o, s:o, s:[ss], s:I, s:o}", "name", cli_json_text(label),
                                  "shape", cli_json_shape(shape), "dtypes", first, second,
                                  "beyond_tolerance", (json_int_t)beyond, "difference",
                                  difference_json(&difference, shape)));
        return RMS_OK;
    }
    print_difference(label, &difference, shape);
    if (strcmp(first, second) != 0)
        printf("  dtypes     %s and %s, compared by value in the coarser ulp\n", first, second);
    if (c->asked.tolerant && beyond > 0) printf("  beyond the tolerance: %" PRId64 "\n", beyond);
    return RMS_OK;
}

static void report_lone_entry(diff_run *c, const char *name, int side) {
    const char *file = c->asked.arguments[side];
    c->failed = true;
    if (c->options.json) {
        cli_json_append(&c->tensors, json_pack("{s:o, s:o}", "name", cli_json_text(name), "only_in",
                                               cli_json_text(file)));
    } else {
        printf("%s: only in %s\n", cli_safe(name).text, cli_safe(file).text);
    }
}

static rms_status compare_by_name(diff_run *c) {
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < rms_file_count(c->files[side]); i++) {
            const char *name = rms_file_at(c->files[side], i)->name;
            if (!rms_file_find(c->files[!side], name)) {
                report_lone_entry(c, name, side);
            } else if (side == 0) {
                TRY(compare_entries(c, name, (const char *[]){name, name}));
            }
        }
    }
    return RMS_OK;
}

/* The name of the one tensor that an argument stands for, or NULL if it is a whole collection. */
static const char *chosen_name(const rms_file *file, const char *typed) {
    return typed || rms_file_count(file) != 1 ? typed : rms_file_at(file, 0)->name;
}

static rms_status compare_files(diff_run *c) {
    const char *typed[2] = {0};
    /* The reference holds every dtype, and starts no threads. */
    TRY(rms_device_open("reference", &c->device));
    for (int side = 0; side < 2; side++)
        TRY(cli_open_file(c->asked.arguments[side], &c->options.call, &c->files[side],
                          &typed[side]));
    const char *first = chosen_name(c->files[0], typed[0]);
    const char *second = chosen_name(c->files[1], typed[1]);
    const bool unnamed = (first && !*first) || (second && !*second);
    if (typed[0] || typed[1] || unnamed || (first && second)) {
        const char *label = first && *first ? first : second && *second ? second : "array";
        TRY(compare_entries(c, label, typed));
    } else {
        TRY(compare_by_name(c));
    }
    if (c->options.picture && c->elements > 0)
        TRY(cli_write_picture(c->options.picture, c->panels, c->panel_count ? c->panel_count : 1));
    if (c->failed || c->elements > 0) return RMS_OK;
    return rms_set_error(RMS_ERROR_ARGUMENT, "the files hold no elements to compare");
}

int cli_diff(int argc, char **argv) {
    static const struct argp_option own_options[] = {
        {"tolerance", KEY_TOLERANCE, "ULP", 0, "Accept elements this many ulp apart", 0},
        {"absolute", KEY_ABSOLUTE, "A", 0, "Also accept elements that differ by at most A", 0},
        {0},
    };
    static const struct argp argp = {
        .options = own_options,
        .parser = parse,
        .args_doc = "FILE[:NAME] FILE[:NAME]",
        .doc = "Compare saved results: two tensors, or two safetensors files name by name. Without "
               "a tolerance the bits must be equal. Any NaN equals any other.\v"
               "Example:\n  rmsnorm diff ours.npy theirs.npy --tolerance 4",
    };
    diff_run c = {0};
    c.options = cli_parse(&argp, &c.asked, CLI_JSON | CLI_RAW | CLI_PICTURE, argc, argv);
    c.tensors = json_array();
    rms_status status = compare_files(&c);
    if (!status && c.options.json) {
        status = cli_print_json(json_pack("{s:b, s:O}", "passed", !c.failed, "tensors", c.tensors));
    } else if (!status && c.asked.tolerant) {
        puts(c.failed ? "FAILED: not within the tolerance" : "passed: within the tolerance");
    } else if (!status) {
        puts(c.failed ? "FAILED: the files differ" : "passed: equal bits");
    }
    const int exit_status = status ? cli_status(status) : c.failed ? CLI_DIFFERENT : CLI_FINE;
    json_decref(c.tensors);
    rms_file_release(c.files[0]);
    rms_file_release(c.files[1]);
    rms_device_release(c.device);
    return exit_status;
}
