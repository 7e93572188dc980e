/* `rmsnorm forward` normalizes a tensor in a file. Its outputs have the bits of one call on the
 * whole tensor, although it works through the files in pieces. */
#ifndef CLI_COMMANDS_FORWARD_H
#define CLI_COMMANDS_FORWARD_H

#include "cli/options/command.h"

extern const command_info forward_command;

#endif
