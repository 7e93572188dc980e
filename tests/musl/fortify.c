/* Debian's archives of CUnit and Jansson were compiled for glibc, with _FORTIFY_SOURCE. These are
 * the only functions that they need and musl lacks. They ignore the extra arguments, which are
 * sizes to check. Our own code is compiled for musl, and calls none of them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* NOLINTBEGIN: the names and the parameters are glibc's */
#define RETURN_WITH_ARGUMENTS(call)                                                                \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    const int result = call;                                                                       \
    va_end(arguments);                                                                             \
    return result

int __printf_chk(int flag, const char *format, ...) {
    RETURN_WITH_ARGUMENTS(vprintf(format, arguments));
}

int __fprintf_chk(FILE *file, int flag, const char *format, ...) {
    RETURN_WITH_ARGUMENTS(vfprintf(file, format, arguments));
}

int __snprintf_chk(char *text, size_t size, int flag, size_t room, const char *format, ...) {
    RETURN_WITH_ARGUMENTS(vsnprintf(text, size, format, arguments));
}

int __vsnprintf_chk(char *text, size_t size, int flag, size_t room, const char *format,
                    va_list arguments) {
    return vsnprintf(text, size, format, arguments);
}

char *__strcat_chk(char *to, const char *from, size_t room) { return strcat(to, from); }

char *__strncpy_chk(char *to, const char *from, size_t size, size_t room) {
    return strncpy(to, from, size);
}

void __longjmp_chk(jmp_buf place, int value) { longjmp(place, value); }
/* NOLINTEND */
