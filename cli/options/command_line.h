/* Parses a subcommand's command line: its own flags and arguments, together with those of the
 * shared flags that it accepts. Flags and arguments may come in any order. */
#ifndef CLI_OPTIONS_COMMAND_LINE_H
#define CLI_OPTIONS_COMMAND_LINE_H

#include <argp.h>
#include <stdbool.h>

#include "cli/options/call_flags.h"
#include "cli/options/raw_flags.h"

/* Which of the shared flags a subcommand accepts. */
typedef struct accepted_flags {
    bool backend, json, picture;
    bool raw;      /* --raw-dtype and --raw-shape */
    bool call;     /* those that describe a forward call */
    bool backward; /* beside `call`: those that only backward has, such as --grad */
} accepted_flags;

/* The values of the shared flags. A field is NULL or 0 if its flag was not given. */
typedef struct command_line {
    const char *backend; /* NULL leaves the choice to RMSNORM_BACKEND */
    bool json;
    const char *picture;
    /* The one file that the command will write, if any: the picture, or the OUT that a subcommand
     * stores here. Opening that file as an input is an error. */
    const char *output_path;
    raw_flags raw;
    call_flags call;
} command_line;

/* `own` has the subcommand's help and parser, and that parser gets `own_input` as its input.
 *
 * This exits after --help or a usage error. It also exits if the picture could not be written, so
 * that no work is done in vain. */
command_line parse_command_line(const struct argp *own, void *own_input, accepted_flags accepted,
                                int argc, char **argv);

/* A copy in which --raw-shape, if that was given, has this shape instead. It serves to open a file
 * that does not have X's shape. A --raw-shape FILE=A,B still counts. */
command_line with_raw_shape(const command_line *line, rms_shape shape);

#endif
