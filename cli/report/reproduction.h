/* Turns an explanation back into a command line: the flags with which `rmsnorm forward`, or
 * `rmsnorm backward`, gives the results that were explained.
 *
 * The flags are the user's own files, the options and dtypes that the user gave, and those that the
 * explanation changed. A flag whose absence means the same is left out, unless the user gave it. */
#ifndef CLI_REPORT_REPRODUCTION_H
#define CLI_REPORT_REPRODUCTION_H

#include <jansson.h>
#include <rmsnorm/explain.h>

#include "cli/options/command_line.h"

typedef struct reproduction {
    const command_line *line;           /* that of `rmsnorm explain` */
    const rms_args *stated;             /* the resolved call that this line describes */
    const rms_explanation *explanation; /* with `reproduced` set */
} reproduction;

/* Prints the whole command on one line, quoted for a shell. */
void print_reproduction(const reproduction *source);

/* The words that follow X in that command, without -o. */
json_t *reproduction_json(const reproduction *source);

#endif
