#include "cli/commands/forward.h"

#include "cli/report/progress.h"
#include "cli/run/piece.h"
#include "cli/run/pipeline.h"
#include "cli/run/walk.h"
#include "common/call.h"
#include "common/scoped.h"
#include "common/status.h"

typedef struct forward_job {
    pipeline pipeline;
    box_walk pieces;
} forward_job;

static rms_status compute_next_piece(void *user) {
    forward_job *job = user;
    SCOPED(call_piece) piece = piece_of(&job->pipeline.call, walk_next(&job->pieces));
    TRY(piece_read_inputs(&piece));
    /* No input is read again, so each output may overwrite its matching input, as y does x. */
    EACH_OUTPUT (r) {
        if (input_call_yields(piece.call, RMS_FORWARD, r))
            TRY(piece_allocate_output(&piece, r, rms_roles[r].like));
    }
    TRY(piece_run(&piece, RMS_FORWARD));
    return pipeline_put(&job->pipeline, &piece);
}

static rms_status run_forward(forward_job *job) {
    TRY(pipeline_open(&job->pipeline));
    const input_call *call = &job->pipeline.call;
    job->pieces = walk_over(whole_box(input_call_shape_of(call, RMS_X)), input_call_row_axes(call));
    progress_stage("computing y");
    return result_file_write(&job->pipeline.results, compute_next_piece, job);
}

static int run(const invocation *call) {
    forward_job job = {.pipeline.direction = RMS_FORWARD};
    pipeline_parse(&job.pipeline, call);
    return pipeline_finish(&job.pipeline, run_forward(&job));
}

const command_info forward_command = {
    .name = "forward",
    .summary = "Normalize a tensor in a file",
    .usage = "X -o OUT [OPTION...]",
    .description = "Normalize each row x of the tensor X, and write the result to OUT. By default, "
                   "that is `y = x / sqrt(mean(x^2) + eps) * weight`. "
                   "With --residual, also write the sum X + R, under the name `residual`.",
    .examples = "rmsnorm forward x.npy --weight w.npy --eps 1e-5 -o y.npy\n"
                "rmsnorm forward x.npy --model SmolLM2-135M --layer model.norm -o y.npy\n"
                "rmsnorm forward image.npy --channel-axis 1 --activation silu -o y.npy\n"
                "rmsnorm forward x.npy --axis -1 --weight s.npy --bias t.npy -o y.npy",
    .arguments = {{"X", VALUE_TENSOR, .help = "The tensor to normalize"}},
    .output_help = "The file to write: .npy for y alone, or .safetensors for any results. bf16 "
                   "needs .safetensors",
    .accepted = {.backend = true, .raw = true, .call = true},
    .run = run,
};
