#include <math.h>
#include <stdlib.h>
#include <wchar.h>
#include <wctype.h>

#include "cli/cli.h"

int cli_status(rms_status status) {
    if (status == RMS_OK) return CLI_FINE;
    (void)fprintf(stderr, "rmsnorm: %s\n", cli_safe(rms_last_error()).text);
    return CLI_FAILED;
}

/* The bytes of the character that starts `text`, or 0 if a terminal should not be given it. */
static size_t printable_length(const char *text) {
    wchar_t character = 0;
    mbstate_t state = {0};
    const size_t length = mbrtowc(&character, text, strnlen(text, 4), &state);
    const bool reorders_text = (character >= 0x202A && character <= 0x202E) ||
                               (character >= 0x2066 && character <= 0x2069);
    return length <= 4 && iswprint((wint_t)character) && !reorders_text ? length : 0;
}

cli_text cli_safe(const char *text) {
    cli_text safe;
    size_t used = 0;
    while (*text && used + sizeof "\\xNN..." <= sizeof safe.text) {
        const size_t length = printable_length(text);
        if (length == 0) {
            used += (size_t)snprintf(safe.text + used, 5, "\\x%02x", (unsigned char)*text++);
        } else {
            memcpy(safe.text + used, text, length);
            used += length;
            text += length;
        }
    }
    (void)snprintf(safe.text + used, sizeof safe.text - used, "%s", *text ? "..." : "");
    return safe;
}

json_t *cli_json_text(const char *text) {
    if (!text) return json_null();
    json_t *exact = json_string(text);
    return exact ? exact : json_string(cli_safe(text).text);
}

json_t *cli_json_number(double value) {
    if (isfinite(value)) return json_real(value);
    return json_string(isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
}

json_t *cli_json_shape(rms_shape shape) {
    return json_loads(rms_shape_format(shape).text, 0, NULL);
}

void cli_json_append(json_t **list, json_t *item) {
    if (json_array_append_new(*list, item) == 0) return;
    json_decref(*list);
    *list = NULL;
}

rms_status cli_print_json(json_t *report) {
    char *text = json_dumps(report, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    json_decref(report);
    if (!text) return rms_set_error(RMS_ERROR_MEMORY, "out of memory for the JSON report");
    puts(text);
    free(text);
    return RMS_OK;
}
