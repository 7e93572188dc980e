/* Makes a call out of a command line: opens its inputs, and fills in an rms_args.
 *
 * An option takes its value from its flag, or else from the convention of the model's layer, or
 * else from the library's default. A weight or a bias of one row is small, and is read at once. Of
 * the other inputs only the headers are read, so every mistake in the command line, in a shape or
 * in a dtype is found before any long work starts. */
#ifndef CLI_INPUT_INPUT_CALL_H
#define CLI_INPUT_INPUT_CALL_H

#include <rmsnorm/args.h>
#include <rmsnorm/model.h>

#include "cli/input/input_tensor.h"
#include "cli/options/command_line.h"
#include "common/call.h"

typedef struct input_call {
    /* Indexed by role. The entries of the outputs stay closed, except in `explain`, which uses them
     * for the results that it judges. */
    input_tensor operands[RMS_ROLES];
    /* It has been through rms_resolve, so `dtypes` says which outputs these inputs yield. Its
     * tensors are the values of the inputs that have been read, and the outlines of the others. */
    rms_args args;
    call_shape shape;
    rms_tensor *buffers[RMS_ROLES]; /* the memory that one piece after another uses */
    rms_model *model;               /* NULL without --model */
} input_call;

/* `line` must name X. Close the call even if this fails. */
rms_status input_call_open(const command_line *line, rms_device *device, input_call *call);

/* Puts every open operand into `args` as rms_check and rms_explain take it: with its values if it
 * is broadcast, and otherwise as its outline. */
rms_status input_call_prepare_for_judging(input_call *call);

/* The rms_reader for those two, whose `user` is the input_call. It moves the progress line. */
rms_status input_call_read(void *user, const rms_tensor *outline, int64_t first, rms_shape shape,
                           rms_tensor **piece);

/* Whether these inputs yield this role as an output in this direction. */
bool input_call_yields(const input_call *call, rms_direction direction, rms_role role);

/* The shape of an input, or of an output that the inputs yield. */
rms_shape input_call_shape_of(const input_call *call, rms_role role);

/* The axes of X that form a row, and those that an input is broadcast over. Unlike a call_shape,
 * these number X's axes as they are stored. */
axis_set input_call_row_axes(const input_call *call);
axis_set input_call_broadcast_axes(const input_call *call, rms_role input);

/* It also accepts a zeroed call that was never opened. */
void input_call_close(input_call *call);

#endif
