#include "cli/commands/forward.h"

#include "cli/report/progress.h"
#include "cli/run/piece.h"
#include "cli/run/pipeline.h"
#include "cli/run/walk.h"
#include "common/call.h"
#include "common/scoped.h"
#include "common/status.h"

static const pipeline_help help = {
    .arguments = "X -o OUT",
    .about = "Normalize X and write y. With --residual, also write the sum as `residual`.\v"
             "A tensor is FILE or FILE:NAME, where FILE is .npy, safetensors or GGUF.\n\n"
             "Examples:\n"
             "  rmsnorm forward x.npy --weight w.npy --eps 1e-5 -o y.npy\n"
             "  rmsnorm forward x.npy --model SmolLM2-135M --layer model.norm -o y.npy\n"
             "  rmsnorm forward image.npy --channel-axis 1 --activation silu -o y.npy\n"
             "  rmsnorm forward x.npy --axis -1 --weight s.npy --bias t.npy -o y.npy",
    .output = "The file to write: .safetensors or .npy",
};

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

int forward_command(int argc, char **argv) {
    forward_job job = {.pipeline.direction = RMS_FORWARD};
    pipeline_parse(&job.pipeline, help, argc, argv);
    return pipeline_finish(&job.pipeline, run_forward(&job));
}
