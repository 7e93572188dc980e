/* Messages and strings. */
#include <stdarg.h>
#include <string.h>

#include "io/files/file.h"

rms_status error_in(const char *place, rms_status status) {
    if (status == RMS_OK) return RMS_OK;
    return rms_set_error(status, "%s: %s", *place ? place : "the empty path", rms_last_error());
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

bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

bool ends_with(const char *text, const char *end) {
    const size_t length = strlen(text), end_length = strlen(end);
    return length >= end_length && strcmp(text + length - end_length, end) == 0;
}
