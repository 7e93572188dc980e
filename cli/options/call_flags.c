#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/cli.h"

void cli_usage_error(const struct argp_state *state, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    argp_error(state, "%s", cli_safe(message).text);
    exit(CLI_FAILED);
}

const char *role_flag(rms_role role) {
    static const char *const flags[RMS_ROLES] = {
        [RMS_WEIGHT] = "weight",         [RMS_RESIDUAL] = "residual", [RMS_DY] = "grad",
        [RMS_DSUM] = "grad-residual",    [RMS_Y] = "output-dtype",    [RMS_SUM] = "sum-dtype",
        [RMS_DWEIGHT] = "dweight-dtype", [RMS_GATE] = "gate",         [RMS_DGATE] = "dgate-dtype"};
    return flags[role];
}

const char *option_flag(int option) {
    static char flags[RMS_OPTIONS][32];
    if (option == RMS_ACCUMULATE) return NULL;
    for (int i = 0; option_name(option)[i]; i++)
        flags[option][i] = (char)(option_name(option)[i] == '_' ? '-' : option_name(option)[i]);
    return flags[option];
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
    if (rms_dtype_named(text)) return rms_dtype_named(text);
    cli_usage_error(state, "%s takes f32, bf16, f16 or f64, not '%s'", option, text);
}

bool cli_parse_rounding(const struct argp_state *state, const char *text) {
    if (strcasecmp(text, "once") != 0 && strcasecmp(text, "before-weight") != 0)
        cli_usage_error(state, "--rounding takes once or before-weight, not '%s'", text);
    return strcasecmp(text, "once") != 0;
}

enum {
    KEY_BACKEND = 0x1000,
    KEY_JSON,
    KEY_MODEL,
    KEY_LAYER,
    KEY_ROUNDING,
    KEY_INPUT_DTYPE,
    KEY_WEIGHT_DTYPE,
    KEY_RAW_DTYPE,
    KEY_RAW_SHAPE,
    KEY_PICTURE,
    KEY_ROLE,                         /* plus the role */
    KEY_OPTION = KEY_ROLE + RMS_ROLES /* plus the option */
};
enum { NORM_GROUP = 10, MODEL_GROUP, DTYPE_GROUP, RAW_GROUP };

/* A process parses one command line, so parse_shared fills this in directly. */
static cli_options parsed;

static const struct argp_option backend_options[] = {
    {"backend", KEY_BACKEND, "NAME", 0,
     "auto, NAME, NAME:INDEX or a plugin's path; overrides RMSNORM_BACKEND", 0},
    {0},
};

static const struct argp_option json_options[] = {
    {"json", KEY_JSON, NULL, 0, "Print the report as JSON", 0},
    {0},
};

static const struct argp_option raw_options[] = {
    {NULL, 0, NULL, 0, "Files that do not say what they hold:", RAW_GROUP},
    {"raw-dtype", KEY_RAW_DTYPE, "[FILE=]T", 0,
     "Of raw files and of untyped .npy arrays, or of that one", 0},
    {"raw-shape", KEY_RAW_SHAPE, "A,B,...", 0, "Of raw files; a weight has its last dimensions", 0},
    {0},
};

static const struct argp_option picture_options[] = {
    {"picture", KEY_PICTURE, "FILE.svg", 0, "Draw the error over rows and columns", 0},
    {0},
};

/* The tables of args.h supply the others. */
static struct argp_option norm_options[16 + RMS_ROLES + RMS_OPTIONS] = {
    {NULL, 0, NULL, 0, "The norm:", NORM_GROUP},
    {"rounding", KEY_ROUNDING, "WHEN", 0, "once (the default), or also before-weight, to X's dtype",
     0},
    {NULL, 0, NULL, 0,
     "A model's norm (other options override what its folder says):", MODEL_GROUP},
    {"model", KEY_MODEL, "DIR", 0, "A folder with config.json and safetensors weights", 0},
    {"layer", KEY_LAYER, "NAME", 0, "The weight's name there, with or without .weight", 0},
    {NULL, 0, NULL, 0, "Dtypes (f32, bf16, f16 or f64):", DTYPE_GROUP},
    {"input-dtype", KEY_INPUT_DTYPE, "T", 0, "Convert all inputs but the weight as they load", 0},
    {"weight-dtype", KEY_WEIGHT_DTYPE, "T", 0, "Convert the weight to this as it loads", 0},
};

