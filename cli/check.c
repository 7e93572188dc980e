#include <inttypes.h>

#include "diff_report.h"

typedef struct request {
    const char *backends[2], *x, *grad;
} request;

/* Built-in cases get one report for each dtype, since ulp of different dtypes do not add up. */
typedef struct section {
    const char *title;
    rms_check_report report;
} section;

typedef struct comparison {
    rms_check_args args;
    cli_norm norm;
    cli_input dy;
    int passes; /* over X */
    section sections[3];
    int count;
} comparison;

enum { KEY_GRAD = 0x100 };

static error_t parse(int key, char *text, struct argp_state *state) {
    request *asked = state->input;
    switch (key) {
    case KEY_GRAD: asked->grad = text; return 0;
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
    comparison *c = user;
    cli_input *input = outline == c->args.x    ? &c->norm.x
                       : outline == c->args.dy ? &c->dy
                                               : &c->norm.residual;
    if (input == &c->norm.x && first == 0 && c->passes++ > 0) cli_stage("checking dweight");
    return cli_input_read(input, first, shape, piece);
}

static rms_status run_section(comparison *c, const char *title) {
    c->sections[c->count].title = title;
    cli_stage("checking %s", title);
    const rms_status status =
        rms_check_from(read_piece, c, &c->args, &c->sections[c->count].report);
    cli_progress_clear();
    c->count += status == RMS_OK;
    return status;
}

static rms_status run_built_in(comparison *c) {
    static const rms_dtype dtypes[] = {RMS_F32, RMS_BF16, RMS_F16};
    rms_status status = RMS_OK;
    for (size_t i = 0; i < sizeof dtypes / sizeof dtypes[0]; i++) {
        c->args.y_dtype = dtypes[i];
        status = run_section(c, rms_dtype_name(dtypes[i]));
        if (status && status != RMS_ERROR_UNSUPPORTED) return status;
    }
    return c->count > 0 ? RMS_OK : status;
}

static rms_status run_own(comparison *c) {
    const cli_norm *norm = &c->norm;
    c->args.x = norm->x.outline;
    c->args.weight = norm->weight;
    c->args.residual = norm->residual.outline;
    c->args.dy = c->dy.outline;
    c->args.normalized_rank = norm->normalized_rank;
    c->args.eps = norm->eps;
    c->args.weight_offset = norm->weight_offset;
    c->args.early_rounding = norm->early_rounding;
    c->args.y_dtype = norm->y_dtype;
    c->args.sum_dtype = norm->sum_dtype;
    return run_section(c, "your tensors");
}

static rms_shape shape_of(const comparison *c, int output, const rms_difference *difference) {
    const bool is_weight = output == RMS_CHECK_DWEIGHT;
    if (c->args.x) return rms_tensor_shape(is_weight ? c->args.weight : c->args.x);
    const int64_t width = difference->worst_width;
    return is_weight ? RMS_SHAPE(width) : RMS_SHAPE(difference->count / width, width);
}

static const char *name_of(const comparison *c, int side) {
    return rms_device_name(c->args.devices[side]);
}

static bool passed(const comparison *c) {
    for (int i = 0; i < c->count; i++) {
        if (!c->sections[i].report.passed) return false;
    }
    return true;
}

static bool is_wrong(const comparison *c, int side) {
    for (int i = 0; i < c->count; i++) {
        for (int k = 0; k < RMS_CHECK_OUTPUTS; k++) {
            if (c->sections[i].report.outputs[k].out_of_bounds[side] > 0) return true;
        }
    }
    return false;
}

static json_t *side_json(const comparison *c, const rms_check_output *output, int k, int side) {
    const rms_difference *difference = &output->from_reference[side];
    return json_pack("{s:I, s:o}", "out_of_bounds", (json_int_t)output->out_of_bounds[side],
                     "from_reference", difference_json(difference, shape_of(c, k, difference)));
}

static json_t *section_json(const comparison *c, const section *part) {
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
    return json_pack("{s:s, s:b, s:i, s:i, s:o}", "inputs", part->title, "passed",
                     part->report.passed, "cases", part->report.cases, "unsupported",
                     part->report.unsupported, "outputs", outputs);
}

static json_t *report_json(const comparison *c) {
    json_t *sections = json_array();
    for (int i = 0; i < c->count; i++) cli_json_append(&sections, section_json(c, &c->sections[i]));
    return json_pack("{s:[oo], s:b, s:b, s:[bb], s:o}", "devices", cli_json_text(name_of(c, 0)),
                     cli_json_text(name_of(c, 1)), "passed", passed(c), "same_bits_promised",
                     c->sections[0].report.same_bits_promised, "wrong", is_wrong(c, 0),
                     is_wrong(c, 1), "sections", sections);
}

static void print_side(const comparison *c, const rms_check_output *output, int k, int side) {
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

static void print_section(const comparison *c, const section *part) {
    printf("== %s: %" PRId32 " cases", part->title, part->report.cases);
    if (part->report.unsupported) printf(", and %" PRId32 " unsupported", part->report.unsupported);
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

static void print_report(const comparison *c) {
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
    } else if (!is_wrong(c, 0) && !is_wrong(c, 1)) {
        puts("FAILED: both promise the same bits, but their bits differ");
    }
}

static int run(const request *asked, const cli_options *options) {
    comparison c = {.args = rms_check_defaults(NULL, NULL)};
    rms_device *holder = NULL; /* of the user's tensors: the reference takes every dtype */
    rms_status status = rms_device_open("reference", &holder);
    for (int side = 0; side < 2 && !status; side++)
        status = rms_device_open(asked->backends[side], &c.args.devices[side]);
    if (!status && asked->x) status = cli_norm_load(&options->norm, asked->x, holder, &c.norm);
    if (!status) status = cli_input_open(asked->grad, holder, options->norm.input_dtype, &c.dy);
    if (!status) status = asked->x ? run_own(&c) : run_built_in(&c);
    if (!status && options->json) status = cli_print_json(report_json(&c));
    if (!status && !options->json) print_report(&c);

    const int exit_status = status ? cli_status(status) : passed(&c) ? CLI_FINE : CLI_DIFFERENT;
    cli_input_close(&c.dy);
    cli_norm_release(&c.norm);
    rms_device_release(c.args.devices[0]);
    rms_device_release(c.args.devices[1]);
    rms_device_release(holder);
    return exit_status;
}

int cli_check(int argc, char **argv) {
    static const struct argp_option own_options[] = {
        {"grad", KEY_GRAD, "DY", 0, "The gradient of y (default: seeded random values)", 0},
        {0},
    };
    static const struct argp argp = {
        .options = own_options,
        .parser = parse,
        .args_doc = "A B [X]",
        .doc = "Run forward and backward on backends A and B, on built-in cases or on X, and "
               "compare them with each other and with the float64 reference. It fails if one is "
               "past its error bound, or if both promise the same bits and differ.\v"
               "Examples:\n  rmsnorm check cpu cuda\n"
               "  rmsnorm check cpu ./rmsnorm-mine.so x.npy --weight w.npy",
    };
    request asked = {0};
    const cli_options options = cli_parse(&argp, &asked, CLI_JSON | CLI_NORM, argc, argv);
    if (!asked.x && (options.norm.any || asked.grad)) {
        return cli_status(rms_set_error(
            RMS_ERROR_ARGUMENT, "these options need X: the built-in cases bring their own"));
    }
    return run(&asked, &options);
}
