#include "job.h"

static error_t parse(int key, char *text, struct argp_state *state) {
    return job_parse(state->input, key, text, state);
}

static rms_status run(cli_job *job) {
    const cli_norm *norm = &job->norm;
    const rms_shape shape = rms_tensor_shape(norm->x);
    rms_tensor *y = NULL, *sum = NULL;
    rms_status status = job_add_output(job, "y", norm->y_dtype, shape, &y);
    if (status == RMS_OK && norm->residual) {
        status = job_add_output(job, "residual", norm->sum_dtype, shape, &sum);
    }
    if (status == RMS_OK) status = rms_file_check_save(job->output, job->outputs);
    return status == RMS_OK ? job_forward(job, y, sum) : status;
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
