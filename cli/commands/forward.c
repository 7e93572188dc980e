#include "cli/commands/forward.h"

#include "cli/report/progress.h"
#include "cli/run/piece.h"
#include "cli/run/pipeline.h"
#include "common/call.h"
#include "common/status.h"

static const pipeline_help help = {
    .arguments = "X -o OUT",
    .about = "Normalize X and write y. With --residual, also write the sum as `residual`.\v"
             "A tensor is FILE.npy, FILE.safetensors or FILE.safetensors:NAME.\n\n"
             "Examples:\n"
             "  rmsnorm forward x.npy --weight w.npy --eps 1e-5 -o y.npy\n"
             "  rmsnorm forward x.npy --model SmolLM2-135M --layer model.norm -o y.npy",
    .output = "The file to write: .safetensors or .npy",
};

static rms_status compute_piece(call_piece *piece, void *unused) {
    (void)unused;
    /* No input is read again, so each output may overwrite its matching input, as y does x. */
    EACH_OUTPUT (r) {
        if (yields_output(&piece->args, RMS_FORWARD, r))
            TRY(piece_allocate_output(piece, r, rms_roles[r].like));
    }
    return piece_run(piece, RMS_FORWARD);
}

static rms_status run_forward(pipeline *job) {
    TRY(pipeline_open(job));
    progress_stage("computing y");
    return pipeline_run(job, compute_piece, NULL);
}

int forward_command(int argc, char **argv) {
    pipeline job = {.direction = RMS_FORWARD};
    pipeline_parse(&job, help, argc, argv);
    return pipeline_finish(&job, run_forward(&job));
}
