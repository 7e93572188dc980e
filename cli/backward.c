/* Rows of dx are independent. dweight's bits depend on the row count, so with a weight, what was
 * normalized and dy are held whole, for one more call at the end. */
#include "job.h"

typedef struct backward_job {
    cli_job job; /* first, so that a pointer to it is one to the whole */
    const char *grad, *grad_residual;
    cli_input dy, dsum;
    rms_dtype dx_dtype;
    rms_tensor *normalized, *dweight; /* with a weight; the first is X or the sum */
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

static rms_status open_gradient(const cli_job *job, const char *name, const char *argument,
                                cli_input *gradient) {
    rms_status status = cli_keep_input(argument, job->output);
    if (status == RMS_OK)
        status = cli_input_open(argument, job->device, job->options.norm.input_dtype, gradient);
    return status == RMS_OK ? job_check_shape(job, name, gradient) : status;
}

/* Room for the whole sum. An addend in Fortran order is held anyway, so the sum can replace it. */
static rms_status hold_sum(backward_job *backward) {
    const cli_norm *norm = &backward->job.norm;
    rms_tensor *const held[] = {norm->x.whole, norm->residual.whole};
    for (int i = 0; i < 2; i++) {
        if (!held[i] || rms_tensor_dtype(held[i]) != norm->sum_dtype) continue;
        backward->normalized = rms_tensor_retain(held[i]);
        return RMS_OK;
    }
    return rms_tensor_empty(backward->job.device, norm->sum_dtype, norm->x.entry->shape,
                            &backward->normalized);
}

/* Backward takes what forward normalized, so with a residual, forward makes the sum again. */
static rms_status read_normalized(backward_job *backward, rms_tensor **piece) {
    cli_job *job = &backward->job;
    cli_norm *norm = &job->norm;
    if (!norm->residual.outline) return job_read(job, &norm->x, piece);
    rms_tensor *x = NULL, *residual = NULL, *y = NULL;
    rms_status status = job_read(job, &norm->x, &x);
    if (status == RMS_OK) status = job_read(job, &norm->residual, &residual);
    if (status == RMS_OK && norm->weight && !backward->normalized) status = hold_sum(backward);
    if (status == RMS_OK) {
        status = norm->weight ? job_view(job, backward->normalized, piece)
                              : job_make(job, norm->sum_dtype, residual, piece);
    }
    if (status == RMS_OK) status = job_make(job, norm->y_dtype, NULL, &y);
    return status == RMS_OK ? job_forward(job, x, residual, y, *piece) : status;
}

static rms_status call(const cli_norm *norm, const rms_tensor *x, const rms_tensor *dy,
                       const rms_tensor *dsum, rms_tensor *dx, rms_tensor *dweight) {
    rms_backward_args args = rms_backward_defaults(x, norm->weight, dy, dx, dweight);
    args.dsum = dsum;
    args.normalized_rank = norm->normalized_rank;
    args.eps = norm->eps;
    args.weight_offset = norm->weight_offset;
    return rms_backward(&args);
}

static bool is_f64(const rms_tensor *tensor) {
    return tensor && rms_tensor_dtype(tensor) == RMS_F64;
}

static rms_status compute_dweight(const backward_job *backward) {
    cli_stage("computing dweight");
    /* An f64 dsum makes backward compute in f64. This call has none, so its dweight must. */
    rms_tensor *result = NULL;
    rms_status status =
        rms_tensor_to(backward->dweight, NULL,
                      is_f64(backward->dsum.outline) ? RMS_F64 : RMS_DTYPE_NONE, &result);
    if (status == RMS_OK) {
        status =
            call(&backward->job.norm, backward->normalized, backward->dy.whole, NULL, NULL, result);
    }
    if (status == RMS_OK) status = rms_tensor_copy(backward->dweight, result, NULL);
    if (status == RMS_OK) status = rms_device_synchronize(backward->job.device, NULL);
    rms_tensor_release(result);
    return status;
}

static rms_status step(cli_job *job, const rms_tensor **outputs) {
    backward_job *backward = (backward_job *)job;
    rms_tensor *x = NULL, *dy = NULL, *dsum = NULL, *dx = NULL;
    rms_status status = read_normalized(backward, &x);
    if (status == RMS_OK) status = job_read(job, &backward->dy, &dy);
    if (status == RMS_OK) status = job_read(job, &backward->dsum, &dsum);
    const bool dy_is_needed_again = job->norm.weight && !job->undivided;
    if (status == RMS_OK)
        status = job_make(job, backward->dx_dtype, dy_is_needed_again ? dsum : dy, &dx);
    if (status != RMS_OK) return status;

    /* A piece's own dweight is of use if there is no other piece, or to have dx computed in f64. */
    const bool alone = job->first == 0 && job->last;
    const bool with_dweight = alone || (is_f64(backward->dweight) && !is_f64(x));
    status = call(&job->norm, x, dy, dsum, dx, with_dweight ? backward->dweight : NULL);
    outputs[0] = dx;
    if (status != RMS_OK || !job->last || !backward->dweight) return status;
    outputs[1] = backward->dweight;
    return alone ? RMS_OK : compute_dweight(backward);
}

static rms_status add_outputs(backward_job *backward) {
    cli_job *job = &backward->job;
    const rms_tensor *x = job->norm.x.outline, *weight = job->norm.weight;
    const rms_dtype chosen = job->options.norm.output_dtype;
    backward->dx_dtype = chosen ? chosen : rms_tensor_dtype(x);
    rms_status status = job_add_output(job, "dx", backward->dx_dtype, rms_tensor_shape(x));
    if (status != RMS_OK || !weight) return status;
    const rms_dtype dtype = is_f64(x) || chosen == RMS_F64 || is_f64(weight) ? RMS_F64 : RMS_F32;
    status = rms_tensor_zeros(job->device, dtype, rms_tensor_shape(weight), &backward->dweight);
    return status ? status : job_add_output(job, "dweight", dtype, rms_tensor_shape(weight));
}

static rms_status hold_inputs(backward_job *backward) {
    cli_norm *norm = &backward->job.norm;
    cli_stage("reading the inputs");
    rms_status status = cli_input_hold(&backward->dy);
    if (status != RMS_OK || norm->residual.outline) return status;
    status = cli_input_hold(&norm->x);
    backward->normalized = rms_tensor_retain(norm->x.whole);
    /* f64 is too slow to go over twice, so where dx fits over dy, one call does it all. */
    backward->job.undivided =
        is_f64(backward->dy.outline) && backward->dx_dtype == RMS_F64 && !backward->dsum.outline;
    return status;
}

static rms_status run(backward_job *backward) {
    cli_job *job = &backward->job;
    rms_status status = add_outputs(backward);
    if (status == RMS_OK) status = rms_file_check_save(job->output, job->outputs);
    if (status == RMS_OK) status = open_gradient(job, "dy", backward->grad, &backward->dy);
    if (status == RMS_OK)
        status = open_gradient(job, "dsum", backward->grad_residual, &backward->dsum);
    if (status == RMS_OK && job->norm.weight) status = hold_inputs(backward);
    cli_stage("computing dx");
    return status == RMS_OK ? job_run(job, step) : status;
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
    cli_input_close(&backward.dy);
    cli_input_close(&backward.dsum);
    rms_tensor_release(backward.normalized);
    rms_tensor_release(backward.dweight);
    return exit_status;
}
