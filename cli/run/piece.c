#include "cli/run/piece.h"

#include "common/call.h"
#include "common/scoped.h"
#include "common/status.h"

/* A piece of this size is enough work for several threads, and still fits in the cache. A piece is
 * larger only if a single row is. */
enum { PIECE_ELEMENTS = 1 << 18 };

bool yields_output(const rms_args *args, rms_direction direction, rms_role role) {
    return rms_roles[role].is_output && takes_role(direction, role) && args->dtypes[role];
}

void piece_release(call_piece *piece) {
    EACH_ROLE (r) {
        rms_tensor_release(piece->owned[r]);
        piece->owned[r] = NULL;
    }
}

static int64_t row_width(const rms_args *args) {
    const rms_shape x = rms_tensor_shape(args->tensors[RMS_X]);
    /* In a resolved call, the axis is negative, and counts from the end. */
    const int32_t first_axis = x.rank + (int32_t)args->options[RMS_AXIS];
    int64_t width = 1;
    for (int32_t axis = first_axis; axis < x.rank; axis++) width *= x.dims[axis];
    return width;
}

/* Sets the piece's place to the rows that follow its present ones. */
static rms_status advance(call_piece *piece, const rms_args *whole) {
    const rms_tensor *x = whole->tensors[RMS_X];
    piece->first += piece->count;
    SCOPED(rms_tensor) *view = NULL;
    if (rms_tensor_count(x) > 0) {
        const int64_t width = row_width(whole);
        const int64_t max_count = width > PIECE_ELEMENTS ? width : PIECE_ELEMENTS;
        TRY(rms_tensor_view_piece(x, piece->first, max_count, &view));
    }
    const rms_tensor *rows = view ? view : x;
    piece->shape = rms_tensor_shape(rows);
    piece->count = rms_tensor_count(rows);
    piece->is_last = piece->first + piece->count == rms_tensor_count(x);
    return RMS_OK;
}

rms_status piece_read_next(call_piece *piece, input_call *call) {
    piece_release(piece);
    TRY(advance(piece, &call->args));
    piece->args = call->args;
    EACH_ROLE (r) {
        if (!call->args.tensors[r] || is_broadcast(r)) continue;
        TRY(input_tensor_read(&call->operands[r], piece->first, piece->shape, &piece->owned[r]));
        piece->args.tensors[r] = piece->owned[r];
    }
    return RMS_OK;
}

rms_status piece_view_output(call_piece *piece, rms_role output, const rms_tensor *whole) {
    TRY(rms_tensor_view(whole, piece->shape, NULL, piece->first, &piece->owned[output]));
    piece->args.tensors[output] = piece->owned[output];
    return RMS_OK;
}

rms_status piece_allocate_output(call_piece *piece, rms_role output, rms_role expendable) {
    rms_args *args = &piece->args;
    /* A new backend may get in-place calls wrong, so we make one only where it saves
     * much memory. */
    const bool is_very_large = piece->count / 2 > PIECE_ELEMENTS;
    if (is_very_large && expendable && args->dtypes[expendable] == args->dtypes[output]) {
        args->tensors[output] = args->tensors[expendable];
        return RMS_OK;
    }
    rms_device *device = rms_tensor_device(args->tensors[RMS_X]);
    TRY(rms_tensor_empty(device, args->dtypes[output], piece->shape, &piece->owned[output]));
    args->tensors[output] = piece->owned[output];
    return RMS_OK;
}

rms_status piece_run(call_piece *piece, rms_direction direction) {
    rms_args *args = &piece->args;
    EACH_OUTPUT (r) {
        if (yields_output(args, direction, r) && !is_reduced(r) && !args->tensors[r])
            TRY(piece_allocate_output(piece, r, RMS_NO_ROLE));
    }
    args->direction = direction;
    return rms_run(args);
}
