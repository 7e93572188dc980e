/* `rmsnorm check` runs two backends on built-in cases or on the user's tensors, and compares them
 * with each other and with the reference. */
#ifndef CLI_COMMANDS_CHECK_H
#define CLI_COMMANDS_CHECK_H

#include "cli/options/command.h"

extern const command_info check_command;

#endif
