#include "cli/run/piece.h"

#include "cli/run/walk.h"
#include "common/call.h"
#include "common/status.h"

call_piece piece_of(input_call *call, tensor_box box) {
    call_piece piece = {.call = call, .box = box, .args = call->args};
    EACH_ROLE (r) piece.args.tensors[r] = NULL;
    return piece;
}

void release_call_piece(call_piece *piece) {
    EACH_ROLE (r) rms_tensor_release(piece->owned[r]);
    *piece = (call_piece){0};
}

tensor_box piece_box(const call_piece *piece, rms_role role) {
    return box_of_operand(piece->box, input_call_shape_of(piece->call, role));
}

rms_status piece_read(call_piece *piece, rms_role input) {
    TRY(input_tensor_read_box(&piece->call->operands[input], piece_box(piece, input),
                              &piece->call->buffers[input], &piece->owned[input]));
    piece->args.tensors[input] = piece->owned[input];
    return RMS_OK;
}

rms_status piece_read_inputs(call_piece *piece) {
    EACH_ROLE (r) {
        if (piece->call->args.tensors[r] && !piece->args.tensors[r]) TRY(piece_read(piece, r));
    }
    return RMS_OK;
}

rms_status piece_view_tensors(call_piece *piece, const call_piece *outer) {
    EACH_ROLE (r) {
        if (!outer->args.tensors[r] || piece->args.tensors[r]) continue;
        const tensor_box part = box_within(piece_box(piece, r), piece_box(outer, r));
        TRY(box_view(outer->args.tensors[r], part, &piece->owned[r]));
        piece->args.tensors[r] = piece->owned[r];
    }
    return RMS_OK;
}

rms_status piece_allocate_output(call_piece *piece, rms_role output, rms_role expendable) {
    rms_args *args = &piece->args;
    /* A new backend may get in-place calls wrong, so we make one only where it saves
     * much memory. */
    const bool is_very_large = box_count(piece->box) / 2 > PIECE_ELEMENTS;
    if (is_very_large && expendable && args->dtypes[expendable] == args->dtypes[output]) {
        args->tensors[output] = args->tensors[expendable];
        return RMS_OK;
    }
    rms_device *device = rms_tensor_device(piece->call->args.tensors[RMS_X]);
    TRY(box_allocate(device, args->dtypes[output], piece_box(piece, output),
                     &piece->call->buffers[output], &piece->owned[output]));
    args->tensors[output] = piece->owned[output];
    return RMS_OK;
}

rms_status piece_run(call_piece *piece, rms_direction direction) {
    rms_args *args = &piece->args;
    EACH_OUTPUT (r) {
        if (input_call_yields(piece->call, direction, r) && !is_reduced(r) && !args->tensors[r])
            TRY(piece_allocate_output(piece, r, RMS_NO_ROLE));
    }
    args->direction = direction;
    return rms_run(args);
}
