#include "check/cross_check/sweep.h"

#include "check/compare/bits.h"
#include "check/cross_check/side.h"
#include "common/private_api.h"
#include "common/scoped.h"
#include "common/status.h"

/* --- The call as a case --- */

/* An outline's strides may all be 0, and it then stands for a packed tensor. */
static bool has_strided_channels(const norm_call *call, const call_shape *shape) {
    return shape->first_row_axis != shape->outer_rank &&
           rms_tensor_strides(call->tensors[RMS_X])[shape->first_row_axis] != 1;
}

/* The part of the call that one direction takes. */
static case_spec case_of_call(const norm_call *call, const row_walk *walk,
                              rms_direction direction) {
    case_spec spec = empty_case(direction, 1, walk->shape.width);
    memcpy(spec.outer, walk->outer, sizeof spec.outer);
    EACH_ROLE (role) {
        if (takes_role(direction, role)) spec.operands[role].dtype = call->dtypes[role];
        spec.operands[role].broadcast_axes = walk->broadcast_axes[role];
    }
    /* A backend may have other kernels for such a layout, and those are the ones to check. */
    if (has_strided_channels(call, &walk->shape)) spec = with_layout_of_rows(spec, LAYOUT_IMAGE);
    spec.options = call->options;
    EACH_OPTION (option) {
        if (!takes_option(direction, option)) set_option_value(&spec.options, option, 0);
    }
    spec.options.normalized_rank = spec.options.channel_axis = 0;
    spec.options.accumulate = false;
    if (direction == RMS_FORWARD) return spec;

    /* Backward takes the stored residual sum as its x. A dy that we draw has y's dtype. */
    if (call->dtypes[RMS_SUM]) spec.operands[RMS_X].dtype = call->dtypes[RMS_SUM];
    if (!call->dtypes[RMS_DY]) spec.operands[RMS_DY].dtype = call->dtypes[RMS_Y];
    return spec;
}

static axis_set summed_axes(const call_shape *shape, rms_role reduced_output) {
    return shape->broadcast_axes[rms_roles[reduced_output].like];
}

call_sweep sweep_for(const norm_call *call, const call_shape *shape, tensor_source source,
                     rms_role reduced_output) {
    const rms_shape x = rms_tensor_shape(call->tensors[RMS_X]);
    call_sweep sweep = {.call = call,
                        .source = source,
                        .walk = walk_for(x, shape, reduced_output),
                        .rows_per_piece = (PIECE_ELEMENTS + shape->width - 1) / shape->width};
    sweep.forward = case_of_call(call, &sweep.walk, RMS_FORWARD);
    sweep.backward = case_of_call(call, &sweep.walk, RMS_BACKWARD);
    EACH_OUTPUT (role) {
        if (is_reduced(role) && summed_axes(shape, role) != summed_axes(shape, reduced_output))
            sweep.backward = without_operand(sweep.backward, role);
    }
    return sweep;
}

/* --- Reading --- */

/* Rows that follow each other in a tensor: either whole rows do, or the pixels of each channel. */
typedef struct row_run {
    row_place first;
    int64_t rows, width;
} row_run;

static row_run run_from(const row_walk *walk, rms_role role, int64_t first_row, int64_t end_row) {
    row_run run = {
        .first = place_of_row(walk, role, first_row), .rows = 1, .width = walk->shape.width};
    const int64_t step = run.first.stride == 1 ? run.width : 1;
    while (first_row + run.rows < end_row && place_of_row(walk, role, first_row + run.rows).start ==
                                                 run.first.start + run.rows * step)
        run.rows++;
    return run;
}

static rms_status read_channels_first(tensor_source source, const rms_tensor *tensor, row_run run,
                                      void *values) {
    const rms_dtype dtype = rms_tensor_dtype(tensor);
    const int64_t size = rms_dtype_size(dtype);
    SCOPED(char) *channels = rms_allocate((size_t)(run.width * run.rows), (size_t)size);
    if (!channels) return RMS_ERROR_MEMORY;
    /* The channels of a whole image follow each other, so one read gets them all. */
    const int64_t channels_per_read = run.rows == run.first.stride ? run.width : 1;
    for (int64_t channel = 0; channel < run.width; channel += channels_per_read) {
        TRY(read_elements(source, tensor, run.first.start + channel * run.first.stride,
                          channels_per_read * run.rows, channels + channel * run.rows * size));
    }
    for (int64_t row = 0; row < run.rows; row++) {
        for (int64_t channel = 0; channel < run.width; channel++) {
            store_bits(values, dtype, row * run.width + channel,
                       load_bits(channels, dtype, channel * run.rows + row));
        }
    }
    return RMS_OK;
}

static rms_status read_input(const call_sweep *sweep, const case_spec *piece, rms_role role,
                             host_arrays *inputs) {
    const rms_tensor *tensor = sweep->call->tensors[role];
    const operand_shape shape = shape_of(piece, role);
    /* A reader does not supply the weight or the bias. */
    const tensor_source source = is_broadcast(role) ? (tensor_source){0} : sweep->source;
    const int64_t row_bytes = piece->width * rms_dtype_size(rms_tensor_dtype(tensor));
    TRY(allocate_array(piece, role, inputs));
    for (int64_t row = 0; row < shape.rows;) {
        const row_run run =
            run_from(&sweep->walk, role, shape.first_row + row, shape.first_row + shape.rows);
        void *values = (char *)inputs->of[role] + row * row_bytes;
        if (run.first.stride == 1) {
            TRY(read_elements(source, tensor, run.first.start, run.rows * run.width, values));
        } else {
            TRY(read_channels_first(source, tensor, run, values));
        }
        row += run.rows;
    }
    return RMS_OK;
}

rms_status read_inputs(const call_sweep *sweep, const case_spec *piece, host_arrays *inputs) {
    EACH_CASE_OPERAND (role, piece) {
        if (!rms_roles[role].is_output && sweep->call->tensors[role] && !inputs->of[role])
            TRY(read_input(sweep, piece, role, inputs));
    }
    return RMS_OK;
}

rms_status compute_stored_sum(const call_sweep *sweep, rms_device *device, int64_t first_row,
                              host_arrays *inputs) {
    const case_spec piece = piece_at(sweep, &sweep->forward, first_row);
    SCOPED(host_arrays) outputs = {0};
    TRY(read_inputs(sweep, &piece, inputs));
    TRY(run_side(device, &piece, inputs, &outputs));
    use_sum_as_x(inputs, &outputs);
    return RMS_OK;
}
