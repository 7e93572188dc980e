/* What forward and backward share: they walk X a few rows at a time, from its file through the
 * device into one file of outputs. */
#ifndef CLI_TRANSFORM_H
#define CLI_TRANSFORM_H

#include "cli/cli.h"

typedef struct transform transform;

/* Computes the piece at hand. `piece` has its inputs, and gets its outputs. */
typedef rms_status (*transform_step)(transform *job, rms_args *piece);

struct transform {
    const char *x, *output;
    rms_direction direction;
    cli_options options;
    rms_device *device;
    cli_call call;
    rms_dict *outputs; /* their outlines */
    transform_step step;
    /* The piece at hand: its place in X, and the tensors that last as long as it does. */
    int64_t first, count;
    rms_shape shape;
    bool last;
    rms_tensor *tensors[RMS_ROLES];
};

/* An argp parser for X and -o, whose input is the transform. */
error_t transform_parse(int key, char *text, struct argp_state *state);

/* Opens the device and the inputs, and refuses an output that cannot be written or is an input. */
rms_status transform_start(transform *job);
/* Runs `step` on each piece, and saves the outputs. */
rms_status transform_run(transform *job, transform_step step);
/* Releases everything, and returns the exit status. */
int transform_finish(transform *job, rms_status status);

/* For a step. These two give a piece its output `r`. The first makes it a view of `whole`. The
 * second gives it new memory, or reuses that of the input `spent`. */
rms_status transform_view(transform *job, rms_args *piece, rms_role r, const rms_tensor *whole);
rms_status transform_make(transform *job, rms_args *piece, rms_role r, rms_role spent);
/* Makes the outputs of X's shape that the piece still lacks, and runs it. */
rms_status transform_compute(transform *job, rms_args *piece, rms_direction direction);

#endif
