#include "cli/options/call_flags.h"

#include <string.h>

#include "cli/options/groups.h"
#include "cli/options/names.h"
#include "common/call.h"

enum {
    KEY_ROUNDING = FIRST_LONG_KEY,
    KEY_MODEL,
    KEY_LAYER,
    KEY_INPUT_DTYPE,
    KEY_WEIGHT_DTYPE,
    KEY_BIAS_DTYPE,
    FIRST_ROLE_KEY,
    FIRST_OPTION_KEY = FIRST_ROLE_KEY + RMS_ROLES,
    END_OF_KEYS = FIRST_OPTION_KEY + RMS_OPTIONS
};

/* The headings of --help, and the flags that stand for no single operand or option. */
static const struct argp_option fixed_flags[] = {
    {.doc = "The norm:", .group = NORM_GROUP},
    {"rounding", KEY_ROUNDING, "WHEN",
     .doc = "once (the default), or also before-weight, to X's dtype"},
    {.doc = "A model's norm (other options override what the model says):", .group = MODEL_GROUP},
    {"model", KEY_MODEL, "MODEL",
     .doc = "A folder with config.json and safetensors, or a GGUF file"},
    {"layer", KEY_LAYER, "NAME", .doc = "The weight's name there, with or without .weight"},
    {.doc = "Dtypes (f32, bf16, f16 or f64):", .group = DTYPE_GROUP},
    {"input-dtype", KEY_INPUT_DTYPE, "T",
     .doc = "Convert all inputs but the weight and the bias as they load"},
    {"weight-dtype", KEY_WEIGHT_DTYPE, "T", .doc = "Convert the weight and the bias as they load"},
    {"bias-dtype", KEY_BIAS_DTYPE, "T", .doc = "Convert the bias to this instead"},
};
enum { FIXED_FLAG_COUNT = sizeof fixed_flags / sizeof *fixed_flags };

static void record_role(const struct argp_state *state, rms_role role, const char *text) {
    call_flags *flags = state->input;
    if (rms_roles[role].is_output) {
        flags->output_dtypes[role] = parse_dtype(state, role_flag(role).name, text);
    } else {
        flags->files[role] = text;
    }
}

static void record_option(const struct argp_state *state, int option, const char *text) {
    call_flags *flags = state->input;
    flags->options[option] = parse_option_value(state, option, text);
    flags->option_given[option] = true;
}

/* Fails if `flag` has no effect, since the input that it applies to is missing. */
static void require_input(const struct argp_state *state, const char *flag, rms_role input) {
    const call_flags *flags = state->input;
    if (input == RMS_NO_ROLE || flags->files[input]) return;
    if (input != RMS_WEIGHT) usage_error(state, "--%s needs --%s", flag, role_flag(input).name);
    if (!flags->model) usage_error(state, "--%s needs --weight or --model", flag);
}

static void check_combination(const struct argp_state *state) {
    const call_flags *flags = state->input;
    if (flags->model && !flags->layer)
        usage_error(state, "--model needs --layer; `rmsnorm layers MODEL` lists them");
    if (flags->layer && !flags->model) usage_error(state, "--layer needs --model");
    if (flags->weight_dtype && !flags->files[RMS_BIAS])
        require_input(state, "weight-dtype", RMS_WEIGHT);
    if (flags->bias_dtype) require_input(state, "bias-dtype", RMS_BIAS);
    EACH_OPTION (o) {
        if (flags->options[o] != 0) require_input(state, option_flag(o).name, rms_options[o].needs);
    }
    EACH_OUTPUT (r) {
        if (flags->output_dtypes[r]) require_input(state, role_flag(r).name, rms_roles[r].needs);
    }
    if (flags->option_given[RMS_EARLY_ROUNDING] && flags->rounding == ROUNDING_ONCE)
        usage_error(state, "--early-rounding contradicts --rounding once");
}

static error_t parse_flag(int key, char *text, struct argp_state *state) {
    call_flags *flags = state->input;
    if (key == ARGP_KEY_END) check_combination(state);
    if (key < FIRST_LONG_KEY || key >= END_OF_KEYS) return ARGP_ERR_UNKNOWN;

    flags->any_given = true;
    switch (key) {
    case KEY_ROUNDING: flags->rounding = parse_rounding(state, text); break;
    case KEY_MODEL: flags->model = text; break;
    case KEY_LAYER: flags->layer = text; break;
    case KEY_INPUT_DTYPE: flags->input_dtype = parse_dtype(state, "input-dtype", text); break;
    case KEY_WEIGHT_DTYPE: flags->weight_dtype = parse_dtype(state, "weight-dtype", text); break;
    case KEY_BIAS_DTYPE: flags->bias_dtype = parse_dtype(state, "bias-dtype", text); break;
    default:
        if (key < FIRST_OPTION_KEY) {
            record_role(state, (rms_role)(key - FIRST_ROLE_KEY), text);
        } else {
            record_option(state, key - FIRST_OPTION_KEY, text);
        }
    }
    return 0;
}

static struct argp_option to_argp(flag_info flag, int key, bool takes_dtype) {
    return (struct argp_option){.name = flag.name,
                                .key = key,
                                .arg = flag.value_name,
                                .doc = flag.help,
                                .group = takes_dtype ? DTYPE_GROUP : NORM_GROUP};
}

const struct argp *call_flags_parser(bool with_backward) {
    /* argp ends the list at the first entry of zeros. */
    static struct argp_option list[FIXED_FLAG_COUNT + RMS_ROLES + RMS_OPTIONS + 1];
    static const struct argp parser = {.options = list, .parser = parse_flag};

    memcpy(list, fixed_flags, sizeof fixed_flags);
    int count = FIXED_FLAG_COUNT;
    EACH_ROLE (r) {
        const flag_info flag = role_flag(r);
        if (flag.name && (with_backward || takes_role(RMS_FORWARD, r)))
            list[count++] = to_argp(flag, FIRST_ROLE_KEY + (int)r, rms_roles[r].is_output);
    }
    EACH_OPTION (o) {
        const flag_info flag = option_flag(o);
        if (flag.name && (with_backward || takes_option(RMS_FORWARD, o)))
            list[count++] =
                to_argp(flag, FIRST_OPTION_KEY + o, rms_options[o].type == RMS_AS_DTYPE);
    }
    return &parser;
}

rms_dtype conversion_of(const call_flags *flags, rms_role input) {
    if (input == RMS_BIAS && flags->bias_dtype) return flags->bias_dtype;
    return is_broadcast(input) ? flags->weight_dtype : flags->input_dtype;
}

void apply_output_dtype_to_dx(call_flags *flags) {
    flags->output_dtypes[RMS_DX] = flags->output_dtypes[RMS_Y];
}
