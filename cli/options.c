#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli.h"

void cli_usage_error(const struct argp_state *state, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    argp_error(state, "%s", cli_safe(message).text);
    exit(CLI_FAILED);
}

double cli_parse_number(const struct argp_state *state, const char *option, const char *text) {
    char *end;
    errno = 0;
    const double value = strtod(text, &end);
    if (end == text || *end || !isfinite(value) || (errno == ERANGE && value == 0)) {
        cli_usage_error(state, "%s takes a finite number such as 1e-5, not '%s'", option, text);
    }
    return value;
}

int64_t cli_parse_integer(const struct argp_state *state, const char *option, const char *text,
                          int64_t least, int64_t most) {
    char *end;
    errno = 0;
    const int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || errno == ERANGE || value < least || value > most) {
        cli_usage_error(state, "%s takes an integer from %" PRId64 " to %" PRId64 ", not '%s'",
                        option, least, most, text);
    }
    return value;
}

rms_dtype cli_parse_dtype(const struct argp_state *state, const char *option, const char *text) {
    static const struct {
        rms_dtype dtype;
        const char *long_name;
    } dtypes[] = {
        {RMS_F32, "float32"}, {RMS_BF16, "bfloat16"}, {RMS_F16, "float16"}, {RMS_F64, "float64"}};
    for (size_t i = 0; i < sizeof dtypes / sizeof dtypes[0]; i++) {
        if (strcasecmp(text, rms_dtype_name(dtypes[i].dtype)) == 0 ||
            strcasecmp(text, dtypes[i].long_name) == 0) {
            return dtypes[i].dtype;
        }
    }
    cli_usage_error(state, "%s takes f32, bf16, f16 or f64, not '%s'", option, text);
}

enum {
    KEY_BACKEND = 0x1000,
    KEY_JSON,
    KEY_WEIGHT,
    KEY_EPS,
    KEY_AXIS,
    KEY_MODEL,
    KEY_LAYER,
    KEY_WEIGHT_OFFSET,
    KEY_ROUNDING,
    KEY_RESIDUAL,
    KEY_INPUT_DTYPE,
    KEY_WEIGHT_DTYPE,
    KEY_OUTPUT_DTYPE,
    KEY_SUM_DTYPE,
    KEY_ROUNDING_DTYPE
};

static const struct argp_option backend_options[] = {
    {"backend", KEY_BACKEND, "NAME", 0,
     "auto, NAME, NAME:INDEX or a plugin's path; overrides RMSNORM_BACKEND", 0},
    {0},
};

static const struct argp_option json_options[] = {
    {"json", KEY_JSON, NULL, 0, "Print the report as JSON", 0},
    {0},
};

static const struct argp_option norm_options[] = {
    {NULL, 0, NULL, 0, "The norm:", 10},
    {"weight", KEY_WEIGHT, "W", 0, "The weight; with none, there is no affine step", 0},
    {"eps", KEY_EPS, "E", 0, "Added to the mean square (default 1e-6)", 0},
    {"axis", KEY_AXIS, "A", 0,
     "Normalize the dimensions from A on (default: the weight's, else the last)", 0},
    {"residual", KEY_RESIDUAL, "R", 0, "Normalize X + R", 0},
    {NULL, 0, NULL, 0, "A model's norm (other options override what its folder says):", 11},
    {"model", KEY_MODEL, "DIR", 0, "A folder with config.json and safetensors weights", 0},
    {"layer", KEY_LAYER, "NAME", 0, "The weight's name there, with or without .weight", 0},
    {"weight-offset", KEY_WEIGHT_OFFSET, "F", 0, "Scale by weight + F (default 0)", 0},
    {"rounding", KEY_ROUNDING, "WHEN", 0, "once (the default) or before-weight", 0},
    {NULL, 0, NULL, 0, "Dtypes (f32, bf16, f16 or f64):", 12},
    {"input-dtype", KEY_INPUT_DTYPE, "T", 0, "Convert X, R and gradients to this as they load", 0},
    {"weight-dtype", KEY_WEIGHT_DTYPE, "T", 0, "Convert the weight to this as it loads", 0},
    {"output-dtype", KEY_OUTPUT_DTYPE, "T", 0, "Of y or dx (default: X's)", 0},
    {"sum-dtype", KEY_SUM_DTYPE, "T", 0, "Of X + R (default: the wider)", 0},
    {"rounding-dtype", KEY_ROUNDING_DTYPE, "T", 0,
     "Round to this before the weight (default for before-weight: X's)", 0},
    {0},
};

static rms_rounding parse_rounding(const struct argp_state *state, const char *text) {
    if (strcasecmp(text, "once") == 0) return RMS_ROUND_ONCE;
    if (strcasecmp(text, "before-weight") == 0) return RMS_ROUND_TO_INPUT;
    cli_usage_error(state, "--rounding takes once or before-weight, not '%s'", text);
}

