/* `rmsnorm explain` judges the results that another engine saved. If they are wrong for the stated
 * options, it says why, and where it can, which command reproduces them. */
#ifndef CLI_COMMANDS_EXPLAIN_H
#define CLI_COMMANDS_EXPLAIN_H

#include "cli/options/command.h"

extern const command_info explain_command;

#endif