static void add_options_of_tables(bool backward) {
    struct argp_option *next = norm_options;
    while (next->name || next->doc) next++;
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        const rms_role_info *role = &rms_roles[r];
        if (!role_flag(r) || !(backward || role->field.in_args[RMS_FORWARD])) continue;
        *next++ = (struct argp_option){role_flag(r),
                                       KEY_ROLE + (int)r,
                                       role->is_output ? "T" : "TENSOR",
                                       0,
                                       role->about,
                                       role->is_output ? DTYPE_GROUP : NORM_GROUP};
    }
    for (int o = 0; o < RMS_OPTIONS; o++) {
        const rms_option_info *option = &rms_options[o];
        const bool is_dtype = option->type == RMS_AS_DTYPE;
        if (!option_flag((int)(option - rms_options))) continue;
        static char choices[RMS_OPTIONS][64];
        if (option->choices[0])
            (void)snprintf(choices[o], sizeof choices[o], "%s|%s", option->choices[0],
                           option->choices[1]);
        const char *value = is_dtype ? "T" : option->choices[0] ? choices[o] : "N";
        *next++ = (struct argp_option){
            option_flag((int)(option - rms_options)), KEY_OPTION + o, value, 0, option->about,
            is_dtype ? DTYPE_GROUP : NORM_GROUP};
    }
}

double cli_parse_option(const struct argp_state *state, int number, const char *text) {
    const rms_option_info *option = &rms_options[number];
    char flag[64];
    (void)snprintf(flag, sizeof flag, "--%s", option_flag((int)(option - rms_options)));
    switch (option->type) {
    case RMS_AS_NUMBER: return cli_parse_number(state, flag, text);
    case RMS_AS_AXIS:
        return (double)cli_parse_integer(state, flag, text, -RMS_MAX_RANK, RMS_MAX_RANK - 1);
    case RMS_AS_DTYPE: return cli_parse_dtype(state, flag, text);
    case RMS_AS_COUNT: return (double)cli_parse_integer(state, flag, text, 1, INT32_MAX);
    case RMS_AS_CHOICE:
        if (choice_named(number, text) >= 0) return choice_named(number, text);
        cli_usage_error(state, "%s takes %s or %s, not '%s'", flag, option->choices[0],
                        option->choices[1], text);
    case RMS_AS_BOOL: break;
    }
    return true;
}

static void check_call_options(const struct argp_state *state, const cli_call_options *call) {
    if (call->model && !call->layer)
        cli_usage_error(state, "--model needs --layer; `rmsnorm layers DIR` lists them");
    if (call->layer && !call->model) cli_usage_error(state, "--layer needs --model");
    const bool has_weight = call->files[RMS_WEIGHT] || call->model;
    if (!has_weight && (call->weight_dtype || call->values.options[RMS_WEIGHT_OFFSET] != 0))
        cli_usage_error(state, "--weight-%s needs --weight or --model",
                        call->weight_dtype ? "dtype" : "offset");
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        const rms_role needed = rms_roles[r].needs;
        if (call->values.dtypes[r] && needed &&
            !(needed == RMS_WEIGHT ? has_weight : call->files[needed] != NULL))
            cli_usage_error(state, "--%s needs --%s", role_flag(r), role_flag(needed));
    }
    if (call->typed[RMS_EARLY_ROUNDING] && call->rounding == CLI_ONCE)
        cli_usage_error(state, "--early-rounding contradicts --rounding once");
}

static void parse_raw_dtype(const struct argp_state *state, const char *text,
                            cli_call_options *call) {
    cli_parse_dtype(state, "--raw-dtype", strrchr(text, '=') ? strrchr(text, '=') + 1 : text);
    if (call->raw_count == RMS_ROLES) cli_usage_error(state, "--raw-dtype is given too often");
    call->raw_dtypes[call->raw_count++] = text;
}

