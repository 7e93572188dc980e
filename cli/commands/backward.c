/* Outputs with X's shape, such as dx, are computed piece by piece. A reduced output, such as
 * dweight, cannot be: its bits depend on the number of rows, so a sum over pieces would have other
 * bits. The inputs that it depends on are therefore held in memory, and after the last piece one
 * more call on all rows computes it. That call is named the reduction here.
 *
 * The library's backward takes what forward normalized. With a residual, that is the sum and not X,
 * so each piece first runs forward to get the sum. */
#include "cli/commands/backward.h"

#include "cli/options/call_flags.h"
#include "cli/report/progress.h"
#include "cli/run/piece.h"
#include "cli/run/pipeline.h"
#include "common/call.h"
#include "common/status.h"

static const pipeline_help help = {
    .arguments = "X --grad DY -o OUT",
    .about = "Write dx, dweight if there is a weight, and dgate if there is a gate. With "
             "--residual, dx is the gradient of both X and R.\v"
             "A tensor is FILE.npy, FILE.safetensors or FILE.safetensors:NAME.\n\n"
             "Example:\n"
             "  rmsnorm backward x.npy --weight w.npy --grad dy.npy -o grads.safetensors",
    .output = "The file to write: .safetensors, or .npy for dx alone",
};

typedef struct backward_job {
    pipeline pipeline;
    rms_tensor *reduced[RMS_ROLES]; /* the reduced outputs; NULL for every other role */
    rms_role first_reduced;         /* RMS_NO_ROLE if there is none, and so no reduction */
    rms_tensor *whole_sum;          /* with a residual, this is the reduction's x */
} backward_job;

/* --- The reduction --- */

/* Whether the reduction reads this role from the command's input of the same role. */
static bool reduction_reads_input(const backward_job *job, rms_role role) {
    const rms_args *args = &job->pipeline.call.args;
    if (!args->tensors[role]) return false;
    if (role == RMS_X) return !args->tensors[RMS_RESIDUAL];
    /* An input that needs an output goes only into that: the residual into the sum, dsum
     * into dx. */
    return !rms_roles[rms_roles[role].needs].is_output;
}

static rms_status prepare_reduction(backward_job *job) {
    input_call *call = &job->pipeline.call;
    EACH_OUTPUT (r) {
        if (!is_reduced(r) || !yields_output(&call->args, RMS_BACKWARD, r)) continue;
        const rms_shape shape = rms_tensor_shape(call->args.tensors[rms_roles[r].like]);
        TRY(rms_tensor_zeros(job->pipeline.device, call->args.dtypes[r], shape, &job->reduced[r]));
        if (!job->first_reduced) job->first_reduced = r;
    }
    if (!job->first_reduced) return RMS_OK;

    progress_stage("reading the inputs");
    EACH_ROLE (r) {
        if (reduction_reads_input(job, r)) TRY(input_tensor_hold(&call->operands[r]));
    }
    return RMS_OK;
}

/* One f64 operand makes a whole call compute in f64. This says whether the call that the user asked
 * for has such an operand, and the reduction lacks it. */
static bool lacks_f64_operand(const backward_job *job, const rms_args *reduction) {
    EACH_ROLE (r) {
        const bool is_lacking =
            takes_role(RMS_BACKWARD, r) && !is_reduced(r) && !reduction->tensors[r];
        if (is_lacking && job->pipeline.call.args.dtypes[r] == RMS_F64) return true;
    }
    return false;
}

/* The reduction with its inputs and options, and no outputs yet. */
static rms_args describe_reduction(const backward_job *job) {
    const input_call *call = &job->pipeline.call;
    rms_args reduction = call->args;
    reduction.direction = RMS_BACKWARD;
    EACH_ROLE (r) {
        reduction.tensors[r] = reduction_reads_input(job, r) ? call->operands[r].whole : NULL;
    }
    if (job->whole_sum) reduction.tensors[RMS_X] = job->whole_sum;
    /* An option of forward alone might need an input that has just been left out. */
    EACH_OPTION (o) {
        if (!takes_option(RMS_BACKWARD, o)) reduction.options[o] = 0;
    }
    return reduction;
}

