#include "job.h"

static error_t parse(int key, char *text, struct argp_state *state) {
    return job_parse(state->input, key, text, state);
}

static rms_status step(cli_job *job, const rms_tensor **outputs) {
    cli_norm *norm = &job->norm;
    rms_tensor *x = NULL, *residual = NULL, *y = NULL, *sum = NULL;
    rms_status status = job_read(job, &norm->x, &x);
    if (status == RMS_OK) status = job_read(job, &norm->residual, &residual);
    if (status == RMS_OK) status = job_make(job, norm->y_dtype, x, &y);
    if (status == RMS_OK && residual) status = job_make(job, norm->sum_dtype, residual, &sum);
    outputs[0] = y;
    if (sum) outputs[1] = sum;
    return status == RMS_OK ? job_forward(job, x, residual, y, sum) : status;
}

static rms_status run(cli_job *job) {
    const cli_norm *norm = &job->norm;
    const rms_shape shape = rms_tensor_shape(norm->x.outline);
    rms_status status = job_add_output(job, "y", norm->y_dtype, shape);
    if (status == RMS_OK && norm->residual.outline)
        status = job_add_output(job, "residual", norm->sum_dtype, shape);
    cli_stage("computing y");
    return status == RMS_OK ? job_run(job, step) : status;
}

int cli_forward(int argc, char **argv) {
    static const struct argp_option options[] = {
        {"output", 'o', "OUT", 0, "The file to write: .safetensors or .npy", 0},
        {0},
    };
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "X -o OUT",
        .doc = "Normalize X and write y. With --residual, also write the sum as `residual`.\v"
               "A tensor is FILE.npy, FILE.safetensors or FILE.safetensors:NAME.\n\n"
               "Examples:\n"
               "  rmsnorm forward x.npy --weight w.npy --eps 1e-5 -o y.npy\n"
               "  rmsnorm forward x.npy --model SmolLM2-135M --layer model.norm -o y.npy",
    };
    cli_job job = {0};
    job.options = cli_parse(&argp, &job, CLI_BACKEND | CLI_NORM, argc, argv);
    const rms_status status = job_start(&job);
    return job_finish(&job, status == RMS_OK ? run(&job) : status);
}
