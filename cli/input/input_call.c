#include "cli/input/input_call.h"

#include <string.h>

#include "common/call.h"
#include "common/shapes.h"
#include "common/status.h"

/* --- Inputs from files --- */

static shape_knowledge knowledge_of_shape(const call_flags *flags, rms_role role) {
    if (role == RMS_X) return SHAPE_UNKNOWN;
    /* Without --axis, the weight's rank decides how many dimensions form a row. */
    const bool decides_axis = role == RMS_WEIGHT && !flags->option_given[RMS_AXIS];
    return decides_axis ? SHAPE_SOME_LAST_AXES : SHAPE_CHECKED_LATER;
}

static bool ends_with_dims(rms_shape shape, rms_shape end) {
    return end.rank <= shape.rank &&
           dims_equal(shape.dims + shape.rank - end.rank, end.dims, end.rank);
}

/* Engines often dump a weight as [1, 1, width]. This drops the leading ones that x does not have in
 * the same place. */
static rms_shape without_extra_ones(rms_shape shape, rms_shape x) {
    while (shape.rank > 1 && shape.dims[0] == 1 && !ends_with_dims(x, shape)) {
        shape.rank--;
        memmove(shape.dims, shape.dims + 1, (size_t)shape.rank * sizeof *shape.dims);
    }
    return shape;
}

/* X must be opened first, since the other inputs take their shapes from it. */
static rms_status open_input(const command_line *line, rms_device *device, rms_role role,
                             input_call *call) {
    const call_flags *flags = &line->call;
    input_tensor *input = &call->operands[role];
    const rms_dtype dtype = is_broadcast(role) ? flags->weight_dtype : flags->input_dtype;
    TRY(input_tensor_open(flags->files[role], line, knowledge_of_shape(flags, role), device, dtype,
                          input));

    const rms_shape x = rms_tensor_shape(call->operands[RMS_X].outline);
    const rms_shape stored = rms_tensor_shape(input->outline);
    TRY(input_tensor_adopt_shape(input, is_broadcast(role) ? without_extra_ones(stored, x) : x));
    return input_call_attach(call, role);
}

rms_status input_call_attach(input_call *call, rms_role role) {
    input_tensor *operand = &call->operands[role];
    if (is_broadcast(role)) TRY(input_tensor_hold(operand));
    call->args.tensors[role] = is_broadcast(role) ? operand->whole : operand->outline;
    return RMS_OK;
}

/* --- A model's layer --- */

static rms_dtype dtype_of_layer_weight(const call_flags *flags, const rms_layer *layer) {
    return flags->weight_dtype ? flags->weight_dtype : layer->dtype;
}

/* For a layer of an unknown family. We do not guess: the flags must state every detail in which
 * families differ. */
static rms_status require_stated_convention(const call_flags *flags, const rms_layer *layer,
                                            rms_dtype x_dtype) {
    const bool has_eps = flags->option_given[RMS_EPS];
    const bool has_offset = flags->option_given[RMS_WEIGHT_OFFSET];
    const bool has_rounding = flags->rounding || flags->option_given[RMS_EARLY_ROUNDING];
    /* If X and the weight have one dtype, every family gives y that dtype too. */
    const bool has_output_dtype =
        flags->output_dtypes[RMS_Y] || dtype_of_layer_weight(flags, layer) == x_dtype;
    if (has_eps && has_offset && has_rounding && has_output_dtype) return RMS_OK;
    return FAIL(RMS_ERROR_UNSUPPORTED, "the convention of '%s' is not known: %s; give%s%s%s%s",
                layer->name, layer->unknown, has_eps ? "" : " --eps E",
                has_offset ? "" : " --weight-offset F",
                has_rounding ? "" : " --rounding once|before-weight",
                has_output_dtype ? "" : " --output-dtype T");
}

static rms_status open_layer_weight(const call_flags *flags, const rms_layer *layer,
                                    rms_device *device, input_call *call) {
    input_tensor *weight = &call->operands[RMS_WEIGHT];
    TRY(rms_file_open(layer->path, &weight->owned_file));
    const input_file shard = {.file = weight->owned_file};
    const rms_status status =
        input_tensor_find(&shard, layer->name, device, dtype_of_layer_weight(flags, layer), weight);
    TRY(flags->weight_dtype ? status : suggest_conversion(status));
    return input_call_attach(call, RMS_WEIGHT);
}

/* Sets `convention` to the layer's, if that is known, and opens the layer's weight, unless --weight
 * replaces it. */
static rms_status open_layer(const command_line *line, rms_device *device, input_call *call,
                             rms_convention *convention) {
    const call_flags *flags = &line->call;
    TRY(rms_model_open(flags->model, &call->model));
    for (size_t i = 0; rms_model_shard(call->model, i); i++)
        TRY(require_not_output(rms_model_shard(call->model, i), line));

    const rms_layer *layer = NULL;
    TRY(rms_model_find(call->model, flags->layer, &layer));
    if (layer->unknown) {
        TRY(require_stated_convention(flags, layer, rms_tensor_dtype(call->args.tensors[RMS_X])));
    } else {
        *convention = layer->convention;
    }
    if (convention->gating == RMS_GATE_REQUIRED && !flags->files[RMS_GATE])
        return FAIL(RMS_ERROR_ARGUMENT, "'%s' needs a gate; give --gate Z", layer->name);
    return flags->files[RMS_WEIGHT] ? RMS_OK : open_layer_weight(flags, layer, device, call);
}

/* --- Options --- */

static rms_status resolve_options(const call_flags *flags, rms_convention convention,
                                  rms_args *args) {
    /* A model that already rounds before the weight keeps its own choice of dtype for that. */
    if (flags->rounding == ROUNDING_BEFORE_WEIGHT && convention.rounding == RMS_ROUND_ONCE)
        convention.rounding = RMS_ROUND_TO_INPUT;
    if (flags->rounding == ROUNDING_ONCE) convention.rounding = RMS_ROUND_ONCE;
    TRY(rms_args_follow(args, &convention));

    EACH_OPTION (o) {
        if (flags->option_given[o]) args->options[o] = flags->options[o];
    }
    EACH_OUTPUT (r) {
        if (flags->output_dtypes[r]) args->dtypes[r] = flags->output_dtypes[r];
    }
    return rms_resolve(args);
}

rms_status input_call_open(const command_line *line, rms_device *device, input_call *call) {
    *call = (input_call){.args = rms_args_defaults()};
    EACH_ROLE (r) {
        if (line->call.files[r]) TRY(open_input(line, device, r, call));
    }
    rms_convention convention = *rms_convention_named("plain");
    if (line->call.model) TRY(open_layer(line, device, call, &convention));
    return resolve_options(&line->call, convention, &call->args);
}

void input_call_close(input_call *call) {
    EACH_ROLE (r) input_tensor_close(&call->operands[r]);
    rms_model_release(call->model);
}
