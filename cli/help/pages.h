/* Writes --help and the man page, from the descriptions of the commands and their flags. */
#ifndef CLI_HELP_PAGES_H
#define CLI_HELP_PAGES_H

#include <stdio.h>

#include "cli/options/command.h"

/* For a subcommand, or for the program itself. */
void print_help(FILE *stream, const command_info *command);

/* One page for the program and all of its subcommands. */
void print_man_page(FILE *stream, const command_info *program);

#endif
