/* Ends the command because its command line is wrong. */
#ifndef CLI_OPTIONS_USAGE_ERROR_H
#define CLI_OPTIONS_USAGE_ERROR_H

#include <rmsnorm/runtime.h>

/* Sets the command that later errors speak of. NULL stands for the program itself. */
void set_command_of_errors(const char *name);

/* Prints the message and a pointer to the command's help, and exits with EXIT_ERROR. The message
 * may quote what was typed, since it is escaped. */
RMS_PRINTF(1) _Noreturn void usage_error(const char *format, ...);

#endif
