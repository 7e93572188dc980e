/* `rmsnorm backward` writes the gradients for tensors in files. They have the bits of one call on
 * the whole tensors, although it works through the files in pieces. */
#ifndef CLI_COMMANDS_BACKWARD_H
#define CLI_COMMANDS_BACKWARD_H

#include "cli/options/command.h"

extern const command_info backward_command;

#endif