static void check_norm_options(const struct argp_state *state, const cli_norm_options *norm) {
    if (norm->model && !norm->layer) {
        cli_usage_error(state, "--model needs --layer; `rmsnorm layers DIR` lists them");
    }
    if (norm->layer && !norm->model) cli_usage_error(state, "--layer needs --model");
    const bool changes_weight = norm->weight_dtype || fabs(norm->weight_offset) > 0;
    if (changes_weight && !norm->weight && !norm->model) {
        cli_usage_error(state, "--weight-%s needs --weight or --model",
                        norm->weight_dtype ? "dtype" : "offset");
    }
    if (norm->sum_dtype && !norm->residual) cli_usage_error(state, "--sum-dtype needs --residual");
    if (norm->rounding_dtype && norm->has_rounding && norm->rounding == RMS_ROUND_ONCE) {
        cli_usage_error(state, "--rounding-dtype contradicts --rounding once");
    }
    if (norm->eps < 0) cli_usage_error(state, "--eps is %g; it cannot be negative", norm->eps);
}

static error_t parse_norm(int key, char *text, struct argp_state *state) {
    cli_norm_options *norm = &((cli_options *)state->input)->norm;
    switch (key) {
    case KEY_WEIGHT: norm->weight = text; break;
    case KEY_RESIDUAL: norm->residual = text; break;
    case KEY_MODEL: norm->model = text; break;
    case KEY_LAYER: norm->layer = text; break;
    case KEY_EPS: norm->eps = cli_parse_number(state, "--eps", text); break;
    case KEY_WEIGHT_OFFSET:
        norm->weight_offset = cli_parse_number(state, "--weight-offset", text);
        break;
    case KEY_INPUT_DTYPE: norm->input_dtype = cli_parse_dtype(state, "--input-dtype", text); break;
    case KEY_WEIGHT_DTYPE:
        norm->weight_dtype = cli_parse_dtype(state, "--weight-dtype", text);
        break;
    case KEY_OUTPUT_DTYPE:
        norm->output_dtype = cli_parse_dtype(state, "--output-dtype", text);
        break;
    case KEY_SUM_DTYPE: norm->sum_dtype = cli_parse_dtype(state, "--sum-dtype", text); break;
    case KEY_ROUNDING_DTYPE:
        norm->rounding_dtype = cli_parse_dtype(state, "--rounding-dtype", text);
        break;
    case KEY_AXIS:
        norm->axis =
            (int32_t)cli_parse_integer(state, "--axis", text, -RMS_MAX_RANK, RMS_MAX_RANK - 1);
        norm->has_axis = true;
        break;
    case KEY_ROUNDING:
        norm->rounding = parse_rounding(state, text);
        norm->has_rounding = true;
        break;
    case ARGP_KEY_END: check_norm_options(state, norm); return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
    norm->any = true;
    return 0;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the type */
static error_t parse_common(int key, char *text, struct argp_state *state) {
    cli_options *options = state->input;
    switch (key) {
    case KEY_BACKEND: options->backend = text; return 0;
    case KEY_JSON: options->json = true; return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

/* In the order of the CLI_* group bits. */
static const struct argp groups_by_bit[] = {
    {.options = backend_options, .parser = parse_common},
    {.options = json_options, .parser = parse_common},
    {.options = norm_options, .parser = parse_norm},
};
enum { GROUP_COUNT = sizeof groups_by_bit / sizeof groups_by_bit[0] };

typedef struct child_inputs {
    size_t count;
    void *inputs[1 + GROUP_COUNT];
} child_inputs;

/* NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the type */
static error_t parse_root(int key, char *text, struct argp_state *state) {
    const child_inputs *children = state->input;
    if (key == ARGP_KEY_INIT) {
        memcpy(state->child_inputs, children->inputs, children->count * sizeof(void *));
    }
    (void)text;
    return ARGP_ERR_UNKNOWN;
}

cli_options cli_parse(const struct argp *own, void *input, unsigned groups, int argc, char **argv) {
    cli_options options = {.norm = {.eps = NAN, .weight_offset = NAN}};
    const struct argp own_options = {.options = own->options, .parser = own->parser};
    struct argp_child children[1 + GROUP_COUNT + 1] = {{0}};
    child_inputs inputs = {0};
    if (own->parser) {
        children[0].argp = &own_options;
        inputs.inputs[inputs.count++] = input;
    }
    for (int bit = 0; bit < GROUP_COUNT; bit++) {
        if (!(groups >> bit & 1)) continue;
        children[inputs.count].argp = &groups_by_bit[bit];
        inputs.inputs[inputs.count++] = &options;
    }
    const struct argp root = {
        .parser = parse_root, .args_doc = own->args_doc, .doc = own->doc, .children = children};
    /* In order, options may follow arguments even under POSIXLY_CORRECT. */
    if (argp_parse(&root, argc, argv, ARGP_IN_ORDER, NULL, &inputs) != 0) exit(CLI_FAILED);
    return options;
}