/* Computes into `results`, which the caller releases, and converts those to the reduced outputs. */
static rms_status compute_reduction(backward_job *job, rms_tensor *results[RMS_ROLES]) {
    rms_args reduction = describe_reduction(job);
    /* Results in f64 make up for a missing f64 operand. */
    const rms_dtype dtype = lacks_f64_operand(job, &reduction) ? RMS_F64 : RMS_DTYPE_NONE;
    EACH_OUTPUT (r) {
        if (job->reduced[r]) TRY(rms_tensor_to(job->reduced[r], NULL, dtype, &results[r]));
        reduction.tensors[r] = results[r];
    }
    TRY(rms_run(&reduction));
    EACH_OUTPUT (r) {
        if (job->reduced[r]) TRY(rms_tensor_copy(job->reduced[r], results[r], NULL));
    }
    return rms_device_synchronize(job->pipeline.device, NULL);
}

static rms_status run_reduction(backward_job *job) {
    progress_stage("computing %s", role_name(job->first_reduced));
    rms_tensor *results[RMS_ROLES] = {0};
    const rms_status status = compute_reduction(job, results);
    EACH_OUTPUT (r) rms_tensor_release(results[r]);
    return status;
}

/* --- One piece --- */

/* An addend in Fortran order is held whole anyway, from its first piece on. If it has the sum's
 * dtype, the sum overwrites it, and needs no memory of its own. */
static rms_status allocate_whole_sum(backward_job *job) {
    const input_call *call = &job->pipeline.call;
    const rms_dtype dtype = call->args.dtypes[RMS_SUM];
    rms_tensor *const addends[] = {call->operands[RMS_X].whole, call->operands[RMS_RESIDUAL].whole};
    for (int i = 0; i < 2; i++) {
        if (!addends[i] || rms_tensor_dtype(addends[i]) != dtype) continue;
        job->whole_sum = rms_tensor_retain(addends[i]);
        return RMS_OK;
    }
    const rms_shape shape = rms_tensor_shape(call->args.tensors[RMS_X]);
    return rms_tensor_empty(job->pipeline.device, dtype, shape, &job->whole_sum);
}

static rms_status replace_x_by_sum(backward_job *job, call_piece *piece) {
    if (job->first_reduced) {
        if (!job->whole_sum) TRY(allocate_whole_sum(job));
        TRY(piece_view_output(piece, RMS_SUM, job->whole_sum));
    } else {
        TRY(piece_allocate_output(piece, RMS_SUM, RMS_RESIDUAL));
    }
    TRY(piece_run(piece, RMS_FORWARD));
    piece->args.tensors[RMS_X] = piece->args.tensors[RMS_SUM];
    return RMS_OK;
}

static rms_status compute_piece(call_piece *piece, void *user) {
    backward_job *job = user;
    rms_args *args = &piece->args;
    if (args->tensors[RMS_RESIDUAL]) TRY(replace_x_by_sum(job, piece));
    /* dx may take the place of dy, unless the reduction is going to read that. */
    TRY(piece_allocate_output(piece, RMS_DX, job->first_reduced ? RMS_DSUM : RMS_DY));

    /* If this piece has all the rows, it computes the reduced outputs itself. Otherwise it gets one
     * only where that is what makes the call compute in f64, and the reduction overwrites
     * it later. */
    const bool has_all_rows = piece->first == 0 && piece->is_last;
    EACH_OUTPUT (r) {
        const bool widens_call = args->dtypes[r] == RMS_F64 && args->dtypes[RMS_X] != RMS_F64;
        if (is_reduced(r) && (has_all_rows || widens_call)) args->tensors[r] = job->reduced[r];
    }
    TRY(piece_run(piece, RMS_BACKWARD));
    if (job->first_reduced && piece->is_last && !has_all_rows) TRY(run_reduction(job));

    /* The reduced outputs are written once, with the last piece. */
    EACH_OUTPUT (r) {
        if (is_reduced(r)) args->tensors[r] = piece->is_last ? job->reduced[r] : NULL;
    }
    return RMS_OK;
}

/* --- The command --- */

static rms_status run_backward(backward_job *job) {
    if (!job->pipeline.line.call.files[RMS_DY])
        return FAIL(RMS_ERROR_ARGUMENT, "--grad DY is missing; see `rmsnorm backward --help`");
    TRY(pipeline_open(&job->pipeline));
    TRY(prepare_reduction(job));
    progress_stage("computing dx");
    return pipeline_run(&job->pipeline, compute_piece, job);
}

int backward_command(int argc, char **argv) {
    backward_job job = {.pipeline.direction = RMS_BACKWARD};
    pipeline_parse(&job.pipeline, help, argc, argv);
    apply_output_dtype_to_dx(&job.pipeline.line.call);
    const int exit_status = pipeline_finish(&job.pipeline, run_backward(&job));
    EACH_OUTPUT (r) rms_tensor_release(job.reduced[r]);
    rms_tensor_release(job.whole_sum);
    return exit_status;
}
