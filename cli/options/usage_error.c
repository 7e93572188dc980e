#include "cli/options/usage_error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/report/exit_status.h"
#include "cli/report/text.h"

static const char *command_name;

void set_command_of_errors(const char *name) { command_name = name; }

void usage_error(const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (command_name) {
        (void)fprintf(stderr,
                      "rmsnorm %s: %s\nRun `rmsnorm help %s` for its options and examples.\n",
                      command_name, escaped(message).text, command_name);
    } else {
        (void)fprintf(stderr, "rmsnorm: %s\nRun `rmsnorm help` for the list of commands.\n",
                      escaped(message).text);
    }
    exit(EXIT_ERROR);
}
