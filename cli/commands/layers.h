/* `rmsnorm layers` lists the norms of a model folder, with their shapes, dtypes and conventions. It
 * reads no weight and loads no backend. */
#ifndef CLI_COMMANDS_LAYERS_H
#define CLI_COMMANDS_LAYERS_H

#include "cli/options/command.h"

extern const command_info layers_command;

#endif
