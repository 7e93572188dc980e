#include "job.h"

error_t job_parse(cli_job *job, int key, const char *text, const struct argp_state *state) {
    switch (key) {
    case 'o': job->output = text; return 0;
    case ARGP_KEY_ARG:
        if (job->x)
            cli_usage_error(state, "X is '%s', so '%s' is one argument too many", job->x, text);
        job->x = text;
        return 0;
    case ARGP_KEY_END:
        if (!job->x) cli_usage_error(state, "X is missing");
        if (!job->output) cli_usage_error(state, "-o OUT is missing");
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

rms_status job_start(cli_job *job) {
    const cli_norm_options *options = &job->options.norm;
    rms_status status = cli_keep_input(job->x, job->output);
    if (status == RMS_OK) status = cli_keep_input(options->weight, job->output);
    if (status == RMS_OK) status = cli_keep_input(options->residual, job->output);
    if (status == RMS_OK) status = rms_device_open(job->options.backend, &job->device);
    if (status == RMS_OK) status = cli_norm_load(options, job->x, job->device, &job->norm);
    const rms_model *model = job->norm.model;
    for (size_t i = 0; status == RMS_OK && model && rms_model_shard(model, i); i++) {
        status = cli_keep_input(rms_model_shard(model, i), job->output);
    }
    return status == RMS_OK ? rms_dict_new(&job->outputs) : status;
}

rms_status job_add_output(cli_job *job, const char *name, rms_dtype dtype, rms_shape shape,
                          rms_tensor **tensor) {
    rms_tensor *output = NULL;
    rms_status status = rms_tensor_empty(job->device, dtype, shape, &output);
    if (status == RMS_OK) status = rms_dict_add(job->outputs, name, output);
    if (status == RMS_OK) *tensor = output;
    rms_tensor_release(output);
    return status;
}

rms_status job_forward(const cli_job *job, rms_tensor *y, rms_tensor *sum) {
    const cli_norm *norm = &job->norm;
    rms_forward_args args = rms_forward_defaults(norm->x, norm->weight, y);
    args.normalized_rank = norm->normalized_rank;
    args.residual = norm->residual;
    args.sum = sum;
    args.eps = norm->eps;
    args.weight_offset = norm->weight_offset;
    args.early_rounding = norm->early_rounding;
    return rms_forward(&args);
}

int job_finish(cli_job *job, rms_status status) {
    if (status == RMS_OK) status = rms_file_save(job->output, job->outputs);
    const int exit_status = cli_status(status);
    rms_dict_release(job->outputs);
    cli_norm_release(&job->norm);
    rms_device_release(job->device);
    return exit_status;
}
