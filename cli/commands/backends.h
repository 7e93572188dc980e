/* `rmsnorm backends` lists every plugin that was found, with its devices and what they can do, or
 * with why it is unusable. The list is printed even if the selected backend cannot be opened, since
 * that is when people need it. */
#ifndef CLI_COMMANDS_BACKENDS_H
#define CLI_COMMANDS_BACKENDS_H

#include "cli/options/command.h"

extern const command_info backends_command;

#endif
