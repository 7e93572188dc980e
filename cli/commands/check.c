#include <inttypes.h>

#include "cli/cli.h"

typedef struct check_request {
    const char *backends[2], *x;
} check_request;

/* Built-in cases get one report for each dtype, since ulp of different dtypes do not add up. */
typedef struct section {
    const char *title;
    rms_check_report report;
} section;

typedef struct check_run {
    rms_check_args args;
    cli_call call;
    int passes; /* over X */
    section sections[3];
    int count;
} check_run;

static error_t parse(int key, char *text, struct argp_state *state) {
    check_request *asked = state->input;
    switch (key) {
    case ARGP_KEY_ARG:
        if (state->arg_num > 2) cli_usage_error(state, "one X at a time, not also '%s'", text);
        *(state->arg_num < 2 ? &asked->backends[state->arg_num] : &asked->x) = text;
        return 0;
    case ARGP_KEY_END:
        if (!asked->backends[1]) cli_usage_error(state, "give two backends to compare");
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static rms_status read_piece(void *user, const rms_tensor *outline, int64_t first, rms_shape shape,
                             rms_tensor **piece) {
    check_run *c = user;
    cli_input *x = &c->call.inputs[RMS_X], *input = x;
    while (input->outline != outline) input++;
    if (input == x && first == 0 && c->passes++ > 0) cli_stage("checking dweight");
    return cli_input_read(input, first, shape, piece);
}

static rms_status run_section(check_run *c, const char *title) {
    c->sections[c->count].title = title;
    cli_stage("checking %s", title);
    const rms_status status = rms_check(&c->args, &c->sections[c->count].report);
    cli_progress_clear();
    c->count += status == RMS_OK;
    return status;
}

static rms_status run_built_in(check_run *c) {
    static const rms_dtype dtypes[] = {RMS_F32, RMS_BF16, RMS_F16};
    rms_status status = RMS_OK;
    for (size_t i = 0; i < sizeof dtypes / sizeof dtypes[0]; i++) {
        c->args.y_dtype = dtypes[i];
        status = run_section(c, rms_dtype_name(dtypes[i]));
        if (status && status != RMS_ERROR_UNSUPPORTED) return status;
    }
    return c->count > 0 ? RMS_OK : status;
}

static rms_shape shape_of(const check_run *c, int output, const rms_difference *difference) {
    const bool is_weight = output == RMS_CHECK_DWEIGHT;
    if (c->args.call)
        return rms_tensor_shape(c->args.call->tensors[is_weight ? RMS_WEIGHT : RMS_X]);
    const int64_t width = difference->worst_width;
    return is_weight ? RMS_SHAPE(width) : RMS_SHAPE(difference->count / width, width);
}

static const char *name_of(const check_run *c, int side) {
    return rms_device_name(c->args.devices[side]);
}

static bool passed(const check_run *c) {
    for (int i = 0; i < c->count; i++) {
        if (!c->sections[i].report.passed) return false;
    }
    return true;
}

/* Why the run cannot be judged, or NULL if it passed or if some section failed. */
static const char *doubt_of(const check_run *c) {
    const char *doubt = NULL;
    for (int i = 0; i < c->count; i++) {
        const rms_check_report *report = &c->sections[i].report;
        if (!report->passed && !report->inconclusive) return NULL;
        if (report->inconclusive) doubt = report->doubt;
    }
    return doubt;
}

static bool is_wrong(const check_run *c, int side) {
    for (int i = 0; i < c->count; i++) {
        for (int k = 0; k < RMS_CHECK_OUTPUTS; k++) {
            if (c->sections[i].report.outputs[k].out_of_bounds[side] > 0) return true;
        }
    }
    return false;
}

static json_t *side_json(const check_run *c, const rms_check_output *output, int k, int side) {
    const rms_difference *difference = &output->from_reference[side];
    return json_pack("{s:I, s:o}", "out_of_bounds", (json_int_t)output->out_of_bounds[side],
                     "from_reference", difference_json(difference, shape_of(c, k, difference)));
}

static json_t *section_json(const check_run *c, const section *part) {
    json_t *outputs = json_object();
    for (int k = 0; k < RMS_CHECK_OUTPUTS; k++) {
        const rms_check_output *output = &part->report.outputs[k];
        if (output->between.count == 0) continue;
        json_object_set_new(
            outputs, output->name,
            json_pack("{s:o, s:[oo]}", "between",
                      difference_json(&output->between, shape_of(c, k, &output->between)), "sides",
                      side_json(c, output, k, 0), side_json(c, output, k, 1)));
    }
    return json_pack("{s:s, s:b, s:i, s:i, s:i, s:o}", "inputs", part->title, "passed",
                     part->report.passed, "cases", part->report.cases, "unsupported",
                     part->report.unsupported, "refused", part->report.refused, "outputs", outputs);
}

static json_t *report_json(const check_run *c) {
    json_t *sections = json_array();
    for (int i = 0; i < c->count; i++) cli_json_append(&sections, section_json(c, &c->sections[i]));
    const char *doubt = doubt_of(c);
    return json_pack("{s:[oo], s:b, s:b, s:o, s:b, s:[bb], s:o}", "devices",
                     cli_json_text(name_of(c, 0)), cli_json_text(name_of(c, 1)), "passed",
                     passed(c), "inconclusive", doubt != NULL, "doubt",
                     cli_json_text(doubt ? doubt : ""), "same_bits_promised",
                     c->sections[0].report.same_bits_promised, "wrong", is_wrong(c, 0),
                     is_wrong(c, 1), "sections", sections);
}

static void print_side(const check_run *c, const rms_check_output *output, int k, int side) {
    const rms_difference *difference = &output->from_reference[side];
    const rms_shape where = worst_coordinates(difference, shape_of(c, k, difference));
    printf(
        "  %-10s %.3g ulp from the reference at %s, bias %+.3f: ", cli_safe(name_of(c, side)).text,
        difference->max_ulp, rms_shape_format(where).text, difference->bias_ulp);
    if (output->out_of_bounds[side] == 0) {
        puts("within bounds");
    } else {
        printf("%" PRId64 " OUT OF BOUNDS\n", output->out_of_bounds[side]);
    }
}

static void print_section(const check_run *c, const section *part) {
    printf("== %s: %" PRId32 " cases", part->title, part->report.cases);
    if (part->report.unsupported) printf(", and %" PRId32 " unsupported", part->report.unsupported);
    if (part->report.refused) printf(" (%" PRId32 " declared, but refused)", part->report.refused);
    putchar('\n');
    for (int k = 0; k < RMS_CHECK_OUTPUTS; k++) {
        const rms_check_output *output = &part->report.outputs[k];
        if (output->between.count == 0) continue;
        print_difference(output->name, &output->between, shape_of(c, k, &output->between));
        print_side(c, output, k, 0);
        print_side(c, output, k, 1);
    }
    putchar('\n');
}

static void print_report(const check_run *c) {
    bool equal = true;
    for (int i = 0; i < c->count; i++) {
        print_section(c, &c->sections[i]);
        for (int k = 0; k < RMS_CHECK_OUTPUTS; k++)
            equal &= c->sections[i].report.outputs[k].between.unequal == 0;
    }
    for (int side = 0; side < 2; side++) {
        if (is_wrong(c, side)) printf("FAILED: %s is wrong\n", cli_safe(name_of(c, side)).text);
    }
    if (passed(c)) {
        printf("passed: both are within bounds, with %s bits\n", equal ? "equal" : "different");
    } else if (doubt_of(c)) {
        printf("cannot judge: %s\n", cli_safe(doubt_of(c)).text);
    } else if (!is_wrong(c, 0) && !is_wrong(c, 1)) {
        puts(c->sections[0].report.same_bits_promised && !equal
                 ? "FAILED: both promise the same bits, but their bits differ"
                 : "FAILED: one refuses every case of a feature that it declares: run `conform`");
    }
}

static int run(const check_request *asked, const cli_options *options) {
    check_run c = {.args = rms_check_defaults(NULL, NULL)};
    SCOPED(rms_device) *holder = NULL; /* of the user's tensors: the reference takes every dtype */
    rms_status status = rms_device_open("reference", &holder);
    for (int side = 0; side < 2 && !status; side++)
        status = rms_device_open(asked->backends[side], &c.args.devices[side]);
    if (!status && asked->x) status = cli_call_open(&options->call, holder, &c.call);
    c.args.call = asked->x ? &c.call.args : NULL;
    static rms_error_map maps[RMS_MAX_ROLES];
    c.args.maps = options->picture ? maps : NULL;
    c.args.reader = read_piece;
    c.args.user = &c;
    if (!status) status = asked->x ? run_section(&c, "your tensors") : run_built_in(&c);
    if (!status && options->picture) status = cli_picture_outputs(options->picture, maps);
    if (!status && options->json) status = cli_print_json(report_json(&c));
    if (!status && !options->json) print_report(&c);

    const int exit_status =
        status ? cli_status(status) : cli_verdict(passed(&c), doubt_of(&c) != NULL);
    cli_call_close(&c.call);
    rms_device_release(c.args.devices[0]);
    rms_device_release(c.args.devices[1]);
    return exit_status;
}

int cli_check(int argc, char **argv) {
    static const struct argp argp = {
        .parser = parse,
        .args_doc = "A B [X]",
        .doc = "Run forward and backward on backends A and B, on built-in cases or on X, and "
               "compare them with each other and with the float64 reference. It fails if one is "
               "past its error bound, or if both promise the same bits and differ. Without --grad, "
               "dy is seeded noise.\v"
               "Examples:\n  rmsnorm check cpu cuda\n"
               "  rmsnorm check cpu ./rmsnorm-mine.so x.npy --weight w.npy",
    };
    check_request asked = {0};
    cli_options options =
        cli_parse(&argp, &asked, CLI_JSON | CLI_FORWARD | CLI_BACKWARD | CLI_PICTURE, argc, argv);
    options.call.files[RMS_X] = asked.x;
    if (!asked.x && (options.call.any || options.picture)) {
        return cli_status(rms_set_error(
            RMS_ERROR_ARGUMENT, "these options need X: the built-in cases bring their own"));
    }
    return run(&asked, &options);
}
