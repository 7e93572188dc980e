/* `rmsnorm conform` runs the conformance suite on a backend. It gives a report even if the backend
 * crashes or hangs. */
#ifndef CLI_COMMANDS_CONFORM_H
#define CLI_COMMANDS_CONFORM_H

#include "cli/options/command.h"

extern const command_info conform_command;

#endif
