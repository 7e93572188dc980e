#include "cli/cli.h"

typedef struct explain_run {
    const char *x, *results[RMS_ROLES]; /* that of RMS_NO_ROLE is the second argument */
    cli_options options;
    cli_call call;
    rms_file *collection;
    cli_input outputs[RMS_ROLES];
} explain_run;

enum { KEY_RESULT = 0x100 }; /* plus the role */

static error_t parse(int key, char *text, struct argp_state *state) {
    explain_run *c = state->input;
    bool has_result = false;
    if (key > KEY_RESULT && key < KEY_RESULT + RMS_ROLES) {
        c->results[key - KEY_RESULT] = text;
    } else if (key == ARGP_KEY_ARG) {
        if (state->arg_num > 1) cli_usage_error(state, "one X and one Y, not also '%s'", text);
        *(state->arg_num ? &c->results[RMS_NO_ROLE] : &c->x) = text;
    } else if (key == ARGP_KEY_END) {
        for (int r = 0; r < RMS_ROLES; r++) has_result |= c->results[r] != NULL;
        if (!c->x || !has_result) cli_usage_error(state, "give X, and the Y that was made from it");
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static rms_status read_piece(void *user, const rms_tensor *outline, int64_t first, rms_shape shape,
                             rms_tensor **piece) {
    explain_run *c = user;
    rms_role r = RMS_X;
    while (c->call.inputs[r].outline != outline && c->outputs[r].outline != outline) r++;
    return cli_input_read(rms_roles[r].is_output ? &c->outputs[r] : &c->call.inputs[r], first,
                          shape, piece);
}

/* The second argument is the results that `forward` or `backward` would save, or else one. */
static rms_status open_second_argument(explain_run *c, rms_device *device) {
    const char *name = NULL;
    TRY(cli_open_file(c->results[RMS_NO_ROLE], &c->options.call, &c->collection, &name));
    const bool has_dy = c->options.call.files[RMS_DY];
    bool found = false;
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        const char *saved = rms_roles[r == RMS_SUM ? RMS_RESIDUAL : r].field.name;
        const bool is_meant = name ? strcmp(name, saved) == 0 : !c->results[r];
        /* A file that also holds X may hold the residual input under that name. */
        if (r == RMS_SUM && (!c->call.args.dtypes[r] || rms_file_find(c->collection, "x")))
            continue;
        if (!rms_roles[r].is_output || !is_meant || !rms_file_find(c->collection, saved)) continue;
        TRY(cli_input_find(c->collection, saved, device, RMS_DTYPE_NONE, &c->outputs[r]));
        found = true;
    }
    if (found) return RMS_OK;
    const rms_role r = has_dy && !c->results[RMS_DX] ? RMS_DX : RMS_Y;
    return cli_input_find(c->collection, name, device, RMS_DTYPE_NONE, &c->outputs[r]);
}

static rms_status open_results(explain_run *c, rms_device *device, rms_args *args) {
    if (c->results[RMS_NO_ROLE]) TRY(open_second_argument(c, device));
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        const rms_role_info *role = &rms_roles[r];
        cli_input *output = &c->outputs[r];
        if (!output->outline)
            TRY(cli_input_open(c->results[r], &c->options.call, device, RMS_DTYPE_NONE, output));
        if (!output->outline) continue;
        const rms_role lacking = !args->tensors[role->like] ? role->like
                                 : role->field.in_args[RMS_BACKWARD] && !args->tensors[RMS_DY]
                                     ? RMS_DY
                                     : RMS_NO_ROLE;
        if (lacking)
            return rms_set_error(RMS_ERROR_ARGUMENT, "judging %s needs --%s", role->field.name,
                                 role_flag(lacking));
        if (!!role->is_broadcast) TRY(cli_input_hold(output));
        args->tensors[r] = !role->is_broadcast ? output->outline : output->whole;
    }
    return RMS_OK;
}

