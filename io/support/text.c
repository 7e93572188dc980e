#include "io/support/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/private_api.h"
#include "common/status.h"

rms_status error_in(const char *place, rms_status status) {
    if (status == RMS_OK) return RMS_OK;
    return FAIL(status, "%s: %s", *place ? place : "the empty path", rms_last_error());
}

char *format_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);

    char *text = rms_allocate(size, 1);
    if (!text) return NULL;
    va_start(arguments, format);
    (void)vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix) {
    const size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool contains_in_any_case(const char *text, const char *part) {
    while (*text && strncasecmp(text, part, strlen(part)) != 0) text++;
    return *text != '\0';
}
