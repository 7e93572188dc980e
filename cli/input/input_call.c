/* From X, the options that were typed and a model's convention to one call. */
#include "cli/cli.h"

static rms_status require_convention(const cli_call_options *options, const rms_layer *layer,
                                     rms_dtype x) {
    const rms_dtype weight = options->weight_dtype ? options->weight_dtype : layer->dtype;
    const bool *typed = options->typed;
    char missing[128];
    (void)snprintf(
        missing, sizeof missing, "%s%s%s%s", typed[RMS_EPS] ? "" : " --eps E",
        typed[RMS_WEIGHT_OFFSET] ? "" : " --weight-offset F",
        options->rounding || typed[RMS_EARLY_ROUNDING] ? "" : " --rounding once|before-weight",
        options->values.dtypes[RMS_Y] || weight == x ? "" : " --output-dtype T");
    if (!*missing) return RMS_OK;
    return rms_set_error(RMS_ERROR_UNSUPPORTED, "the convention of '%s' is not known: %s; give%s",
                         layer->name, layer->unknown, missing);
}

static rms_status open_layer(const cli_call_options *options, rms_device *device, cli_call *call,
                             rms_convention *convention) {
    const rms_layer *layer = NULL;
    TRY(rms_model_open(options->model, &call->model));
    for (size_t i = 0; rms_model_shard(call->model, i); i++)
        TRY(cli_keep_input(rms_model_shard(call->model, i), options));
    TRY(rms_model_find(call->model, options->layer, &layer));
    if (!layer->unknown) *convention = layer->convention;
    if (layer->unknown)
        TRY(require_convention(options, layer, rms_tensor_dtype(call->inputs[RMS_X].outline)));
    if (convention->gating == RMS_GATE_REQUIRED && !options->files[RMS_GATE])
        return rms_set_error(RMS_ERROR_ARGUMENT, "'%s' needs a gate; give --gate Z", layer->name);
    if (options->files[RMS_WEIGHT]) return RMS_OK;

    cli_input *weight = &call->inputs[RMS_WEIGHT];
    const rms_dtype dtype = options->weight_dtype ? options->weight_dtype : layer->dtype;
    TRY(rms_file_open(layer->path, &weight->opened));
    const rms_status status = cli_input_find(weight->opened, layer->name, device, dtype, weight);
    return options->weight_dtype ? status : cli_offer_conversion(status);
}

/* What was typed overrides the convention, and the core has the defaults for the rest. */
static rms_status resolve(const cli_call_options *options, rms_convention convention,
                          rms_args *args) {
    /* A model that already rounds before the weight keeps its own choice of dtype for that. */
    if (options->rounding == CLI_ONCE) convention.rounding = RMS_ROUND_ONCE;
    if (options->rounding == CLI_BEFORE_WEIGHT && convention.rounding == RMS_ROUND_ONCE)
        convention.rounding = RMS_ROUND_TO_INPUT;
    TRY(rms_args_follow(args, &convention));
    for (int o = 0; o < RMS_OPTIONS; o++)
        if (options->typed[o]) args->options[o] = options->values.options[o];
    for (rms_role r = RMS_X; r < RMS_ROLES; r++)
        if (options->values.dtypes[r]) args->dtypes[r] = options->values.dtypes[r];
    return rms_resolve(args);
}

rms_status cli_call_open(const cli_call_options *options, rms_device *device, cli_call *call) {
    *call = (cli_call){.args = rms_args_defaults()};
    rms_convention convention = *rms_convention_named("plain");
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) {
        const bool is_weight = r == RMS_WEIGHT;
        cli_input *input = &call->inputs[r];
        TRY(cli_input_open(options->files[r], options, device,
                           is_weight ? options->weight_dtype : options->input_dtype, input));
        TRY(cli_input_check_raw(input, options, r));
        TRY(cli_input_follow(input, &call->inputs[RMS_X], !is_weight));
        if (is_weight && options->model) TRY(open_layer(options, device, call, &convention));
        if (is_weight && input->outline) TRY(cli_input_hold(input));
        call->args.tensors[r] = is_weight ? input->whole : input->outline;
    }
    return resolve(options, convention, &call->args);
}

void cli_call_close(cli_call *call) {
    for (rms_role r = RMS_X; r < RMS_ROLES; r++) cli_input_close(&call->inputs[r]);
    rms_model_release(call->model);
}
