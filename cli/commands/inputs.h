/* `rmsnorm inputs` writes the inputs on which `explain` can tell the most about an engine. */
#ifndef CLI_COMMANDS_INPUTS_H
#define CLI_COMMANDS_INPUTS_H

#include "cli/options/command.h"

extern const command_info inputs_command;

#endif
