#include "cli/run/pipeline.h"

static rms_status step(transform *job, rms_args *piece) {
    return transform_compute(job, piece, RMS_FORWARD);
}

int cli_forward(int argc, char **argv) {
    static const struct argp_option options[] = {
        {"output", 'o', "OUT", 0, "The file to write: .safetensors or .npy", 0},
        {0},
    };
    static const struct argp argp = {
        .options = options,
        .parser = transform_parse,
        .args_doc = "X -o OUT",
        .doc = "Normalize X and write y. With --residual, also write the sum as `residual`.\v"
               "A tensor is FILE.npy, FILE.safetensors or FILE.safetensors:NAME.\n\n"
               "Examples:\n"
               "  rmsnorm forward x.npy --weight w.npy --eps 1e-5 -o y.npy\n"
               "  rmsnorm forward x.npy --model SmolLM2-135M --layer model.norm -o y.npy",
    };
    transform job = {.direction = RMS_FORWARD};
    job.options = cli_parse(&argp, &job, CLI_BACKEND | CLI_FORWARD, argc, argv);
    const rms_status status = transform_start(&job);
    cli_stage("computing y");
    return transform_finish(&job, status ? status : transform_run(&job, step));
}
