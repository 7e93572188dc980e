#include "cli/options/names.h"

#include <stdio.h>
#include <string.h>

#include "common/call.h"

/* Where a flag differs from the derived one. A field that is left out keeps the derived value. */
typedef struct flag_exception {
    bool has_no_flag;
    const char *name;
    const char *help;
} flag_exception;

static const flag_exception role_exceptions[RMS_ROLES] = {
    [RMS_X] = {.has_no_flag = true}, /* It is an argument. */
    [RMS_WEIGHT] = {.help = "Multiplies each column. With --axis -1, it may have a row for each "
                            "sample or token, as [B,1,C] and [B,T,C] do"},
    [RMS_BIAS] = {.help = "Is added after the weight, and may have any shape that a weight may"},
    [RMS_DY] = {.name = "grad"},
    [RMS_DSUM] = {.name = "grad-residual"},
    [RMS_Y] = {.name = "output-dtype", .help = "Of y, or in backward of dx (default: X's)"},
    [RMS_DX] = {.has_no_flag = true}, /* --output-dtype serves for it too. */
    [RMS_SUM] = {.help = "Of the sum (default: the wider of its addends)"},
};

static const flag_exception option_exceptions[RMS_OPTIONS] = {
    [RMS_ACCUMULATE] = {.has_no_flag = true}, /* The command writes its outputs afresh. */
};

/* Room for the strings of one derived flag. */
typedef struct derived_text {
    char name[64];
    char value_name[128];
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
    if (exception->help) flag.help = exception->help;
    return flag;
}

/* The help of an output's --NAME-dtype. The default that it states must match rms_resolve's. */
static const char *derive_dtype_help(derived_text *text, rms_role output) {
    const char *name = role_name(output), *input = role_name(rms_roles[output].like);
    if (is_reduced(output)) {
        (void)snprintf(text->help, sizeof text->help,
                       "Of %s (default: f32, or f64 where X, the %s or dx is)", name, input);
    } else {
        (void)snprintf(text->help, sizeof text->help, "Of %s (default: the %s's)", name, input);
    }
    return text->help;
}

flag_info role_flag(rms_role role) {
    static derived_text texts[RMS_ROLES];
    derived_text *text = &texts[role];
    flag_info flag;
    if (rms_roles[role].is_output) {
        flag = (flag_info){.name = derive_name(text, role_name(role), "-dtype"),
                           .value_name = "T",
                           .help = derive_dtype_help(text, role)};
    } else {
        flag = (flag_info){.name = derive_name(text, role_name(role), ""),
                           .value_name = "TENSOR",
                           .help = rms_roles[role].about};
    }
    return apply_exception(flag, &role_exceptions[role]);
}

/* Gives "silu|sigmoid", for example. */
static const char *list_choices(derived_text *text, const char *const *choices) {
    char *list = text->value_name;
    list[0] = '\0';
    for (int i = 0; choices[i]; i++) {
        const size_t used = strlen(list);
        (void)snprintf(list + used, sizeof text->value_name - used, "%s%s", i > 0 ? "|" : "",
                       choices[i]);
    }
    return list;
}

static const char *derive_value_name(derived_text *text, const rms_option_info *option) {
    switch (option->type) {
    case RMS_AS_NUMBER:
    case RMS_AS_FACTOR:
    case RMS_AS_AXIS:
    case RMS_AS_ONE_AXIS:
    case RMS_AS_COUNT: return "N";
    case RMS_AS_DTYPE: return "T";
    case RMS_AS_CHOICE: return list_choices(text, option->choices);
    case RMS_AS_BOOL: break;
    }
    return NULL;
}

flag_info option_flag(int option) {
    static derived_text texts[RMS_OPTIONS];
    derived_text *text = &texts[option];
    const flag_info flag = {.name = derive_name(text, option_name(option), ""),
                            .value_name = derive_value_name(text, &rms_options[option]),
                            .help = rms_options[option].about};
    return apply_exception(flag, &option_exceptions[option]);
}

const char *saved_name(rms_role output) {
    /* The sum is the next layer's residual. */
    return role_name(output == RMS_SUM ? RMS_RESIDUAL : output);
}
