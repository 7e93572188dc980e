/* dx is computed piece by piece. dweight's bits depend on the row count, so its inputs are held
 * whole, and one more call computes it at the end. */
#include "cli/run/pipeline.h"

typedef struct backward_transform {
    transform job;  /* first, so that a pointer to it is one to the whole */
    rms_args whole; /* that last call */
    rms_tensor *sum, *dweight;
} backward_transform;

/* Room for the whole sum. An addend in Fortran order is held anyway, so the sum can replace it. */
static rms_status hold_sum(backward_transform *backward) {
    const cli_call *call = &backward->job.call;
    const rms_dtype dtype = call->args.dtypes[RMS_SUM];
    rms_tensor *const held[] = {call->inputs[RMS_X].whole, call->inputs[RMS_RESIDUAL].whole};
    for (int i = 0; i < 2 && !backward->sum; i++)
        if (held[i] && rms_tensor_dtype(held[i]) == dtype)
            backward->sum = rms_tensor_retain(held[i]);
    if (backward->sum) return RMS_OK;
    return rms_tensor_empty(backward->job.device, dtype, call->inputs[RMS_X].entry->shape,
                            &backward->sum);
}

/* With a residual, backward needs the sum of x and the residual, so forward computes it first. */
static rms_status add_residual(backward_transform *backward, rms_args *piece) {
    transform *job = &backward->job;
    if (backward->dweight) TRY(hold_sum(backward));
    TRY(backward->dweight ? transform_view(job, piece, RMS_SUM, backward->sum)
                          : transform_make(job, piece, RMS_SUM, RMS_RESIDUAL));
    TRY(transform_compute(job, piece, RMS_FORWARD));
    piece->tensors[RMS_X] = piece->tensors[RMS_SUM];
    backward->whole.tensors[RMS_X] = backward->sum;
    return RMS_OK;
}

static rms_status compute_dweight(backward_transform *backward) {
    cli_stage("computing dweight");
    /* An f64 operand makes a call compute in f64. This one lacks dx, dsum and dgate, so if one
     * of those is f64, dweight must be. */
    const rms_dtype *dtypes = backward->job.call.args.dtypes;
    const bool in_f64 =
        dtypes[RMS_DSUM] == RMS_F64 || dtypes[RMS_DX] == RMS_F64 || dtypes[RMS_DGATE] == RMS_F64;
    SCOPED(rms_tensor) *result = NULL;
    TRY(rms_tensor_to(backward->dweight, NULL, in_f64 ? RMS_F64 : RMS_DTYPE_NONE, &result));
    backward->whole.tensors[RMS_DWEIGHT] = result;
    TRY(rms_run(&backward->whole));
    TRY(rms_tensor_copy(backward->dweight, result, NULL));
    return rms_device_synchronize(backward->job.device, NULL);
}

static rms_status step(transform *job, rms_args *piece) {
    backward_transform *backward = (backward_transform *)job;
    if (piece->tensors[RMS_RESIDUAL]) TRY(add_residual(backward, piece));
    /* dx may take the place of dy, unless dweight will need that. */
    TRY(transform_make(job, piece, RMS_DX, backward->dweight ? RMS_DSUM : RMS_DY));

    /* A piece's own dweight is of use if there is no other piece, or to have dx computed in f64. */
    const bool alone = job->first == 0 && job->last;
    if (alone || (piece->dtypes[RMS_DWEIGHT] == RMS_F64 && piece->dtypes[RMS_X] != RMS_F64))
        piece->tensors[RMS_DWEIGHT] = backward->dweight;
    TRY(transform_compute(job, piece, RMS_BACKWARD));
    piece->tensors[RMS_DWEIGHT] = job->last ? backward->dweight : NULL;
    return alone || !piece->tensors[RMS_DWEIGHT] ? RMS_OK : compute_dweight(backward);
}

static rms_status prepare_dweight(backward_transform *backward) {
    cli_call *call = &backward->job.call;
    const rms_dtype *dtypes = call->args.dtypes;
    TRY(rms_tensor_zeros(backward->job.device, dtypes[RMS_DWEIGHT],
                         rms_tensor_shape(call->args.tensors[RMS_WEIGHT]), &backward->dweight));
    cli_stage("reading the inputs");
    backward->whole = call->args;
    backward->whole.direction = RMS_BACKWARD;
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        const bool serves_dweight =
            !rms_roles[rms_roles[r].needs].is_output && !(r == RMS_X && dtypes[RMS_SUM]);
        if (serves_dweight && call->inputs[r].outline) TRY(cli_input_hold(&call->inputs[r]));
        backward->whole.tensors[r] = serves_dweight ? call->inputs[r].whole : NULL;
    }
    return RMS_OK;
}

int cli_backward(int argc, char **argv) {
    static const struct argp_option options[] = {
        {"output", 'o', "OUT", 0, "The file to write: .safetensors, or .npy for dx alone", 0},
        {0},
    };
    static const struct argp argp = {
        .options = options,
        .parser = transform_parse,
        .args_doc = "X --grad DY -o OUT",
        .doc = "Write dx, dweight if there is a weight, and dgate if there is a gate. With "
               "--residual, dx is the gradient of both X and R.\v"
               "A tensor is FILE.npy, FILE.safetensors or FILE.safetensors:NAME.\n\n"
               "Example:\n"
               "  rmsnorm backward x.npy --weight w.npy --grad dy.npy -o grads.safetensors",
    };
    backward_transform backward = {.job.direction = RMS_BACKWARD};
    transform *job = &backward.job;
    job->options = cli_parse(&argp, job, CLI_BACKEND | CLI_FORWARD | CLI_BACKWARD, argc, argv);
    cli_call_options *typed = &job->options.call;
    typed->values.dtypes[RMS_DX] = typed->values.dtypes[RMS_Y];
    rms_status status = typed->files[RMS_DY]
                            ? transform_start(job)
                            : rms_set_error(RMS_ERROR_ARGUMENT,
                                            "--grad DY is missing; see `rmsnorm backward --help`");
    if (!status && job->call.args.dtypes[RMS_DWEIGHT]) status = prepare_dweight(&backward);
    cli_stage("computing dx");
    const int exit_status = transform_finish(job, status ? status : transform_run(job, step));
    rms_tensor_release(backward.sum);
    rms_tensor_release(backward.dweight);
    return exit_status;
}
