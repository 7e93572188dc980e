#include "core/runtime/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/private_api.h"

void append(char *text, size_t capacity, const char *format, ...) {
    const size_t length = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text + length, capacity - length, format, arguments);
    va_end(arguments);
}

char *join_names(const char *prefix, const char *name) {
    if (!prefix) prefix = "";
    const size_t prefix_length = strlen(prefix);
    const char *dot = prefix_length > 0 && prefix[prefix_length - 1] != '.' ? "." : "";
    const size_t capacity = prefix_length + strlen(dot) + strlen(name) + 1;
    char *joined = rms_allocate(capacity, 1);
    if (joined) append(joined, capacity, "%s%s%s", prefix, dot, name);
    return joined;
}
