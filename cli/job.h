/* What forward and backward share: X and the norm on a device, and one file of outputs. */
#ifndef CLI_JOB_H
#define CLI_JOB_H

#include "cli.h"

typedef struct cli_job {
    const char *x, *output;
    cli_options options;
    rms_device *device;
    cli_norm norm;
    rms_dict *outputs;
} cli_job;

/* Takes X and -o. Returns ARGP_ERR_UNKNOWN for other keys. */
error_t job_parse(cli_job *job, int key, const char *text, const struct argp_state *state);

/* Opens the device and loads the norm. Refuses an output that is one of its files. */
rms_status job_start(cli_job *job);
/* A tensor that the job owns and saves. */
rms_status job_add_output(cli_job *job, const char *name, rms_dtype dtype, rms_shape shape,
                          rms_tensor **tensor);
/* `sum` is NULL without a residual. */
rms_status job_forward(const cli_job *job, rms_tensor *y, rms_tensor *sum);
/* Saves the outputs if all went well, releases the job, and returns the exit status. */
int job_finish(cli_job *job, rms_status status);

#endif
