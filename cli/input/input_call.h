/* Makes a call out of a command line: opens its inputs, and fills in an rms_args.
 *
 * An option takes its value from its flag, or else from the convention of the model's layer, or
 * else from the library's default. Broadcast inputs such as the weight are small, and are read at
 * once. Of the others only the headers are read, so every mistake in the command line, in a shape
 * or in a dtype is found before any long work starts. */
#ifndef CLI_INPUT_INPUT_CALL_H
#define CLI_INPUT_INPUT_CALL_H

#include <rmsnorm/args.h>
#include <rmsnorm/model.h>

#include "cli/input/input_tensor.h"
#include "cli/options/command_line.h"

typedef struct input_call {
    /* Indexed by role. The entries of the outputs stay closed, except in `explain`, which uses them
     * for the results that it judges. */
    input_tensor operands[RMS_ROLES];
    /* It has been through rms_resolve, so `dtypes` says which outputs these inputs yield. Its
     * tensors are the values of the broadcast inputs, and the outlines of the others. */
    rms_args args;
    rms_model *model; /* NULL without --model */
} input_call;

/* `line` must name X. Close the call even if this fails. */
rms_status input_call_open(const command_line *line, rms_device *device, input_call *call);

/* Puts an open operand into `args`: its values if it is broadcast, and otherwise its outline. */
rms_status input_call_attach(input_call *call, rms_role role);

/* It also accepts a zeroed call that was never opened. */
void input_call_close(input_call *call);

#endif
