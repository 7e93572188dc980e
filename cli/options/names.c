#include "cli/options/names.h"

#include <stdio.h>

#include "common/call.h"

/* Where a flag differs from the derived one. A field that is left out keeps the derived value. */
typedef struct flag_exception {
    bool has_no_flag;
    const char *name;
    const char *value_name;
    const char *help;
    const char *made_up_help; /* for an input that the command makes up */
} flag_exception;

/* The library's descriptions suit every interface. These speak of the command's own arguments and
 * flags. */
static const flag_exception role_exceptions[RMS_ROLES] = {
    [RMS_X] = {.has_no_flag = true}, /* It is an argument. */
    [RMS_WEIGHT] = {.value_name = "W",
                    .help = "Multiply each normalized row by the tensor W (default: no weight). "
                            "With --axis -1, W may have a row for each sample or token, as "
                            "[B,1,C] and [B,T,C] do"},
    [RMS_BIAS] = {.value_name = "B",
                  .help = "Add the tensor B after the weight. It may have any shape that W may",
                  .made_up_help = "Add a bias after the weight"},
    [RMS_RESIDUAL] = {.value_name = "R",
                      .help = "Normalize X + R, for a tensor R of X's shape",
                      .made_up_help = "Add a residual R to X, and normalize the sum"},
    [RMS_GATE] = {.value_name = "Z",
                  .help = "Multiply by the activation of Z, a tensor of X's shape",
                  .made_up_help = "Multiply by the activation of a gate"},
    [RMS_DY] = {.name = "grad",
                .value_name = "DY",
                .help = "The gradient of y, a tensor of X's shape",
                .made_up_help = "Include a gradient of y, for the backward pass"},
    [RMS_DSUM] = {.name = "grad-residual",
                  .value_name = "DSUM",
                  .help = "The gradient that reaches the sum X + R directly. It is added to dx",
                  .made_up_help = "Include a gradient of the sum X + R, and one of y"},
    [RMS_Y] = {.name = "output-dtype",
               .help = "The dtype of y, or of dx in a backward pass (default: X's)"},
    [RMS_DX] = {.has_no_flag = true}, /* --output-dtype serves for it too. */
    [RMS_SUM] = {.help = "The dtype of the sum X + R (default: the wider of the two)"},
};

static const flag_exception option_exceptions[RMS_OPTIONS] = {
    [RMS_EPS] = {.value_name = "E", .help = "Add E to the mean square (default: 1e-6)"},
    [RMS_AXIS] = {.value_name = "A",
                  .help = "Normalize over the dimensions from A on; -1 is the last (default: as "
                          "many as the weight has, or else the last)"},
    [RMS_WEIGHT_OFFSET] = {.value_name = "F",
                           .help = "Multiply by the weight plus F; Gemma has 1 (default: 0)"},
    [RMS_EARLY_ROUNDING] =
        {.help = "Like --rounding before-weight, but round to T instead of to X's dtype"},
    [RMS_ACCUMULATE] = {.has_no_flag = true}, /* The command writes its outputs afresh. */
    [RMS_GATE_ORDER] = {.help = "Apply the gate after the weight (the default), or to X before "
                                "the norm"},
    [RMS_GATE_ACTIVATION] = {.help = "The gate's activation function (default: silu)"},
    [RMS_GROUPS] = {.value_name = "G",
                    .help = "Cut each row into G equal parts, and normalize each part by itself "
                            "(default: 1)"},
    [RMS_CHANNEL_AXIS] = {.value_name = "A",
                          .help = "Normalize over dimension A alone, such as 1 for the channels "
                                  "of an NCHW image"},
    [RMS_STATISTIC] = {.help = "Divide by sqrt(mean(x^2) + eps) for rms (the default), by "
                               "sqrt(sum(x^2) + eps) for l2, or by max(sqrt(sum(x^2)), eps) for "
                               "l2-clamped"},
    [RMS_FACTOR] = {.value_name = "F",
                    .help = "Multiply the normalized value by F, before the weight (default: 1)"},
    [RMS_ACTIVATION] = {.help = "Apply this function last (default: none)"},
    [RMS_EXACT_SUM] = {.help = "Normalize X + R in f32, and round that sum only to store it"},
};

/* Room for the strings of one derived flag. */
typedef struct derived_text {
    char name[64];
    char help[128];
} derived_text;

