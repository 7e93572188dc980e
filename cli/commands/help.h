/* `rmsnorm help` prints the help of the program or of one command, or the man page. */
#ifndef CLI_COMMANDS_HELP_H
#define CLI_COMMANDS_HELP_H

#include "cli/options/command.h"

extern const command_info help_command;

#endif
