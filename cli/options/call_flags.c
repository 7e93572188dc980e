#include "cli/options/call_flags.h"

#include "cli/options/names.h"
#include "cli/options/usage_error.h"
#include "common/call.h"

enum {
    KEY_ROUNDING,
    KEY_MODEL,
    KEY_LAYER,
    KEY_INPUT_DTYPE,
    KEY_WEIGHT_DTYPE,
    KEY_BIAS_DTYPE,
    FIRST_ROLE_KEY,
    FIRST_OPTION_KEY = FIRST_ROLE_KEY + RMS_ROLES
};

/* The flags that stand for no single operand or option. */
static const flag_info fixed_flags[] = {
    {"model", KEY_MODEL, VALUE_PATH, "MODEL", .section = SECTION_MODEL,
     .help = "A folder with config.json and safetensors weights, or a GGUF file"},
    {"layer", KEY_LAYER, VALUE_LAYER, "NAME", .section = SECTION_MODEL,
     .help = "One of the names that `rmsnorm layers MODEL` lists, with or without .weight"},
    {"input-dtype", KEY_INPUT_DTYPE, VALUE_DTYPE, "T", .section = SECTION_DTYPES,
     .help = "Convert X, and each other input but the weight and the bias, to T as it is read"},
    {"weight-dtype", KEY_WEIGHT_DTYPE, VALUE_DTYPE, "T", .section = SECTION_DTYPES,
     .help = "Convert the weight and the bias to T as they are read"},
    {"bias-dtype", KEY_BIAS_DTYPE, VALUE_DTYPE, "T", .section = SECTION_DTYPES,
     .help = "Convert the bias to T, whatever --weight-dtype says"},
    {0},
};

void add_call_flags(flag_list *list, bool with_backward) {
    add_flags(list, fixed_flags);
    EACH_ROLE (r) {
        flag_info flag = role_flag(r);
        flag.key = FIRST_ROLE_KEY + (int)r;
        if (flag.name && (with_backward || takes_role(RMS_FORWARD, r))) add_flag(list, flag);
    }
    EACH_OPTION (o) {
        flag_info flag = option_flag(o);
        flag.key = FIRST_OPTION_KEY + o;
        if (flag.name && (with_backward || takes_option(RMS_FORWARD, o))) add_flag(list, flag);
    }
    add_flag(list, describe_rounding(KEY_ROUNDING, SECTION_NORM));
}

static void record_role(call_flags *flags, rms_role role, const char *text) {
    if (rms_roles[role].is_output) {
        flags->output_dtypes[role] = parse_dtype(role_flag(role).name, text);
    } else {
        flags->files[role] = text;
    }
}

static void record_option(call_flags *flags, int option, const char *text) {
    flags->options[option] = parse_option_value(option, text);
    flags->option_given[option] = true;
}

void record_call_flag(call_flags *flags, const flag_info *flag, const char *text) {
    flags->any_given = true;
    switch (flag->key) {
    case KEY_ROUNDING: flags->rounding = parse_rounding(flag, text); break;
    case KEY_MODEL: flags->model = text; break;
    case KEY_LAYER: flags->layer = text; break;
    case KEY_INPUT_DTYPE: flags->input_dtype = parse_dtype(flag->name, text); break;
    case KEY_WEIGHT_DTYPE: flags->weight_dtype = parse_dtype(flag->name, text); break;
    case KEY_BIAS_DTYPE: flags->bias_dtype = parse_dtype(flag->name, text); break;
    default:
        if (flag->key < FIRST_OPTION_KEY) {
            record_role(flags, (rms_role)(flag->key - FIRST_ROLE_KEY), text);
        } else {
            record_option(flags, flag->key - FIRST_OPTION_KEY, text);
        }
    }
}

/* Fails if `flag` has no effect, since the input that it applies to is missing. */
static void require_input(const call_flags *flags, const char *flag, rms_role input) {
    if (input == RMS_NO_ROLE || flags->files[input]) return;
    if (input != RMS_WEIGHT) usage_error("--%s needs --%s", flag, role_flag(input).name);
    if (!flags->model) usage_error("--%s needs --weight or --model", flag);
}

void check_call_flags(const call_flags *flags) {
    if (flags->model && !flags->layer)
        usage_error("--model needs --layer; `rmsnorm layers MODEL` lists them");
    if (flags->layer && !flags->model) usage_error("--layer needs --model");
    if (flags->weight_dtype && !flags->files[RMS_BIAS])
        require_input(flags, "weight-dtype", RMS_WEIGHT);
    if (flags->bias_dtype) require_input(flags, "bias-dtype", RMS_BIAS);
    EACH_OPTION (o) {
        if (flags->options[o] != 0) require_input(flags, option_flag(o).name, rms_options[o].needs);
    }
    EACH_OUTPUT (r) {
        if (flags->output_dtypes[r]) require_input(flags, role_flag(r).name, rms_roles[r].needs);
    }
    if (flags->option_given[RMS_EARLY_ROUNDING] && flags->rounding == ROUNDING_ONCE)
        usage_error("--early-rounding contradicts --rounding once");
}

rms_dtype conversion_of(const call_flags *flags, rms_role input) {
    if (input == RMS_BIAS && flags->bias_dtype) return flags->bias_dtype;
    return is_broadcast(input) ? flags->weight_dtype : flags->input_dtype;
}

void apply_output_dtype_to_dx(call_flags *flags) {
    flags->output_dtypes[RMS_DX] = flags->output_dtypes[RMS_Y];
}
