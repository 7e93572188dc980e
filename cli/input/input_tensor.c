/* Tensor arguments: finding them, and reading them in pieces. */
#include <limits.h>
#include <sys/stat.h>

#include "cli/cli.h"
#include "cli/input/raw_file.h"

static bool is_file(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && !S_ISDIR(info.st_mode);
}

/* Paths and names may both hold colons, so the files that exist decide where the path ends. */
static const char *split_argument(const char *argument, char path[PATH_MAX]) {
    (void)snprintf(path, PATH_MAX, "%s", argument);
    if (is_file(path)) return NULL;
    for (char *colon = strchr(path, ':'); colon; colon = strchr(colon + 1, ':')) {
        *colon = '\0';
        if (is_file(path)) return argument + (colon - path) + 1;
        *colon = ':';
    }
    char *missing = strstr(path, ".safetensors:");
    if (missing) *strchr(missing, ':') = '\0';
    return NULL;
}

rms_status cli_keep_input(const char *path, const cli_call_options *options) {
    struct stat input, output;
    if (!options->output || stat(path, &input) != 0 || stat(options->output, &output) != 0 ||
        input.st_dev != output.st_dev || input.st_ino != output.st_ino) {
        return RMS_OK;
    }
    return rms_set_error(RMS_ERROR_ARGUMENT, "the output %s is the input %s, which would be lost",
                         options->output, path);
}

/* Here a raw file may have only the last dimensions of --raw-shape. */
static rms_status open_file(const char *argument, const cli_call_options *options, rms_file **file,
                            const char **name) {
    char path[PATH_MAX];
    *name = split_argument(argument, path);
    TRY(cli_keep_input(path, options));
    return raw_open(path, options, file);
}

rms_status cli_open_file(const char *argument, const cli_call_options *options, rms_file **file,
                         const char **name) {
    char path[PATH_MAX];
    TRY(open_file(argument, options, file, name));
    split_argument(argument, path);
    return raw_require_whole_shape(path, options, rms_file_at(*file, 0));
}

/* The other inputs must have X's shape, which is check enough. */
rms_status cli_input_check_raw(const cli_input *input, const cli_call_options *options,
                               rms_role role) {
    char path[PATH_MAX];
    if (!options->files[role]) return RMS_OK;
    split_argument(options->files[role], path);
    if (role == RMS_X) return raw_require_whole_shape(path, options, input->entry);
    return role == RMS_WEIGHT ? raw_require_clear_weight(path, options, input->entry) : RMS_OK;
}

rms_status cli_outline(rms_device *device, rms_dtype dtype, rms_shape shape, rms_tensor **outline) {
    SCOPED(rms_tensor) *element = NULL;
    TRY(rms_tensor_empty(device, dtype, RMS_SHAPE(1), &element));
    return rms_tensor_view(element, shape, (int64_t[RMS_MAX_RANK]){0}, 0, outline);
}

rms_status cli_offer_conversion(rms_status status) {
    if (status != RMS_ERROR_UNSUPPORTED) return status;
    return rms_set_error(status, "%s; --input-dtype and --weight-dtype convert", rms_last_error());
}

rms_status cli_input_find(const rms_file *file, const char *name, rms_device *device,
                          rms_dtype dtype, cli_input *input) {
    const rms_file_entry *entry =
        !name && rms_file_count(file) == 1 ? rms_file_at(file, 0) : rms_file_find(file, name);
    input->file = file;
    input->entry = entry;
    if (entry && !entry->problem)
        return cli_outline(device, dtype ? dtype : entry->dtype, entry->shape, &input->outline);
    /* The entry is missing or cannot be loaded. rms_file_load has the message for that. */
    const rms_status status = rms_file_load(file, name, device, dtype, &input->whole);
    if (entry && !*entry->name && (strstr(entry->problem, "V2") || strstr(entry->problem, "2'")))
        return rms_set_error(status, "%s; or, if those are its bits, give --raw-dtype bf16",
                             rms_last_error());
    if (status != RMS_ERROR_ARGUMENT) return status;
    return rms_set_error(status, "%s, as in FILE:NAME", rms_last_error());
}

rms_status cli_input_open(const char *argument, const cli_call_options *options, rms_device *device,
                          rms_dtype dtype, cli_input *input) {
    if (!argument) return RMS_OK;
    const char *name = NULL;
    TRY(open_file(argument, options, &input->opened, &name));
    const rms_status status = cli_input_find(input->opened, name, device, dtype, input);
    if (!status || !input->entry || input->entry->problem) return status;
    rms_set_error(status, "%s: %s", argument, rms_last_error());
    return dtype ? status : cli_offer_conversion(status);
}

rms_status cli_input_reshape(cli_input *input, rms_shape shape) {
    if (!input->outline || !same_rows(rms_tensor_shape(input->outline), shape)) return RMS_OK;
    SCOPED(rms_tensor) *old = input->outline;
    input->outline = NULL;
    return rms_tensor_view(old, shape, (int64_t[RMS_MAX_RANK]){0}, 0, &input->outline);
}

rms_status cli_input_follow(cli_input *input, const cli_input *x, bool has_rows) {
    if (!input->outline) return RMS_OK;
    const rms_shape of_x = rms_tensor_shape(x->outline);
    if (has_rows) return cli_input_reshape(input, of_x);
    /* A weight loses the leading ones that x lacks there. */
    rms_shape shape = rms_tensor_shape(input->outline);
    while (shape.rank > 1 && shape.dims[0] == 1 &&
           (shape.rank > of_x.rank || memcmp(shape.dims, of_x.dims + of_x.rank - shape.rank,
                                             (size_t)shape.rank * sizeof *shape.dims) != 0))
        memmove(shape.dims, shape.dims + 1, (size_t)--shape.rank * sizeof *shape.dims);
    return cli_input_reshape(input, shape);
}

void cli_input_close(cli_input *input) {
    rms_tensor_release(input->outline);
    rms_tensor_release(input->whole);
    rms_file_release(input->opened);
}

static rms_status read_new(const cli_input *input, int64_t first, rms_shape shape,
                           rms_tensor **tensor) {
    SCOPED(rms_tensor) *made = NULL;
    TRY(rms_tensor_empty(rms_tensor_device(input->outline), rms_tensor_dtype(input->outline), shape,
                         &made));
    TRY(rms_file_read(input->file, input->entry, first, made));
    *tensor = rms_tensor_retain(made);
    return RMS_OK;
}

rms_status cli_input_hold(cli_input *input) {
    if (input->whole) return RMS_OK;
    SCOPED(rms_tensor) *as_stored = NULL;
    TRY(read_new(input, 0, input->entry->shape, &as_stored));
    return rms_tensor_view(as_stored, rms_tensor_shape(input->outline), NULL, 0, &input->whole);
}

rms_status cli_input_read(cli_input *input, int64_t first, rms_shape shape, rms_tensor **piece) {
    if (first > 0) cli_stage_advance(first, rms_tensor_count(input->outline));
    rms_status status = input->whole ? RMS_OK : read_new(input, first, shape, piece);
    if (status == RMS_ERROR_UNSUPPORTED) status = cli_input_hold(input); /* Fortran order */
    if (status || !input->whole) return status;
    return rms_tensor_view(input->whole, shape, NULL, first, piece);
}
