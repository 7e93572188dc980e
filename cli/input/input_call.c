#include "cli/input/input_call.h"

#include "cli/input/affine_input.h"
#include "cli/report/progress.h"
#include "common/status.h"

static void apply_option_flag(const call_flags *flags, int option, rms_args *args) {
    if (!flags->option_given[option]) return;
    const rms_shape x = rms_tensor_shape(args->tensors[RMS_X]);
    args->options[option] = option_value_for_x(option, flags->options[option], x);
}

/* --- Inputs from files --- */

static rms_status open_x(const command_line *line, rms_device *device, input_call *call) {
    const call_flags *flags = &line->call;
    input_tensor *x = &call->operands[RMS_X];
    TRY(input_tensor_open(flags->files[RMS_X], line, SHAPE_UNKNOWN, device, flags->input_dtype, x));
    call->args.tensors[RMS_X] = x->outline;

    /* The axes are set this early because they say how to read a weight. */
    apply_option_flag(flags, RMS_AXIS, &call->args);
    apply_option_flag(flags, RMS_CHANNEL_AXIS, &call->args);
    return RMS_OK;
}

static rms_status open_other_input(const command_line *line, rms_device *device, rms_role role,
                                   input_call *call) {
    input_tensor *input = &call->operands[role];
    if (is_broadcast(role)) {
        TRY(affine_input_open(line, &call->args, role, input));
    } else {
        TRY(input_tensor_open(line->call.files[role], line, SHAPE_CHECKED_LATER, device,
                              line->call.input_dtype, input));
        TRY(input_tensor_adopt_shape(input, input_call_shape_of(call, RMS_X)));
    }
    call->args.tensors[role] = input->outline;
    return RMS_OK;
}

static rms_status hold_operand(input_call *call, rms_role role) {
    TRY(input_tensor_hold(&call->operands[role]));
    call->args.tensors[role] = call->operands[role].whole;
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
    /* GGUF stores a grouped norm's weight with a row for each group. */
    TRY(input_tensor_adopt_shape(weight, layer->shape));
    call->args.tensors[RMS_WEIGHT] = weight->outline;
    return RMS_OK;
}

/* Sets `convention` to the layer's, if that is known, and opens the layer's weight, unless --weight
 * replaces it. */
static rms_status open_layer(const command_line *line, rms_device *device, input_call *call,
                             rms_convention *convention) {
    const call_flags *flags = &line->call;
    TRY(open_model(flags->model, &call->model));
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
                                  input_call *call) {
    rms_args *args = &call->args;
    /* A model that already rounds before the weight keeps its own choice of dtype for that. */
    if (flags->rounding == ROUNDING_BEFORE_WEIGHT && convention.rounding == RMS_ROUND_ONCE)
        convention.rounding = RMS_ROUND_TO_INPUT;
    if (flags->rounding == ROUNDING_ONCE) convention.rounding = RMS_ROUND_ONCE;
    TRY(rms_args_follow(args, &convention));

    EACH_OPTION (o) apply_option_flag(flags, o, args);
    EACH_OUTPUT (r) {
        if (flags->output_dtypes[r]) args->dtypes[r] = flags->output_dtypes[r];
    }
    norm_call resolved;
    TRY(rms_call_from_args(args, &resolved));
    TRY(rms_call_resolve(&resolved, &call->shape));
    rms_call_to_args(&resolved, args);
    return RMS_OK;
}

/* --- The call --- */

rms_status input_call_open(const command_line *line, rms_device *device, input_call *call) {
    *call = (input_call){.args = rms_args_defaults()};
    TRY(open_x(line, device, call));
    rms_convention convention = *rms_convention_named("plain");
    if (line->call.model) TRY(open_layer(line, device, call, &convention));
    EACH_ROLE (r) {
        if (r != RMS_X && line->call.files[r]) TRY(open_other_input(line, device, r, call));
    }
    TRY(resolve_options(&line->call, convention, call));

    EACH_ROLE (r) {
        const rms_tensor *outline = call->operands[r].outline;
        if (outline && is_broadcast(r) && rms_tensor_count(outline) == call->shape.width)
            TRY(hold_operand(call, r));
    }
    return RMS_OK;
}

rms_status input_call_prepare_for_judging(input_call *call) {
    EACH_ROLE (r) {
        call->args.tensors[r] = call->operands[r].outline;
        if (call->operands[r].outline && is_broadcast(r)) TRY(hold_operand(call, r));
    }
    return RMS_OK;
}

/* With a channel axis, each piece is read from all over the file. So it is an element's row, and
 * not its index, that tells how far the work is. */
static int64_t row_of_element(const input_call *call, int64_t index) {
    const rms_shape x = input_call_shape_of(call, RMS_X);
    int64_t pixels = 1;
    for (int32_t axis = call->shape.first_row_axis + call->shape.normalized_rank; axis < x.rank;
         axis++)
        pixels *= x.dims[axis];
    return index / (call->shape.width * pixels) * pixels + index % pixels;
}

rms_status input_call_read(void *user, const rms_tensor *outline, int64_t first, rms_shape shape,
                           rms_tensor **piece) {
    input_call *call = user;
    if (first > 0) progress_advance(row_of_element(call, first), call->shape.rows);
    return input_tensor_read(call->operands, outline, first, shape, piece);
}

void input_call_close(input_call *call) {
    EACH_ROLE (r) {
        input_tensor_close(&call->operands[r]);
        rms_tensor_release(call->buffers[r]);
    }
    rms_model_release(call->model);
}

bool input_call_yields(const input_call *call, rms_direction direction, rms_role role) {
    return rms_roles[role].is_output && takes_role(direction, role) && call->args.dtypes[role];
}

rms_shape input_call_shape_of(const input_call *call, rms_role role) {
    const rms_role input = rms_roles[role].is_output ? rms_roles[role].like : role;
    return rms_tensor_shape(call->operands[input].outline);
}

axis_set input_call_row_axes(const input_call *call) {
    return ((1U << call->shape.normalized_rank) - 1) << call->shape.first_row_axis;
}

axis_set input_call_broadcast_axes(const input_call *call, rms_role input) {
    axis_set axes = 0;
    for (int32_t axis = 0; axis < call->shape.outer_rank; axis++) {
        if (has_axis(call->shape.broadcast_axes[input], axis))
            axes |= 1U << real_axis(&call->shape, axis);
    }
    return axes;
}
