#include "cli/commands/layers.h"

#include <inttypes.h>
#include <rmsnorm/args.h>
#include <rmsnorm/model.h>
#include <rmsnorm/runtime.h>
#include <stdio.h>
#include <string.h>

#include "cli/input/input_file.h"
#include "cli/options/command_line.h"
#include "cli/report/exit_status.h"
#include "cli/report/json.h"
#include "cli/report/text.h"
#include "common/shapes.h"

/* The details of a convention in the words that both reports use. */
typedef struct convention_words {
    const char *rounding;       /* a value of --rounding */
    const char *rounding_dtype; /* whose dtype an early rounding goes to; NULL if there is none */
    const char *output_dtype;   /* whose dtype y has */
    const char *gate_order, *gate_activation;
    int64_t groups;
} convention_words;

static convention_words describe(const rms_convention *convention) {
    static const char *const rounding_dtypes[] = {
        [RMS_ROUND_ONCE] = NULL, [RMS_ROUND_TO_INPUT] = "x", [RMS_ROUND_TO_WEIGHT] = "weight"};
    static const char *const output_dtypes[] = {
        [RMS_OUTPUT_INPUT] = "x", [RMS_OUTPUT_WIDER] = "wider", [RMS_OUTPUT_WEIGHT] = "weight"};
    return (convention_words){
        .rounding = convention->rounding == RMS_ROUND_ONCE ? "once" : "before-weight",
        .rounding_dtype = rounding_dtypes[convention->rounding],
        .output_dtype = output_dtypes[convention->output],
        .gate_order = rms_options[RMS_GATE_ORDER].choices[convention->gate_order],
        .gate_activation = rms_options[RMS_GATE_ACTIVATION].choices[convention->gate_activation],
        .groups = convention->groups ? convention->groups : 1,
    };
}

/* --- As JSON --- */

static json_t *gate_json(const rms_convention *convention) {
    if (convention->gating == RMS_GATE_NONE) return json_null();
    const convention_words words = describe(convention);
    json_t *json = json_object();
    add_to_object(&json, "order", text_json(words.gate_order));
    add_to_object(&json, "activation", text_json(words.gate_activation));
    add_to_object(&json, "required", json_boolean(convention->gating == RMS_GATE_REQUIRED));
    return json;
}

static json_t *convention_json(const rms_convention *convention) {
    const convention_words words = describe(convention);
    json_t *json = json_object();
    add_to_object(&json, "eps", number_json(convention->eps));
    add_to_object(&json, "weight_offset", number_json(convention->weight_offset));
    add_to_object(&json, "rounding", text_json(words.rounding));
    add_to_object(&json, "rounding_dtype", text_json(words.rounding_dtype));
    add_to_object(&json, "output_dtype", text_json(words.output_dtype));
    add_to_object(&json, "groups", json_integer(words.groups));
    add_to_object(&json, "gate", gate_json(convention));
    return json;
}

static json_t *layer_json(const rms_layer *layer) {
    const bool is_loadable = !layer->problem, has_convention = is_loadable && !layer->unknown;
    json_t *json = json_object();
    add_to_object(&json, "name", text_json(layer->name));
    add_to_object(&json, "path", text_json(layer->path));
    add_to_object(&json, "shape", is_loadable ? shape_json(layer->shape) : json_null());
    add_to_object(&json, "dtype", text_json(is_loadable ? rms_dtype_name(layer->dtype) : NULL));
    add_to_object(&json, "convention",
                  has_convention ? convention_json(&layer->convention) : json_null());
    add_to_object(&json, "unknown", text_json(layer->unknown));
    add_to_object(&json, "problem", text_json(layer->problem));
    return json;
}

static json_t *model_json(const rms_model *model) {
    json_t *layers = json_array();
    for (size_t i = 0; rms_model_layer(model, i); i++)
        add_to_array(&layers, layer_json(rms_model_layer(model, i)));
    json_t *json = json_object();
    add_to_object(&json, "model_type", text_json(rms_model_type(model)));
    add_to_object(&json, "layers", layers);
    return json;
}

/* --- As a table --- */

static void print_convention(const rms_convention *convention) {
    const convention_words words = describe(convention);
    printf("%-7g  %-6g  %-13s  %-6s  %-6s  %-6" PRId64 "  ", convention->eps,
           convention->weight_offset, words.rounding,
           words.rounding_dtype ? words.rounding_dtype : "-", words.output_dtype, words.groups);
    if (convention->gating == RMS_GATE_NONE) {
        puts("-");
    } else {
        printf("%s %s, %s\n", words.gate_activation, words.gate_order,
               convention->gating == RMS_GATE_REQUIRED ? "required" : "optional");
    }
}

static void print_layer(const rms_layer *layer, int name_width) {
    printf("%-*s  ", name_width, escaped(layer->name).text);
    if (layer->problem) {
        printf("cannot be loaded: %s\n", escaped(layer->problem).text);
        return;
    }
    printf("%-7s  %-5s  ", SHAPE_TEXT(layer->shape), rms_dtype_name(layer->dtype));
    if (layer->unknown) {
        printf("convention unknown: %s\n", escaped(layer->unknown).text);
    } else {
        print_convention(&layer->convention);
    }
}

static void print_table(const rms_model *model) {
    size_t count = 0;
    int name_width = (int)strlen("layer");
    for (; rms_model_layer(model, count); count++) {
        const int width = (int)strlen(escaped(rms_model_layer(model, count)->name).text);
        if (width > name_width) name_width = width;
    }
    printf("model_type '%s', %zu norm%s\n", escaped(rms_model_type(model)).text, count,
           count == 1 ? "" : "s");
    if (count == 0) return;
    printf("%-*s  shape    dtype  eps      offset  rounding       to      output  groups  gate\n",
           name_width, "layer");
    for (size_t i = 0; i < count; i++) print_layer(rms_model_layer(model, i), name_width);
}

/* --- The command --- */

static int run(const invocation *call) {
    const command_line line = parse_command_line(call, NULL);
    rms_model *model = NULL;
    if (open_model(line.arguments[0], &model) != RMS_OK) return report_last_error();
    rms_status status = RMS_OK;
    if (line.json) {
        status = print_json(model_json(model));
    } else {
        print_table(model);
    }
    const int exit_status = status == RMS_OK ? EXIT_OK : report_last_error();
    rms_model_release(model);
    return exit_status;
}

const command_info layers_command = {
    .name = "layers",
    .summary = "List a model's norms and their settings",
    .usage = "MODEL [OPTION...]",
    .description =
        "List a model's norms, with the shape, the dtype and the settings of each. Give one of the "
        "names to another command as --layer. No backend is used.\n"
        "In the table, `to` says whose dtype the value is rounded to before the weight, and "
        "`output` says whose dtype y has. `gate` says how the layer applies --gate: with which "
        "activation, and whether before or after the norm.",
    .examples = "rmsnorm layers SmolLM2-135M\nrmsnorm layers SmolLM2-135M-Q4_K_M.gguf",
    .arguments = {{"MODEL", VALUE_PATH,
                   .help = "A folder with config.json and safetensors weights, or a GGUF file"}},
    .accepted = {.backend = true, .json = true},
    .run = run,
};
