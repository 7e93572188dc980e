/* `rmsnorm bench` times a backend on each combination of some shapes, dtypes and directions, beside
 * the copy rate of its device. */
#ifndef CLI_COMMANDS_BENCH_H
#define CLI_COMMANDS_BENCH_H

#include "cli/options/command.h"

extern const command_info bench_command;

#endif
