/* What forward and backward share: they walk X a few rows at a time, from its file through the
 * device into one file of outputs. */
#ifndef CLI_JOB_H
#define CLI_JOB_H

#include "cli.h"

typedef struct cli_job cli_job;

/* Computes the piece at hand, and gives each output's part in the order that they were added. */
typedef rms_status (*job_step)(cli_job *job, const rms_tensor **outputs);

struct cli_job {
    const char *x, *output;
    cli_options options;
    rms_device *device;
    cli_norm norm;
    rms_dict *outputs; /* their outlines */
    job_step step;
    bool undivided; /* all of X is one piece, however large */
    /* The piece at hand: its place in X, and the tensors that last as long as it does. */
    int64_t first, count;
    rms_shape shape;
    bool last;
    rms_tensor *tensors[8];
    int tensor_count;
};

/* Takes X and -o. Returns ARGP_ERR_UNKNOWN for other keys. */
error_t job_parse(cli_job *job, int key, const char *text, const struct argp_state *state);

/* Opens the device and loads the norm. Refuses an output that is one of its files. */
rms_status job_start(cli_job *job);
/* Fails unless the input is absent or has X's shape. A call would see only the pieces'. */
rms_status job_check_shape(const cli_job *job, const char *name, const cli_input *input);
rms_status job_add_output(cli_job *job, const char *name, rms_dtype dtype, rms_shape shape);
/* Runs `step` on each piece, and saves the outputs. */
rms_status job_run(cli_job *job, job_step step);
/* Releases the job, and returns the exit status. */
int job_finish(cli_job *job, rms_status status);

/* For a step. Each gives a tensor of the piece's shape, which the job owns: an input's part, or
 * NULL if that is absent; a part of `whole`; room for an output, perhaps that of `spent`. */
rms_status job_read(cli_job *job, cli_input *input, rms_tensor **piece);
rms_status job_view(cli_job *job, const rms_tensor *whole, rms_tensor **piece);
rms_status job_make(cli_job *job, rms_dtype dtype, rms_tensor *spent, rms_tensor **piece);
/* `residual` and `sum` are NULL without a residual. */
rms_status job_forward(const cli_job *job, const rms_tensor *x, const rms_tensor *residual,
                       rms_tensor *y, rms_tensor *sum);

#endif
