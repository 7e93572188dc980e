/* `rmsnorm diff` compares two saved tensors, or two files of tensors name by name. Files without
 * any elements are an error, and never a pass. */
#ifndef CLI_COMMANDS_DIFF_H
#define CLI_COMMANDS_DIFF_H

#include "cli/options/command.h"

extern const command_info diff_command;

#endif
