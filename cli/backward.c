#include "job.h"

typedef struct backward_job {
    cli_job job;
    const char *grad, *grad_residual;
    rms_tensor *dy, *dsum, *sum;
} backward_job;

enum { KEY_GRAD = 0x100, KEY_GRAD_RESIDUAL };

static error_t parse(int key, char *text, struct argp_state *state) {
    backward_job *backward = state->input;
    if (key == KEY_GRAD || key == KEY_GRAD_RESIDUAL) {
        *(key == KEY_GRAD ? &backward->grad : &backward->grad_residual) = text;
        return 0;
    }
    if (key == ARGP_KEY_END && !backward->grad) cli_usage_error(state, "--grad DY is missing");
    return job_parse(&backward->job, key, text, state);
}

static rms_status load_gradient(const cli_job *job, const char *argument, rms_tensor **gradient) {
    const rms_status status = cli_keep_input(argument, job->output);
    if (status != RMS_OK) return status;
    return cli_load_tensor(argument, job->device, job->options.norm.input_dtype, gradient);
}

/* Backward takes what forward normalized, so forward makes the sum again. */
static rms_status make_sum(const cli_job *job, rms_tensor **sum) {
    const rms_shape shape = rms_tensor_shape(job->norm.x);
    rms_tensor *y = NULL;
    rms_status status = rms_tensor_empty(job->device, job->norm.sum_dtype, shape, sum);
    if (status == RMS_OK) status = rms_tensor_empty(job->device, job->norm.y_dtype, shape, &y);
    if (status == RMS_OK) status = job_forward(job, y, *sum);
    rms_tensor_release(y);
    return status;
}

static rms_status add_outputs(cli_job *job, rms_backward_args *args) {
    const cli_norm *norm = &job->norm;
    const rms_dtype x = rms_tensor_dtype(norm->x), chosen = job->options.norm.output_dtype;
    const rms_dtype dx = chosen ? chosen : x;
    const rms_status status = job_add_output(job, "dx", dx, rms_tensor_shape(norm->x), &args->dx);
    if (status != RMS_OK || !norm->weight) return status;
    const bool wide = x == RMS_F64 || dx == RMS_F64 || rms_tensor_dtype(norm->weight) == RMS_F64;
    return job_add_output(job, "dweight", wide ? RMS_F64 : RMS_F32, rms_tensor_shape(norm->weight),
                          &args->dweight);
}

static rms_status run(backward_job *backward) {
    cli_job *job = &backward->job;
    const cli_norm *norm = &job->norm;
    rms_backward_args args = rms_backward_defaults(norm->x, norm->weight, NULL, NULL, NULL);
    rms_status status = add_outputs(job, &args);
    if (status == RMS_OK) status = rms_file_check_save(job->output, job->outputs);
    if (status == RMS_OK) status = load_gradient(job, backward->grad, &backward->dy);
    if (status == RMS_OK) status = load_gradient(job, backward->grad_residual, &backward->dsum);
    if (status == RMS_OK && norm->residual) status = make_sum(job, &backward->sum);
    if (status != RMS_OK) return status;

    if (backward->sum) args.x = backward->sum;
    args.dy = backward->dy;
    args.dsum = backward->dsum;
    args.normalized_rank = norm->normalized_rank;
    args.eps = norm->eps;
    args.weight_offset = norm->weight_offset;
    return rms_backward(&args);
}

int cli_backward(int argc, char **argv) {
    static const struct argp_option options[] = {
        {"output", 'o', "OUT", 0, "The file to write: .safetensors, or .npy for dx alone", 0},
        {"grad", KEY_GRAD, "DY", 0, "The gradient of y", 0},
        {"grad-residual", KEY_GRAD_RESIDUAL, "DSUM", 0,
         "The gradient of forward's output `residual`, which is added to dx", 0},
        {0},
    };
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "X --grad DY -o OUT",
        .doc = "Write dx, and dweight if there is a weight. With --residual, dx is the gradient of "
               "both X and R.\v"
               "A tensor is FILE.npy, FILE.safetensors or FILE.safetensors:NAME.\n\n"
               "Example:\n"
               "  rmsnorm backward x.npy --weight w.npy --grad dy.npy -o grads.safetensors",
    };
    backward_job backward = {0};
    backward.job.options = cli_parse(&argp, &backward, CLI_BACKEND | CLI_NORM, argc, argv);
    const rms_status status = job_start(&backward.job);
    const int exit_status = job_finish(&backward.job, status == RMS_OK ? run(&backward) : status);
    rms_tensor_release(backward.dy);
    rms_tensor_release(backward.dsum);
    rms_tensor_release(backward.sum);
    return exit_status;
}
