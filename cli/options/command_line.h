/* Parses a command line by the command's description. Flags and arguments may come in any order. */
#ifndef CLI_OPTIONS_COMMAND_LINE_H
#define CLI_OPTIONS_COMMAND_LINE_H

#include "cli/options/call_flags.h"
#include "cli/options/command.h"
#include "cli/options/raw_flags.h"

/* The arguments, and the values of the shared flags. A field is NULL or 0 if it was not given. */
typedef struct command_line {
    const char *arguments[MAX_ARGUMENTS];
    const char *backend; /* NULL leaves the choice to RMSNORM_BACKEND */
    bool json;
    const char *picture;
    /* The one file that the command will write, if any: the picture, or OUT. Opening that file as
     * an input is an error. */
    const char *output_path;
    raw_flags raw;
    call_flags call;
} command_line;

/* The command's own flags go to its record_own_flag, along with `own_input`.
 *
 * This exits after --help or a usage error. It also exits if the picture could not be written, so
 * that no work is done in vain. */
command_line parse_command_line(const invocation *call, void *own_input);

/* The usage error for an argument or a flag that is required. It shows the command's usage. */
_Noreturn void refuse_missing(const command_info *command, const char *what);

/* A copy in which --raw-shape, if that was given, has this shape instead. It serves to open a file
 * that does not have X's shape. A --raw-shape FILE=A,B still counts. */
command_line with_raw_shape(const command_line *line, rms_shape shape);

#endif