static const char *derive_name(derived_text *text, const char *field, const char *suffix) {
    (void)snprintf(text->name, sizeof text->name, "%s%s", field, suffix);
    for (char *c = text->name; *c; c++) {
        if (*c == '_') *c = '-';
    }
    return text->name;
}

static flag_info apply_exception(flag_info flag, const flag_exception *exception) {
    if (exception->has_no_flag) return (flag_info){0};
    if (exception->name) flag.name = exception->name;
    if (exception->value_name) flag.value_name = exception->value_name;
    if (exception->help) flag.help = exception->help;
    return flag;
}

/* The help of an output's --NAME-dtype. The default that it states must match rms_resolve's. */
static const char *derive_dtype_help(derived_text *text, rms_role output) {
    const char *name = role_name(output), *input = role_name(rms_roles[output].like);
    if (is_reduced(output)) {
        (void)snprintf(text->help, sizeof text->help,
                       "The dtype of %s (default: f32, or f64 where X, the %s or dx is)", name,
                       input);
    } else {
        (void)snprintf(text->help, sizeof text->help, "The dtype of %s (default: the %s's)", name,
                       input);
    }
    return text->help;
}

static help_section section_of_role(rms_role role) {
    if (!takes_role(RMS_FORWARD, role)) return SECTION_GRADIENTS;
    if (rms_roles[role].is_output) return SECTION_DTYPES;
    return is_broadcast(role) ? SECTION_NORM : SECTION_RESIDUAL_AND_GATE;
}

flag_info role_flag(rms_role role) {
    static derived_text texts[RMS_ROLES];
    derived_text *text = &texts[role];
    flag_info flag;
    if (rms_roles[role].is_output) {
        flag = (flag_info){.name = derive_name(text, role_name(role), "-dtype"),
                           .value = VALUE_DTYPE,
                           .value_name = "T",
                           .help = derive_dtype_help(text, role)};
    } else {
        flag = (flag_info){.name = derive_name(text, role_name(role), ""),
                           .value = VALUE_TENSOR,
                           .value_name = "TENSOR",
                           .help = rms_roles[role].about};
    }
    flag.section = section_of_role(role);
    return apply_exception(flag, &role_exceptions[role]);
}

/* Fills in only the fields that describe the value. */
static flag_info derive_value(const rms_option_info *option) {
    switch (option->type) {
    case RMS_AS_NUMBER:
    case RMS_AS_FACTOR:
    case RMS_AS_AXIS:
    case RMS_AS_ONE_AXIS:
    case RMS_AS_COUNT: return (flag_info){.value = VALUE_NUMBERS, .value_name = "N"};
    case RMS_AS_DTYPE: return (flag_info){.value = VALUE_DTYPE, .value_name = "T"};
    case RMS_AS_CHOICE: return (flag_info){.value = VALUE_CHOICE, .choices = option->choices};
    case RMS_AS_BOOL: break;
    }
    return (flag_info){.value = NO_VALUE};
}

static help_section section_of_option(int option) {
    const rms_option_info *info = &rms_options[option];
    if (!takes_option(RMS_FORWARD, option)) return SECTION_GRADIENTS;
    if (info->type == RMS_AS_DTYPE) return SECTION_DTYPES;
    return info->needs == RMS_NO_ROLE ? SECTION_NORM : section_of_role(info->needs);
}

flag_info option_flag(int option) {
    static derived_text texts[RMS_OPTIONS];
    flag_info flag = derive_value(&rms_options[option]);
    flag.name = derive_name(&texts[option], option_name(option), "");
    flag.help = rms_options[option].about;
    flag.section = section_of_option(option);
    return apply_exception(flag, &option_exceptions[option]);
}

flag_info made_up_input_flag(rms_role input, int key) {
    const char *help = role_exceptions[input].made_up_help;
    return (flag_info){role_flag(input).name, key, .section = SECTION_MADE_UP_NORM,
                       .help = help ? help : rms_roles[input].about};
}

flag_info made_up_option_flag(int option, int key) {
    flag_info flag = option_flag(option);
    flag.key = key;
    flag.section = SECTION_MADE_UP_NORM;
    return flag;
}

const char *saved_name(rms_role output) {
    /* The sum is the next layer's residual. */
    return role_name(output == RMS_SUM ? RMS_RESIDUAL : output);
}
