#include "check/explain/text.h"

#include <stdarg.h>
#include <stdio.h>

void append_text(text_buffer text, const char *format, ...) {
    const size_t used = strlen(text.start);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text.start + used, text.size - used, format, arguments);
    va_end(arguments);
}

void separate_text(text_buffer text, const char *separator) {
    if (*text.start) append_text(text, "%s", separator);
}
