#include "cli/options/values.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <rmsnorm/runtime.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/options/names.h"
#include "cli/report/exit_status.h"
#include "cli/report/text.h"
#include "common/call.h"

void usage_error(const struct argp_state *state, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    argp_error(state, "%s", escaped(message).text);
    exit(EXIT_ERROR); /* argp_error has exited already, but the compiler cannot know that. */
}

double parse_number(const struct argp_state *state, const char *flag, const char *text) {
    char *end;
    errno = 0;
    const double value = strtod(text, &end);
    const bool underflowed = errno == ERANGE && value == 0;
    if (end == text || *end || !isfinite(value) || underflowed)
        usage_error(state, "--%s takes a finite number such as 1e-5, not '%s'", flag, text);
    return value;
}

int64_t parse_integer(const struct argp_state *state, const char *flag, const char *text,
                      int64_t lowest, int64_t highest) {
    char *end;
    errno = 0;
    const int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || errno == ERANGE || value < lowest || value > highest) {
        usage_error(state, "--%s takes an integer from %" PRId64 " to %" PRId64 ", not '%s'", flag,
                    lowest, highest, text);
    }
    return value;
}

rms_shape parse_shape(const struct argp_state *state, char *text) {
    if (!strpbrk(text, "xX"))
        usage_error(state, "--shape takes ROWSxWIDTH, as in 32x4096, not '%s'", text);
    rms_shape shape = {0};
    while (text) {
        if (shape.rank == RMS_MAX_RANK)
            usage_error(state, "--shape has more than %d dimensions", RMS_MAX_RANK);
        const char *size = strsep(&text, "xX");
        /* An error quotes the flag's name, so the example that follows it appears there too. */
        shape.dims[shape.rank++] =
            parse_integer(state, "shape, as in 32x4096,", size, 1, INT64_MAX);
    }
    return shape;
}

rms_dtype parse_dtype(const struct argp_state *state, const char *flag, const char *text) {
    const rms_dtype dtype = rms_dtype_named(text);
    if (!dtype) usage_error(state, "--%s takes f32, bf16, f16 or f64, not '%s'", flag, text);
    return dtype;
}

/* What goes before an item of a list such as "a, b or c". */
static const char *separator_before(const char *const *items, int index) {
    if (index == 0) return "";
    return items[index + 1] ? ", " : " or ";
}

static int parse_choice(const struct argp_state *state, int option, const char *text) {
    const int choice = choice_named(option, text);
    if (choice >= 0) return choice;

    const char *const *choices = rms_options[option].choices;
    char list[256] = "";
    for (int i = 0; choices[i]; i++) {
        const size_t used = strlen(list);
        (void)snprintf(list + used, sizeof list - used, "%s%s", separator_before(choices, i),
                       choices[i]);
    }
    usage_error(state, "--%s takes %s, not '%s'", option_flag(option).name, list, text);
}

/* To the library, a factor of 0 would mean none. */
static double parse_factor(const struct argp_state *state, const char *flag, const char *text) {
    const double factor = parse_number(state, flag, text);
    if (factor == 0) usage_error(state, "--%s takes a number other than 0, not '%s'", flag, text);
    return factor;
}

double parse_option_value(const struct argp_state *state, int option, const char *text) {
    const char *flag = option_flag(option).name;
    switch (rms_options[option].type) {
    case RMS_AS_FACTOR: return parse_factor(state, flag, text);
    case RMS_AS_NUMBER: return parse_number(state, flag, text);
    case RMS_AS_ONE_AXIS:
    case RMS_AS_AXIS:
        return (double)parse_integer(state, flag, text, -RMS_MAX_RANK, RMS_MAX_RANK - 1);
    case RMS_AS_DTYPE: return parse_dtype(state, flag, text);
    case RMS_AS_COUNT: return (double)parse_integer(state, flag, text, 1, INT32_MAX);
    case RMS_AS_CHOICE: return parse_choice(state, option, text);
    case RMS_AS_BOOL: break;
    }
    return 1;
}

double option_value_for_x(int option, double parsed, rms_shape x) {
    return rms_options[option].type == RMS_AS_ONE_AXIS && parsed == 0 ? -x.rank : parsed;
}

rounding_flag parse_rounding(const struct argp_state *state, const char *text) {
    if (strcasecmp(text, "once") == 0) return ROUNDING_ONCE;
    if (strcasecmp(text, "before-weight") == 0) return ROUNDING_BEFORE_WEIGHT;
    usage_error(state, "--rounding takes once or before-weight, not '%s'", text);
}
