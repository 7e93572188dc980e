#include "cli/run/pipeline.h"

enum { PIECE_ELEMENTS = 1 << 18 }; /* enough for threads, and small enough to stay in the cache */

error_t transform_parse(int key, char *text, struct argp_state *state) {
    transform *job = state->input;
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

static bool yields(const transform *job, rms_direction direction, rms_role r) {
    return rms_roles[r].is_output && rms_roles[r].field.in_args[direction] &&
           job->call.args.dtypes[r];
}

static rms_status add_output(transform *job, rms_role r) {
    const rms_args *args = &job->call.args;
    SCOPED(rms_tensor) *outline = NULL;
    TRY(cli_outline(job->device, args->dtypes[r],
                    rms_tensor_shape(args->tensors[rms_roles[r].like]), &outline));
    /* The sum is the next layer's residual, and is saved under that name. */
    const char *name = rms_roles[r == RMS_SUM ? RMS_RESIDUAL : r].field.name;
    return rms_dict_add(job->outputs, name, outline);
}

rms_status transform_start(transform *job) {
    cli_call_options *options = &job->options.call;
    options->files[RMS_X] = job->x;
    options->output = job->output;
    TRY(rms_device_open(job->options.backend, &job->device));
    TRY(cli_call_open(options, job->device, &job->call));
    TRY(rms_dict_new(&job->outputs));
    for (rms_role r = RMS_X; r < RMS_ROLES; r++)
        if (yields(job, job->direction, r)) TRY(add_output(job, r));
    return rms_file_check_save(job->output, job->outputs);
}

static void release_piece(transform *job) {
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) rms_tensor_release(job->tensors[r]);
    memset(job->tensors, 0, sizeof job->tensors);
}

/* A piece is one or more whole rows. */
static rms_status choose_piece(transform *job) {
    const rms_tensor *x = job->call.args.tensors[RMS_X];
    const int64_t total = rms_tensor_count(x);
    int64_t width = 1;
    job->shape = rms_tensor_shape(x);
    for (int32_t i = 1; i <= -job->call.args.options[RMS_AXIS]; i++)
        width *= job->shape.dims[job->shape.rank - i];
    job->first += job->count;
    SCOPED(rms_tensor) *piece = NULL;
    const int64_t most = width > PIECE_ELEMENTS ? width : PIECE_ELEMENTS;
    if (total) TRY(rms_tensor_view_piece(x, job->first, most, &piece));
    if (piece) job->shape = rms_tensor_shape(piece);
    job->count = piece ? rms_tensor_count(piece) : 0;
    job->last = job->first + job->count == total;
    return RMS_OK;
}

static rms_status next_piece(void *user, const rms_tensor **outputs) {
    transform *job = user;
    release_piece(job);
    rms_args piece = job->call.args;
    TRY(choose_piece(job));
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        if (!piece.tensors[r] || is_broadcast(r)) continue;
        TRY(cli_input_read(&job->call.inputs[r], job->first, job->shape, &job->tensors[r]));
        piece.tensors[r] = job->tensors[r];
    }
    TRY(job->step(job, &piece));
    for (rms_role r = RMS_X; r < RMS_ROLES; r++)
        if (yields(job, job->direction, r)) *outputs++ = piece.tensors[r];
    if (job->last) cli_stage("writing %s", job->output);
    return RMS_OK;
}

rms_status transform_run(transform *job, transform_step step) {
    job->step = step;
    return rms_file_save_pieces(job->output, job->outputs, next_piece, job);
}

rms_status transform_view(transform *job, rms_args *piece, rms_role r, const rms_tensor *whole) {
    TRY(rms_tensor_view(whole, job->shape, NULL, job->first, &job->tensors[r]));
    piece->tensors[r] = job->tensors[r];
    return RMS_OK;
}

rms_status transform_make(transform *job, rms_args *piece, rms_role r, rms_role spent) {
    /* Only a very large piece is worth computing in place, which a new backend may get wrong. */
    if (spent && piece->dtypes[spent] == piece->dtypes[r] && job->count / 2 > PIECE_ELEMENTS) {
        piece->tensors[r] = piece->tensors[spent];
        return RMS_OK;
    }
    TRY(rms_tensor_empty(job->device, piece->dtypes[r], job->shape, &job->tensors[r]));
    piece->tensors[r] = job->tensors[r];
    return RMS_OK;
}

rms_status transform_compute(transform *job, rms_args *piece, rms_direction direction) {
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        if (piece->tensors[r] || !yields(job, direction, r) || is_broadcast(r)) continue;
        /* Backward may need its inputs again. */
        TRY(transform_make(job, piece, r,
                           job->direction == RMS_FORWARD ? rms_roles[r].like : RMS_NO_ROLE));
    }
    piece->direction = direction;
    return rms_run(piece);
}

int transform_finish(transform *job, rms_status status) {
    cli_progress_clear();
    const int exit_status = cli_status(status);
    release_piece(job);
    rms_dict_release(job->outputs);
    cli_call_close(&job->call);
    rms_device_release(job->device);
    return exit_status;
}
