#include "cli/options/values.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <rmsnorm/runtime.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/options/names.h"
#include "cli/options/suggestion.h"
#include "cli/options/usage_error.h"
#include "common/call.h"

double parse_number(const char *flag, const char *text) {
    char *end;
    errno = 0;
    const double value = strtod(text, &end);
    const bool underflowed = errno == ERANGE && value == 0;
    if (end == text || *end || !isfinite(value) || underflowed)
        usage_error("--%s takes a finite number such as 1e-5, not '%s'", flag, text);
    return value;
}

int64_t parse_integer(const char *flag, const char *text, int64_t lowest, int64_t highest) {
    char *end;
    errno = 0;
    const int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || errno == ERANGE || value < lowest || value > highest) {
        usage_error("--%s takes an integer from %" PRId64 " to %" PRId64 ", not '%s'", flag, lowest,
                    highest, text);
    }
    return value;
}

bool read_shape(const char *text, const char *separators, rms_shape *shape) {
    *shape = (rms_shape){0};
    while (shape->rank < RMS_MAX_RANK) {
        char *end;
        errno = 0;
        const int64_t size = strtoll(text, &end, 10);
        if (size < 1 || errno == ERANGE) return false;
        shape->dims[shape->rank++] = size;
        if (*end == '\0') return true;
        if (!strchr(separators, *end)) return false;
        text = end + 1;
    }
    return false;
}

rms_shape parse_shape(const char *text) {
    rms_shape shape;
    if (!read_shape(text, "xX", &shape) || shape.rank < 2) {
        usage_error("--shape takes 2 to %d sizes with an x between them, as in 32x4096, not '%s'",
                    RMS_MAX_RANK, text);
    }
    return shape;
}

#define SHORT_NAME(value, name, long_name, fraction, feature) name,
#define LONG_NAME(value, name, long_name, fraction, feature) long_name,
const char *const dtype_names[] = {RMS_DTYPES(SHORT_NAME) NULL};
static const char *const all_dtype_names[] = {RMS_DTYPES(SHORT_NAME) RMS_DTYPES(LONG_NAME) NULL};

/* `listed` are the values that the message lists, and `accepted` also has their other names. */
_Noreturn static void refuse_name(const char *flag, const char *text, const char *const *listed,
                                  const char *const *accepted) {
    const char *dot = strrchr(text, '.'); /* as in "torch.bfloat16" */
    usage_error("--%s takes %s, not '%.200s'%s", flag, list_alternatives("", listed).text, text,
                did_you_mean(dot ? dot + 1 : text, "", accepted).text);
}

rms_dtype parse_dtype(const char *flag, const char *text) {
    const rms_dtype dtype = rms_dtype_named(text);
    if (!dtype) refuse_name(flag, text, dtype_names, all_dtype_names);
    return dtype;
}

int parse_choice(const flag_info *flag, const char *text) {
    for (int i = 0; flag->choices[i]; i++) {
        if (strcasecmp(text, flag->choices[i]) == 0) return i;
    }
    refuse_name(flag->name, text, flag->choices, flag->choices);
}

/* To the library, a factor of 0 would mean none. */
static double parse_factor(const char *flag, const char *text) {
    const double factor = parse_number(flag, text);
    if (factor == 0) usage_error("--%s takes a number other than 0, not '%s'", flag, text);
    return factor;
}

double parse_option_value(int option, const char *text) {
    const flag_info info = option_flag(option);
    const char *flag = info.name;
    switch (rms_options[option].type) {
    case RMS_AS_FACTOR: return parse_factor(flag, text);
    case RMS_AS_NUMBER: return parse_number(flag, text);
    case RMS_AS_ONE_AXIS:
    case RMS_AS_AXIS: return (double)parse_integer(flag, text, -RMS_MAX_RANK, RMS_MAX_RANK - 1);
    case RMS_AS_DTYPE: return parse_dtype(flag, text);
    case RMS_AS_COUNT: return (double)parse_integer(flag, text, 1, INT32_MAX);
    case RMS_AS_CHOICE: return parse_choice(&info, text);
    case RMS_AS_BOOL: break;
    }
    return 1;
}

double option_value_for_x(int option, double parsed, rms_shape x) {
    return rms_options[option].type == RMS_AS_ONE_AXIS && parsed == 0 ? -x.rank : parsed;
}

flag_info describe_rounding(int key, help_section section) {
    static const char *const choices[] = {"once", "before-weight", NULL};
    return (flag_info){
        "rounding",
        key,
        VALUE_CHOICE,
        .choices = choices,
        .section = section,
        .help = "Round only the result (the default), or also round to X's dtype before the weight "
                "and after each later step, as Llama does in transformers"};
}

rounding_flag parse_rounding(const flag_info *flag, const char *text) {
    return (rounding_flag)(ROUNDING_ONCE + parse_choice(flag, text));
}
