/* Opens a weight or a bias, and finds the shape that the call should take it in.
 *
 * Models and engines store these with extra dimensions of size 1, or as raw elements. This accepts
 * such forms, but never changes which rows of X a row of a valid operand goes with: [B, 1, C] stays
 * as it is. A shape that fits no form is left for the library to refuse. */
#ifndef CLI_INPUT_AFFINE_INPUT_H
#define CLI_INPUT_AFFINE_INPUT_H

#include <rmsnorm/args.h>

#include "cli/input/input_tensor.h"

/* `so_far` has X, the axis options, and the inputs that were opened before this one. */
rms_status affine_input_open(const command_line *line, const rms_args *so_far, rms_role role,
                             input_tensor *input);

#endif
