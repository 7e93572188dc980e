/* From X, forward's options and a model's conventions to one norm. */
#include <inttypes.h>
#include <math.h>

#include "cli.h"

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
        status = require_convention(options, layer, rms_tensor_dtype(norm->x.outline));
    } else {
        *convention = layer->convention;
    }
    if (status != RMS_OK || norm->weight) return status;

    /* The device may lack the stored dtype. The reference takes them all. */
    rms_device *host = NULL;
    rms_module *module = NULL;
    status = rms_device_open("reference", &host);
    if (status == RMS_OK)
        status = rms_model_load(norm->model, layer->name, convention, host, &module);
    if (status == RMS_OK) {
        status =
            rms_tensor_to(rms_norm_weight(module), device, options->weight_dtype, &norm->weight);
        if (!options->weight_dtype) status = cli_offer_conversion(status);
    }
    rms_module_release(module);
    rms_device_release(host);
    return status;
}

static rms_status load_weight(const cli_norm_options *options, rms_device *device, cli_norm *norm) {
    cli_input weight = {0};
    rms_status status = cli_input_open(options->weight, device, options->weight_dtype, &weight);
    if (status == RMS_OK) status = cli_input_hold(&weight);
    norm->weight = rms_tensor_retain(weight.whole);
    cli_input_close(&weight);
    return status;
}

static void apply_convention(const cli_norm_options *options, rms_convention convention,
                             cli_norm *norm) {
    /* before-weight leaves a model that already rounds there with its own choice of dtype. */
    if (options->has_rounding &&
        (options->rounding == RMS_ROUND_ONCE || convention.rounding == RMS_ROUND_ONCE)) {
        convention.rounding = options->rounding;
    }
    const rms_dtype x = rms_tensor_dtype(norm->x.outline);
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
    const rms_dtype residual =
        norm->residual.outline ? rms_tensor_dtype(norm->residual.outline) : x;
    norm->sum_dtype =
        options->sum_dtype ? options->sum_dtype : rms_convention_output_dtype(&wider, x, residual);
}

static rms_status choose_rank(const cli_norm_options *options, cli_norm *norm) {
    const rms_shape shape = rms_tensor_shape(norm->x.outline);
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
    rms_status status = cli_input_open(x, device, options->input_dtype, &norm->x);
    if (status == RMS_OK && options->weight) status = load_weight(options, device, norm);
    if (status == RMS_OK && options->model) status = load_layer(options, device, norm, &convention);
    if (status == RMS_OK)
        status = cli_input_open(options->residual, device, options->input_dtype, &norm->residual);
    if (status != RMS_OK) return status;
    apply_convention(options, convention, norm);
    return choose_rank(options, norm);
}

void cli_norm_release(cli_norm *norm) {
    cli_input_close(&norm->x);
    rms_tensor_release(norm->weight);
    cli_input_close(&norm->residual);
    rms_model_release(norm->model);
    *norm = (cli_norm){0};
}
