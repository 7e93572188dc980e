/* What `forward` and `backward` share: X passes from its file through the device into one file of
 * results, a piece at a time.
 *
 * A command calls pipeline_parse, pipeline_open, result_file_write and pipeline_finish in that
 * order. It supplies the step that computes one piece, and that ends with pipeline_put. */
#ifndef CLI_RUN_PIPELINE_H
#define CLI_RUN_PIPELINE_H

#include "cli/input/input_call.h"
#include "cli/options/command_line.h"
#include "cli/run/piece.h"
#include "cli/run/result_file.h"

/* Start from zeros, with only the direction set. */
typedef struct pipeline {
    rms_direction direction;
    command_line line;
    rms_device *device;
    input_call call;
    result_file results;
} pipeline;

/* Parses X, -o and the flags of the call. It exits as parse_command_line does. */
void pipeline_parse(pipeline *job, const invocation *call);

/* Opens the device and the inputs, and refuses an output that cannot be written or is an input. */
rms_status pipeline_open(pipeline *job);

/* Passes the outputs that this piece has on to the file. */
rms_status pipeline_put(pipeline *job, const call_piece *piece);

/* Reports the error if `status` is one, releases everything, and returns the exit status. */
int pipeline_finish(pipeline *job, rms_status status);

#endif
