/* Outputs with X's shape, such as dx, are computed piece by piece. A reduced output, such as
 * dweight, cannot always be: its bits depend on the number of rows that it sums, so a sum over
 * pieces would have other bits.
 *
 * So X is first cut into *regions*, each of which holds all the rows of its sums. With a plain
 * weight that is all of X, and with a modulated one it is one sample, or several small ones. If a
 * region has more than one piece, the inputs that its sums depend on are held in memory, and after
 * its last piece one more call computes them. That call is named the reduction here.
 *
 * The library's backward takes what forward normalized. With a residual, that is the sum and not X,
 * so each piece first runs forward to get the sum. */
#include "cli/commands/backward.h"

#include "cli/options/call_flags.h"
#include "cli/report/progress.h"
#include "cli/run/piece.h"
#include "cli/run/pipeline.h"
#include "cli/run/walk.h"
#include "common/call.h"
#include "common/scoped.h"
#include "common/status.h"

typedef struct backward_job {
    pipeline pipeline;
    rms_role first_reduced; /* RMS_NO_ROLE if the call has no reduced output */
    box_walk regions;
    box_walk pieces;   /* of the current region */
    call_piece region; /* It has tensors only if it needs a reduction. */
} backward_job;

static bool yields_reduced(const backward_job *job, rms_role role) {
    return is_reduced(role) && input_call_yields(&job->pipeline.call, RMS_BACKWARD, role);
}

static bool needs_reduction(const backward_job *job) {
    return job->first_reduced && job->pieces.count > 1;
}

static rms_status allocate_reduced_outputs(const backward_job *job, call_piece *piece) {
    EACH_OUTPUT (r) {
        if (yields_reduced(job, r)) TRY(piece_allocate_output(piece, r, RMS_NO_ROLE));
    }
    return RMS_OK;
}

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

/* One f64 operand makes a whole call compute in f64. This says whether the call that the user asked
 * for has such an operand, and the reduction lacks it. */
static bool lacks_f64_operand(const call_piece *reduction) {
    EACH_ROLE (r) {
        const bool is_lacking =
            takes_role(RMS_BACKWARD, r) && !is_reduced(r) && !reduction->args.tensors[r];
        if (is_lacking && reduction->call->args.dtypes[r] == RMS_F64) return true;
    }
    return false;
}

/* The reduction with its inputs and options, and no outputs yet. */
static call_piece describe_reduction(backward_job *job) {
    call_piece reduction = piece_of(&job->pipeline.call, job->region.box);
    rms_args *args = &reduction.args;
    args->direction = RMS_BACKWARD;
    EACH_ROLE (r) {
        const rms_tensor *held = job->region.args.tensors[r];
        if (held) args->tensors[r == RMS_SUM ? RMS_X : r] = held;
    }
    /* An option of forward alone might need an input that has been left out. */
    EACH_OPTION (o) {
        if (!takes_option(RMS_BACKWARD, o)) args->options[o] = 0;
    }
    /* Results in f64 make up for a missing f64 operand. */
    EACH_OUTPUT (r) {
        if (is_reduced(r) && lacks_f64_operand(&reduction)) args->dtypes[r] = RMS_F64;
    }
    return reduction;
}

static rms_status convert_output(call_piece *piece, rms_role output, rms_dtype dtype) {
    if (piece->args.dtypes[output] == dtype) return RMS_OK;
    SCOPED(rms_tensor) *computed = piece->owned[output];
    piece->owned[output] = NULL;
    TRY(rms_tensor_to(computed, NULL, dtype, &piece->owned[output]));
    piece->args.tensors[output] = piece->owned[output];
    return RMS_OK;
}

static rms_status run_reduction(backward_job *job) {
    if (job->regions.count == 1) progress_stage("computing %s", role_name(job->first_reduced));
    SCOPED(call_piece) reduction = describe_reduction(job);
    TRY(allocate_reduced_outputs(job, &reduction));
    TRY(rms_run(&reduction.args));
    EACH_OUTPUT (r) {
        if (yields_reduced(job, r))
            TRY(convert_output(&reduction, r, job->pipeline.call.args.dtypes[r]));
    }
    TRY(rms_device_synchronize(job->pipeline.device, NULL));
    return pipeline_put(&job->pipeline, &reduction);
}

/* --- One region --- */

/* An addend in Fortran order is held whole anyway. If it has the sum's dtype, the sum overwrites
 * it, and needs no memory of its own. */
static rms_status allocate_sum_of_region(call_piece *region) {
    static const rms_role addends[] = {RMS_X, RMS_RESIDUAL};
    for (size_t i = 0; i < sizeof addends / sizeof *addends; i++) {
        const rms_tensor *held = region->call->operands[addends[i]].whole;
        if (!held || rms_tensor_dtype(held) != region->args.dtypes[RMS_SUM]) continue;
        TRY(box_view(held, region->box, &region->owned[RMS_SUM]));
        region->args.tensors[RMS_SUM] = region->owned[RMS_SUM];
        return RMS_OK;
    }
    return piece_allocate_output(region, RMS_SUM, RMS_NO_ROLE);
}

