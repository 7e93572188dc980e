/* `rmsnorm demo` runs one built-in example on every usable backend, and shows its error and its
 * speed. It needs no files, so it is the first thing to try after installing. */
#ifndef CLI_COMMANDS_DEMO_H
#define CLI_COMMANDS_DEMO_H

#include "cli/options/command.h"

extern const command_info demo_command;

#endif