static json_t *report_json(const explain_run *c, const rms_explanation *e, json_t *arguments) {
    json_t *wrong = json_object();
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        if (c->outputs[r].outline)
            json_object_set_new(wrong, rms_roles[r].field.name, json_integer(e->wrong[r]));
    }
    return json_pack("{s:b, s:b, s:s, s:O, s:s, s:s, s:o}", "passed", e->passed, "inconclusive",
                     e->inconclusive, "cause", e->cause, "options", arguments, "evidence",
                     e->evidence, "advice", e->advice, "wrong", wrong);
}

static void print_report(const explain_run *c, const rms_explanation *e, json_t *arguments) {
    puts(e->evidence);
    if (e->passed) puts("passed: a right result for these options");
    if (!e->passed) printf("%s%s\n", e->inconclusive ? "" : "FAILED: ", e->cause);
    if (*e->advice) printf("  to know more: %s\n", e->advice);
    if (!e->reproduced) return;
    printf("  to reproduce: rmsnorm %s", c->options.call.files[RMS_DY] ? "backward" : "forward");
    cli_print_word(c->x);
    for (size_t i = 0; i < json_array_size(arguments); i++)
        cli_print_word(json_string_value(json_array_get(arguments, i)));
    puts(" -o OUT.safetensors");
}

static rms_status run(explain_run *c, rms_explanation *e) {
    static rms_error_map maps[RMS_MAX_ROLES];
    const char *picture = c->options.picture;
    SCOPED(rms_device) *holder = NULL; /* the reference takes every dtype */
    TRY(rms_device_open("reference", &holder));
    TRY(cli_call_open(&c->options.call, holder, &c->call));
    rms_args args = c->call.args;
    TRY(open_results(c, holder, &args));
    cli_stage("judging");
    const rms_status status = rms_explain(
        &(rms_explain_args){sizeof(rms_explain_args), &args, read_piece, c, picture ? maps : NULL},
        e);
    cli_progress_clear();
    TRY(status);
    if (picture) TRY(cli_picture_outputs(picture, maps));
    json_auto_t *arguments =
        e->reproduced ? cli_arguments(&c->options.call, &c->call, e) : json_null();
    if (!arguments) return rms_set_error(RMS_ERROR_MEMORY, "out of memory for the options");
    if (c->options.json) return cli_print_json(report_json(c, e, arguments));
    print_report(c, e, arguments);
    return RMS_OK;
}

int cli_explain(int argc, char **argv) {
    static struct argp_option own_options[RMS_ROLES + 1] = {
        {.doc = "More results to judge:", .group = 1}};
    for (int r = RMS_X, count = 1; r < RMS_ROLES; r++) {
        if (rms_roles[r].is_output && r != RMS_Y)
            own_options[count++] =
                (struct argp_option){rms_roles[r].field.name, KEY_RESULT + r, "TENSOR", 0, NULL, 0};
    }
    static const struct argp argp = {
        .options = own_options,
        .parser = parse,
        .args_doc = "X Y\nX DX --grad DY",
        .doc = "Say whether another engine's Y is a right result for X and these options, and if "
               "not, why: the options that reproduce it, or its fault. Y may also be a file of "
               "results, named as `forward` and `backward` name them.\v"
               "Examples:\n  rmsnorm explain x.npy theirs.npy --weight w.npy\n"
               "  rmsnorm explain x.npy dx.npy --weight w.npy --grad dy.npy --dweight dw.npy",
    };
    explain_run c = {0};
    c.options =
        cli_parse(&argp, &c, CLI_JSON | CLI_FORWARD | CLI_BACKWARD | CLI_PICTURE, argc, argv);
    cli_call_options *typed = &c.options.call;
    typed->files[RMS_X] = c.x;
    typed->values.dtypes[RMS_DX] = typed->values.dtypes[RMS_Y];
    rms_explanation e = {0};
    const rms_status status = run(&c, &e);
    const int exit_status = status ? cli_status(status) : cli_verdict(e.passed, e.inconclusive);
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) cli_input_close(&c.outputs[r]);
    rms_file_release(c.collection);
    cli_call_close(&c.call);
    return exit_status;
}
