#include "job.h"

enum { PIECE_ELEMENTS = 1 << 18 }; /* enough for threads, and small enough to stay in the cache */

error_t job_parse(cli_job *job, int key, const char *text, const struct argp_state *state) {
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

static bool same_shape(rms_shape a, rms_shape b) {
    return a.rank == b.rank && memcmp(a.dims, b.dims, (size_t)a.rank * sizeof *a.dims) == 0;
}

static int64_t count_of(rms_shape shape) {
    int64_t count = 1;
    for (int32_t axis = 0; axis < shape.rank; axis++) count *= shape.dims[axis];
    return count;
}

/* X's last `rank` dimensions, or all that it has. */
static rms_shape tail_of_x(const cli_job *job, int32_t rank) {
    const rms_shape x = rms_tensor_shape(job->norm.x.outline);
    rms_shape tail = {.rank = rank < x.rank ? rank : x.rank};
    memcpy(tail.dims, x.dims + x.rank - tail.rank, (size_t)tail.rank * sizeof *x.dims);
    return tail;
}

rms_status job_check_shape(const cli_job *job, const char *name, const cli_input *input) {
    const rms_shape x = rms_tensor_shape(job->norm.x.outline);
    if (!input->outline || same_shape(input->entry->shape, x)) return RMS_OK;
    return rms_set_error(RMS_ERROR_ARGUMENT, "%s has shape %s, but x has %s", name,
                         rms_shape_format(input->entry->shape).text, rms_shape_format(x).text);
}

static rms_status check_weight(const cli_job *job) {
    if (!job->norm.weight) return RMS_OK;
    const rms_shape weight = rms_tensor_shape(job->norm.weight);
    const rms_shape row = tail_of_x(job, job->norm.normalized_rank);
    if (same_shape(weight, row) || same_shape(weight, RMS_SHAPE(count_of(row)))) return RMS_OK;
    return rms_set_error(RMS_ERROR_ARGUMENT, "weight has shape %s, but the rows of x %s have %s",
                         rms_shape_format(weight).text,
                         rms_shape_format(job->norm.x.entry->shape).text,
                         rms_shape_format(row).text);
}

rms_status job_start(cli_job *job) {
    const cli_norm_options *options = &job->options.norm;
    rms_status status = cli_keep_input(job->x, job->output);
    if (status == RMS_OK) status = cli_keep_input(options->weight, job->output);
    if (status == RMS_OK) status = cli_keep_input(options->residual, job->output);
    if (status == RMS_OK) status = rms_device_open(job->options.backend, &job->device);
    if (status == RMS_OK) status = cli_norm_load(options, job->x, job->device, &job->norm);
    const rms_model *model = job->norm.model;
    for (size_t i = 0; status == RMS_OK && model && rms_model_shard(model, i); i++) {
        status = cli_keep_input(rms_model_shard(model, i), job->output);
    }
    if (status == RMS_OK) status = check_weight(job);
    if (status == RMS_OK) status = job_check_shape(job, "residual", &job->norm.residual);
    return status == RMS_OK ? rms_dict_new(&job->outputs) : status;
}

rms_status job_add_output(cli_job *job, const char *name, rms_dtype dtype, rms_shape shape) {
    rms_tensor *outline = NULL;
    rms_status status = cli_outline(job->device, dtype, shape, &outline);
    if (status == RMS_OK) status = rms_dict_add(job->outputs, name, outline);
    rms_tensor_release(outline);
    return status;
}

static void release_piece(cli_job *job) {
    while (job->tensor_count > 0) rms_tensor_release(job->tensors[--job->tensor_count]);
}

/* Whole rows, and at least one. An X that is one piece keeps its shape. */
static void choose_piece(cli_job *job) {
    const int64_t total = rms_tensor_count(job->norm.x.outline);
    const int32_t rank = job->norm.normalized_rank;
    const int64_t width = count_of(tail_of_x(job, rank));
    job->first += job->count;
    job->shape = rms_tensor_shape(job->norm.x.outline);
    if (!job->undivided && total > PIECE_ELEMENTS && total > width) {
        const int64_t left = (total - job->first) / width, most = (PIECE_ELEMENTS - 1) / width + 1;
        job->shape = tail_of_x(job, rank + 1);
        job->shape.dims[0] = left < most ? left : most;
    }
    job->count = count_of(job->shape);
    job->last = job->first + job->count == total;
}

static rms_status next_piece(void *user, const rms_tensor **outputs) {
    cli_job *job = user;
    release_piece(job);
    choose_piece(job);
    const rms_status status = job->step(job, outputs);
    if (job->last) cli_stage("writing %s", job->output);
    return status;
}

rms_status job_run(cli_job *job, job_step step) {
    job->step = step;
    return rms_file_save_pieces(job->output, job->outputs, next_piece, job);
}

static rms_status own(cli_job *job, rms_status status, rms_tensor *const *piece) {
    if (status == RMS_OK) job->tensors[job->tensor_count++] = *piece;
    return status;
}

rms_status job_read(cli_job *job, cli_input *input, rms_tensor **piece) {
    if (!input->outline) return RMS_OK;
    return own(job, cli_input_read(input, job->first, job->shape, piece), piece);
}

rms_status job_view(cli_job *job, const rms_tensor *whole, rms_tensor **piece) {
    return own(job, rms_tensor_view(whole, job->shape, NULL, job->first, piece), piece);
}

rms_status job_make(cli_job *job, rms_dtype dtype, rms_tensor *spent, rms_tensor **piece) {
    /* Only a very large piece is worth computing in place, which a new backend may get wrong. */
    if (spent && rms_tensor_dtype(spent) == dtype && job->count / 2 > PIECE_ELEMENTS) {
        *piece = spent;
        return RMS_OK;
    }
    return own(job, rms_tensor_empty(job->device, dtype, job->shape, piece), piece);
}

rms_status job_forward(const cli_job *job, const rms_tensor *x, const rms_tensor *residual,
                       rms_tensor *y, rms_tensor *sum) {
    const cli_norm *norm = &job->norm;
    rms_forward_args args = rms_forward_defaults(x, norm->weight, y);
    args.normalized_rank = norm->normalized_rank;
    args.residual = residual;
    args.sum = sum;
    args.eps = norm->eps;
    args.weight_offset = norm->weight_offset;
    args.early_rounding = norm->early_rounding;
    return rms_forward(&args);
}

int job_finish(cli_job *job, rms_status status) {
    cli_progress_clear();
    const int exit_status = cli_status(status);
    release_piece(job);
    rms_dict_release(job->outputs);
    cli_norm_release(&job->norm);
    rms_device_release(job->device);
    return exit_status;
}
