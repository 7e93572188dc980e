#include "cli/cli.h"

static const char *const rounding_names[] = {[RMS_ROUND_ONCE] = "once",
                                             [RMS_ROUND_TO_INPUT] = "before-weight",
                                             [RMS_ROUND_TO_WEIGHT] = "before-weight"};
static const char *const rounding_dtypes[] = {
    [RMS_ROUND_ONCE] = NULL, [RMS_ROUND_TO_INPUT] = "x", [RMS_ROUND_TO_WEIGHT] = "weight"};
static const char *const output_dtypes[] = {
    [RMS_OUTPUT_INPUT] = "x", [RMS_OUTPUT_WIDER] = "wider", [RMS_OUTPUT_WEIGHT] = "weight"};

static const char *order_of(const rms_convention *convention) {
    return rms_options[RMS_GATE_ORDER].choices[convention->gate_order];
}

static const char *activation_of(const rms_convention *convention) {
    return rms_options[RMS_GATE_ACTIVATION].choices[convention->gate_activation];
}

static long long groups_of(const rms_convention *convention) {
    return convention->groups ? convention->groups : 1;
}

static json_t *gate_json(const rms_convention *convention) {
    if (!convention->gating) return json_null();
    return json_pack("{s:s, s:s, s:b}", "order", order_of(convention), "activation",
                     activation_of(convention), "required",
                     convention->gating == RMS_GATE_REQUIRED);
}

static json_t *convention_json(const rms_layer *layer) {
    const rms_convention *convention = &layer->convention;
    if (layer->problem || layer->unknown) return json_null();
    return json_pack("{s:f, s:f, s:s, s:s?, s:s, s:I, s:o}", "eps", convention->eps,
                     "weight_offset", convention->weight_offset, "rounding",
                     rounding_names[convention->rounding], "rounding_dtype",
                     rounding_dtypes[convention->rounding], "output_dtype",
                     output_dtypes[convention->output], "groups", groups_of(convention), "gate",
                     gate_json(convention));
}

static json_t *layer_json(const rms_layer *layer) {
    return json_pack("{s:o, s:o, s:o, s:s?, s:o, s:o, s:o}", "name", cli_json_text(layer->name),
                     "path", cli_json_text(layer->path), "shape",
                     layer->problem ? json_null() : cli_json_shape(layer->shape), "dtype",
                     layer->problem ? NULL : rms_dtype_name(layer->dtype), "convention",
                     convention_json(layer), "unknown", cli_json_text(layer->unknown), "problem",
                     cli_json_text(layer->problem));
}

static rms_status print_json(const rms_model *model) {
    json_t *layers = json_array();
    for (size_t i = 0; layers && rms_model_layer(model, i); i++) {
        cli_json_append(&layers, layer_json(rms_model_layer(model, i)));
    }
    return cli_print_json(json_pack("{s:o, s:o}", "model_type",
                                    cli_json_text(rms_model_type(model)), "layers", layers));
}

static void print_layer(const rms_layer *layer, int name_width) {
    printf("%-*s  ", name_width, cli_safe(layer->name).text);
    if (layer->problem) {
        printf("cannot be loaded: %s\n", cli_safe(layer->problem).text);
        return;
    }
    printf("%-7s  %-5s  ", rms_shape_format(layer->shape).text, rms_dtype_name(layer->dtype));
    if (layer->unknown) {
        printf("convention unknown: %s\n", cli_safe(layer->unknown).text);
        return;
    }
    const rms_convention *convention = &layer->convention;
    const char *dtype = rounding_dtypes[convention->rounding];
    printf("%-7g  %-6g  %-13s  %-6s  %-6s  %-6lld  ", convention->eps, convention->weight_offset,
           rounding_names[convention->rounding], dtype ? dtype : "-",
           output_dtypes[convention->output], groups_of(convention));
    if (!convention->gating) {
        puts("-");
        return;
    }
    printf("%s %s, %s\n", activation_of(convention), order_of(convention),
           convention->gating == RMS_GATE_REQUIRED ? "required" : "optional");
}

static void print_table(const rms_model *model) {
    size_t count = 0;
    int name_width = (int)strlen("layer");
    for (; rms_model_layer(model, count); count++) {
        const int width = (int)strlen(cli_safe(rms_model_layer(model, count)->name).text);
        if (width > name_width) name_width = width;
    }
    printf("model_type '%s', %zu norm%s\n", cli_safe(rms_model_type(model)).text, count,
           count == 1 ? "" : "s");
    if (count == 0) return;
    printf("%-*s  shape    dtype  eps      offset  rounding       to      output  groups  gate\n",
           name_width, "layer");
    for (size_t i = 0; i < count; i++) print_layer(rms_model_layer(model, i), name_width);
}

static error_t parse(int key, char *text, struct argp_state *state) {
    char **folder = state->input;
    if (key == ARGP_KEY_NO_ARGS) cli_usage_error(state, "DIR is missing");
    if (key != ARGP_KEY_ARG || *folder) return ARGP_ERR_UNKNOWN;
    *folder = text;
    return 0;
}

int cli_layers(int argc, char **argv) {
    static const struct argp argp = {
        .parser = parse,
        .args_doc = "DIR",
        .doc = "List a model folder's norms, with their shapes, dtypes and conventions.\v"
               "`to` is whose dtype the value is rounded to before the weight, and `output` is "
               "whose dtype y has. `gate` says how the layer applies --gate: its activation, and "
               "whether before or after the norm. No backend is used.\n\n"
               "Example:\n  rmsnorm layers SmolLM2-135M",
    };
    char *folder = NULL;
    const cli_options options = cli_parse(&argp, &folder, CLI_BACKEND | CLI_JSON, argc, argv);
    rms_model *model = NULL;
    rms_status status = rms_model_open(folder, &model);
    if (status == RMS_OK && options.json) {
        status = print_json(model);
    } else if (status == RMS_OK) {
        print_table(model);
    }
    rms_model_release(model);
    return cli_status(status);
}