static rms_shape parse_raw_shape(const struct argp_state *state, const char *text) {
    rms_shape shape = {0};
    for (const char *next = text; shape.rank < RMS_MAX_RANK;) {
        char *end;
        shape.dims[shape.rank] = strtoll(next, &end, 10);
        if (shape.dims[shape.rank++] < 1 || !strchr(",x", *end)) break;
        if (!*end) return shape;
        next = end + 1;
    }
    cli_usage_error(state, "--raw-shape takes up to %d sizes, such as 64,4096, not '%s'",
                    RMS_MAX_RANK, text);
}

/* No tensor file has this extension, so a slip cannot replace one. */
static const char *parse_picture(const struct argp_state *state, const char *text) {
    const char *extension = strrchr(text, '.');
    if (extension && strcasecmp(extension, ".svg") == 0) return text;
    cli_usage_error(state, "--picture takes a name that ends in .svg, not '%s'", text);
}

static error_t parse_shared(int key, char *text, struct argp_state *state) {
    cli_call_options *call = &parsed.call;
    const int role = key - KEY_ROLE, option = key - KEY_OPTION;
    if (role > 0 && role < RMS_ROLES && rms_roles[role].is_output) {
        char flag[64];
        (void)snprintf(flag, sizeof flag, "--%s", role_flag(role));
        call->values.dtypes[role] = cli_parse_dtype(state, flag, text);
    } else if (role > 0 && role < RMS_ROLES) {
        call->files[role] = text;
    } else if (option >= 0 && option < RMS_OPTIONS) {
        call->values.options[option] = cli_parse_option(state, option, text);
        call->typed[option] = true;
    } else {
        switch (key) {
        case KEY_BACKEND: parsed.backend = text; return 0;
        case KEY_JSON: parsed.json = true; return 0;
        case KEY_PICTURE: call->output = parsed.picture = parse_picture(state, text); return 0;
        case KEY_RAW_DTYPE: parse_raw_dtype(state, text, call); break;
        case KEY_RAW_SHAPE:
            call->raw_shape = parse_raw_shape(state, call->raw_shape_text = text);
            break;
        case KEY_MODEL: call->model = text; break;
        case KEY_LAYER: call->layer = text; break;
        case KEY_ROUNDING:
            call->rounding = cli_parse_rounding(state, text) ? CLI_BEFORE_WEIGHT : CLI_ONCE;
            break;
        case KEY_INPUT_DTYPE:
            call->input_dtype = cli_parse_dtype(state, "--input-dtype", text);
            break;
        case KEY_WEIGHT_DTYPE:
            call->weight_dtype = cli_parse_dtype(state, "--weight-dtype", text);
            break;
        case ARGP_KEY_END: check_call_options(state, call); return 0;
        default: return ARGP_ERR_UNKNOWN;
        }
    }
    call->any = true;
    return 0;
}

/* In the order of the CLI_* group bits. */
static const struct argp groups_by_bit[] = {
    {.options = backend_options, .parser = parse_shared},
    {.options = json_options, .parser = parse_shared},
    {.options = norm_options, .parser = parse_shared},
    {.options = raw_options, .parser = parse_shared},
    {.options = picture_options, .parser = parse_shared},
};
enum { GROUP_COUNT = sizeof groups_by_bit / sizeof groups_by_bit[0] };

cli_options cli_parse(const struct argp *own, void *input, unsigned groups, int argc, char **argv) {
    add_options_of_tables(groups & CLI_BACKWARD);
    if (groups & CLI_FORWARD) groups |= CLI_RAW;
    struct argp_child children[GROUP_COUNT + 1] = {{0}};
    for (int bit = 0, count = 0; bit < GROUP_COUNT; bit++) {
        if (groups >> bit & 1) children[count++].argp = &groups_by_bit[bit];
    }
    struct argp root = *own;
    root.children = children;
    /* ARGP_IN_ORDER lets options follow arguments even under POSIXLY_CORRECT. */
    if (argp_parse(&root, argc, argv, ARGP_IN_ORDER, NULL, input) != 0) exit(CLI_FAILED);
    if (parsed.picture && cli_status(cli_check_picture(parsed.picture))) exit(CLI_FAILED);
    return parsed;
}
