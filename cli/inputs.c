#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <sys/stat.h>

#include "cli.h"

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

rms_status cli_open_tensor(const char *argument, rms_file **file, const char **name) {
    char path[PATH_MAX];
    *name = split_argument(argument, path);
    return rms_file_open(path, file);
}

rms_status cli_load_entry(const rms_file *file, const char *name, rms_device *device,
                          rms_dtype dtype, rms_tensor **tensor) {
    const rms_status status = rms_file_load(file, name, device, dtype, tensor);
    if (status == RMS_ERROR_ARGUMENT && !name && rms_file_count(file) > 1) {
        rms_set_error(status, "%s, as in FILE:NAME", rms_last_error());
    }
    const rms_file_entry *entry = name ? rms_file_find(file, name) : rms_file_at(file, 0);
    if (status == RMS_ERROR_UNSUPPORTED && !entry->problem && !dtype) {
        rms_set_error(status, "%s; --input-dtype and --weight-dtype convert", rms_last_error());
    }
    return status;
}

rms_status cli_load_tensor(const char *argument, rms_device *device, rms_dtype dtype,
                           rms_tensor **tensor) {
    if (!argument) return RMS_OK;
    rms_file *file = NULL;
    const char *name = NULL;
    rms_status status = cli_open_tensor(argument, &file, &name);
    if (status == RMS_OK) status = cli_load_entry(file, name, device, dtype, tensor);
    rms_file_release(file);
    return status;
}

rms_status cli_keep_input(const char *argument, const char *output) {
    char path[PATH_MAX];
    struct stat input_file, output_file;
    if (!argument) return RMS_OK;
    split_argument(argument, path);
    if (stat(path, &input_file) != 0 || stat(output, &output_file) != 0 ||
        input_file.st_dev != output_file.st_dev || input_file.st_ino != output_file.st_ino) {
        return RMS_OK;
    }
    return rms_set_error(RMS_ERROR_ARGUMENT, "the output %s is the input %s, which would be lost",
                         output, path);
}

static rms_status require_convention(const cli_norm_options *options, const rms_layer *layer,
                                     rms_dtype x) {
    const rms_dtype weight = options->weight_dtype ? options->weight_dtype : layer->dtype;
    char missing[128];
    (void)snprintf(
        missing, sizeof missing, "%s%s%s%s", isnan(options->eps) ? " --eps E" : "",
        isnan(options->weight_offset) ? " --weight-offset F" : "",
        options->has_rounding || options->rounding_dtype ? "" : " --rounding once|before-weight",
        options->output_dtype || weight == x ? "" : " --output-dtype T");
    if (!*missing) return RMS_OK;
    return rms_set_error(RMS_ERROR_UNSUPPORTED, "the convention of '%s' is not known: %s; give%s",
                         layer->name, layer->unknown, missing);
}

static rms_status load_layer(const cli_norm_options *options, rms_device *device, cli_norm *norm,
                             rms_convention *convention) {
    const rms_layer *layer = NULL;
    rms_status status = rms_model_open(options->model, &norm->model);
    if (status == RMS_OK) status = rms_model_find(norm->model, options->layer, &layer);
    if (status != RMS_OK) return status;
    if (layer->unknown) {
        status = require_convention(options, layer, rms_tensor_dtype(norm->x));
    } else {
        *convention = layer->convention;
    }
    if (status != RMS_OK || norm->weight) return status;

    rms_module *module = NULL;
    status = rms_model_load(norm->model, layer->name, convention, device, &module);
    if (status == RMS_OK) {
        status = rms_tensor_to(rms_norm_weight(module), NULL, options->weight_dtype, &norm->weight);
    }
    rms_module_release(module);
    return status;
}

static void apply_convention(const cli_norm_options *options, rms_convention convention,
                             cli_norm *norm) {
    /* before-weight leaves a model that already rounds there with its own choice of dtype. */
    if (options->has_rounding &&
        (options->rounding == RMS_ROUND_ONCE || convention.rounding == RMS_ROUND_ONCE)) {
        convention.rounding = options->rounding;
    }
    const rms_dtype x = rms_tensor_dtype(norm->x);
    const rms_dtype weight = norm->weight ? rms_tensor_dtype(norm->weight) : RMS_DTYPE_NONE;
    norm->eps = isnan(options->eps) ? convention.eps : options->eps;
    norm->weight_offset =
        isnan(options->weight_offset) ? convention.weight_offset : options->weight_offset;
    norm->early_rounding = options->rounding_dtype
                               ? options->rounding_dtype
                               : rms_convention_early_rounding(&convention, x, weight);
    norm->y_dtype = options->output_dtype ? options->output_dtype
                                          : rms_convention_output_dtype(&convention, x, weight);

    const rms_convention wider = {.output = RMS_OUTPUT_WIDER};
    const rms_dtype residual = norm->residual ? rms_tensor_dtype(norm->residual) : x;
    norm->sum_dtype =
        options->sum_dtype ? options->sum_dtype : rms_convention_output_dtype(&wider, x, residual);
}

static rms_status choose_rank(const cli_norm_options *options, cli_norm *norm) {
    const rms_shape shape = rms_tensor_shape(norm->x);
    if (!options->has_axis) {
        const int32_t rank = norm->weight ? rms_tensor_shape(norm->weight).rank : 1;
        norm->normalized_rank = rank > 1 ? rank : 1;
        return RMS_OK;
    }
    if (options->axis < -shape.rank || options->axis >= shape.rank) {
        return rms_set_error(RMS_ERROR_ARGUMENT,
                             "--axis %" PRId32 " is not an axis of X's shape %s", options->axis,
                             rms_shape_format(shape).text);
    }
    norm->normalized_rank = options->axis < 0 ? -options->axis : shape.rank - options->axis;
    return RMS_OK;
}

rms_status cli_norm_load(const cli_norm_options *options, const char *x, rms_device *device,
                         cli_norm *norm) {
    *norm = (cli_norm){0};
    rms_convention convention = {.eps = RMS_DEFAULT_EPS};
    rms_status status = cli_load_tensor(x, device, options->input_dtype, &norm->x);
    if (status == RMS_OK)
        status = cli_load_tensor(options->weight, device, options->weight_dtype, &norm->weight);
    if (status == RMS_OK && options->model) status = load_layer(options, device, norm, &convention);
    if (status == RMS_OK)
        status = cli_load_tensor(options->residual, device, options->input_dtype, &norm->residual);
    if (status != RMS_OK) return status;
    apply_convention(options, convention, norm);
    return choose_rank(options, norm);
}

void cli_norm_release(cli_norm *norm) {
    rms_tensor_release(norm->x);
    rms_tensor_release(norm->weight);
    rms_tensor_release(norm->residual);
    rms_model_release(norm->model);
    *norm = (cli_norm){0};
}
