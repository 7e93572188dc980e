/* What `forward` and `backward` share: X passes from its file through the device into one file of
 * results, a piece at a time. That file appears whole or not at all.
 *
 * A command calls pipeline_parse, pipeline_open, pipeline_run and pipeline_finish in that order,
 * and supplies the step that computes one piece. */
#ifndef CLI_RUN_PIPELINE_H
#define CLI_RUN_PIPELINE_H

#include <argp.h>
#include <rmsnorm/dict.h>

#include "cli/input/input_call.h"
#include "cli/options/command_line.h"
#include "cli/run/piece.h"

/* Start from zeros, with only the direction set. */
typedef struct pipeline {
    rms_direction direction;
    command_line line;
    rms_device *device;
    input_call call;
    rms_dict *output_outlines; /* by their saved names, in the order of their roles */
} pipeline;

/* The parts of --help in which the two commands differ. */
typedef struct pipeline_help {
    const char *arguments; /* argp's args_doc */
    const char *about;     /* argp's doc */
    const char *output;    /* the help of -o */
} pipeline_help;

/* Parses X, -o and the flags of the call. It exits as parse_command_line does. */
void pipeline_parse(pipeline *job, pipeline_help help, int argc, char **argv);

/* Opens the device and the inputs, and refuses an output that cannot be written or is an input. */
rms_status pipeline_open(pipeline *job);

/* Computes one piece, which arrives with its inputs. Whichever outputs the piece has afterwards are
 * appended to the file, so a reduced output must be there for exactly one piece. */
typedef rms_status (*pipeline_step)(call_piece *piece, void *user);

rms_status pipeline_run(pipeline *job, pipeline_step step, void *user);

/* Reports the error if `status` is one, releases everything, and returns the exit status. */
int pipeline_finish(pipeline *job, rms_status status);

#endif