static rms_status begin_next_region(backward_job *job) {
    input_call *call = &job->pipeline.call;
    release_call_piece(&job->region);
    job->region = piece_of(call, walk_next(&job->regions));
    job->pieces = walk_over(job->region.box, input_call_row_axes(call));
    if (!needs_reduction(job)) return RMS_OK;

    if (job->regions.count == 1) progress_stage("reading the inputs");
    EACH_ROLE (r) {
        if (reduction_reads_input(job, r)) TRY(piece_read(&job->region, r));
    }
    if (job->regions.count == 1) progress_stage("computing dx");
    return RMS_OK;
}

/* --- One piece --- */

static rms_status replace_x_by_sum(backward_job *job, call_piece *piece) {
    if (needs_reduction(job)) {
        /* This waits for the first piece, since only reading an addend shows its order. */
        if (!job->region.args.tensors[RMS_SUM]) TRY(allocate_sum_of_region(&job->region));
        TRY(piece_view_tensors(piece, &job->region));
    } else {
        TRY(piece_allocate_output(piece, RMS_SUM, RMS_RESIDUAL));
    }
    TRY(piece_run(piece, RMS_FORWARD));
    piece->args.tensors[RMS_X] = piece->args.tensors[RMS_SUM];
    return RMS_OK;
}

/* Whether the call might compute in f64 only because it has its reduced outputs. */
static bool reduced_outputs_widen_call(const backward_job *job) {
    const rms_dtype *dtypes = job->pipeline.call.args.dtypes;
    EACH_OUTPUT (r) {
        if (is_reduced(r) && dtypes[r] == RMS_F64 && dtypes[RMS_X] != RMS_F64) return true;
    }
    return false;
}

static rms_status compute_piece(backward_job *job, tensor_box box) {
    SCOPED(call_piece) piece = piece_of(&job->pipeline.call, box);
    TRY(piece_view_tensors(&piece, &job->region));
    TRY(piece_read_inputs(&piece));
    if (piece.args.tensors[RMS_RESIDUAL]) TRY(replace_x_by_sum(job, &piece));
    /* dx may take the place of dy, unless the reduction is going to read that. */
    TRY(piece_allocate_output(&piece, RMS_DX, needs_reduction(job) ? RMS_DSUM : RMS_DY));

    /* A piece that is its whole region computes the reduced outputs itself. Any other one gets them
     * only to compute in f64, and then drops them. */
    if (!needs_reduction(job) || reduced_outputs_widen_call(job))
        TRY(allocate_reduced_outputs(job, &piece));
    TRY(piece_run(&piece, RMS_BACKWARD));
    EACH_OUTPUT (r) {
        if (is_reduced(r) && needs_reduction(job)) piece.args.tensors[r] = NULL;
    }
    return pipeline_put(&job->pipeline, &piece);
}

static rms_status compute_next_piece(void *user) {
    backward_job *job = user;
    if (walk_is_done(&job->pieces)) TRY(begin_next_region(job));
    TRY(compute_piece(job, walk_next(&job->pieces)));
    return needs_reduction(job) && walk_is_done(&job->pieces) ? run_reduction(job) : RMS_OK;
}

/* --- The command --- */

static void plan_regions(backward_job *job) {
    const input_call *call = &job->pipeline.call;
    axis_set uncut_axes = input_call_row_axes(call);
    EACH_OUTPUT (r) {
        if (!yields_reduced(job, r)) continue;
        if (!job->first_reduced) job->first_reduced = r;
        uncut_axes |= input_call_broadcast_axes(call, rms_roles[r].like);
    }
    job->regions = walk_over(whole_box(input_call_shape_of(call, RMS_X)), uncut_axes);
}

static rms_status run_backward(backward_job *job) {
    if (!job->pipeline.line.call.files[RMS_DY])
        return FAIL(RMS_ERROR_ARGUMENT, "--grad DY is missing; see `rmsnorm backward --help`");
    TRY(pipeline_open(&job->pipeline));
    plan_regions(job);
    progress_stage("computing dx");
    return result_file_write(&job->pipeline.results, compute_next_piece, job);
}

static int run(const invocation *call) {
    backward_job job = {.pipeline.direction = RMS_BACKWARD};
    pipeline_parse(&job.pipeline, call);
    if (!job.pipeline.line.call.files[RMS_DY]) refuse_missing(call->command, "--grad DY");
    apply_output_dtype_to_dx(&job.pipeline.line.call);
    const rms_status status = run_backward(&job);
    release_call_piece(&job.region);
    return pipeline_finish(&job.pipeline, status);
}

const command_info backward_command = {
    .name = "backward",
    .summary = "Write the gradients of a norm",
    .usage = "X --grad DY -o OUT [OPTION...]",
    .description =
        "Write the gradient dx to OUT, along with dweight, dbias and dgate if there is "
        "a weight, a bias or a gate. Give the same X and options as to `forward`, and "
        "the gradient of y as --grad. With --residual, dx is the gradient of both X and R.",
    .examples = "rmsnorm backward x.npy --weight w.npy --grad dy.npy -o grads.safetensors",
    .arguments = {{"X", VALUE_TENSOR, .help = "The tensor that the forward pass normalized"}},
    .output_help = "The file to write: .npy for dx alone, or .safetensors for any results. bf16 "
                   "needs .safetensors",
    .accepted = {.backend = true, .raw = true, .call = true, .backward = true},
    .run = run,
};
