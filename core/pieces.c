#include "pieces.h"

void pieces_cut(const request *work, int64_t most_bytes, pieces *cut) {
    const int64_t *dims = work->operands[0].tensor->layout.shape.dims;
    int64_t row_bytes = 0;
    for (const operand *each = work->operands; each < work->operands + work->count; each++) {
        if (each->packed && !(each->kind & OPERAND_ONE_ROW))
            row_bytes += work->call.width * rms_dtype_size(each->passed.dtype);
    }
    cut->count = 1;
    if (row_bytes == 0 || work->call.rows == 1 || row_bytes <= most_bytes / work->call.rows) return;

    cut->rows = work->call.rows;
    cut->axis = work->operands[0].tensor->layout.shape.rank - work->normalized_rank - 1;
    cut->step = row_bytes < most_bytes ? most_bytes / row_bytes : 1;
    while (cut->step >= dims[cut->axis]) cut->step /= dims[cut->axis--];
    cut->count = cut->along_axis = (dims[cut->axis] + cut->step - 1) / cut->step;
    for (int32_t axis = 0; axis < cut->axis; axis++) cut->count *= dims[axis];
}

void pieces_select(pieces *cut, int64_t index, request *work) {
    const rms_shape *whole = &work->operands[0].tensor->layout.shape;
    rms_shape shape = *whole;
    int64_t first[RMS_MAX_RANK] = {0};
    first[cut->axis] = index % cut->along_axis * cut->step;
    const int64_t rest = whole->dims[cut->axis] - first[cut->axis];
    shape.dims[cut->axis] = rest < cut->step ? rest : cut->step;
    index /= cut->along_axis;
    for (int32_t axis = cut->axis - 1; axis >= 0; index /= whole->dims[axis--]) {
        first[axis] = index % whole->dims[axis];
        shape.dims[axis] = 1;
    }

    for (int i = 0; i < work->count; i++) {
        operand *each = &work->operands[i];
        if (each->kind & OPERAND_ONE_ROW) continue;
        const layout *all = &each->tensor->layout;
        layout *piece = &cut->elements[i];
        (void)layout_init(piece, all->dtype, shape, all->strides); /* part of a valid one */
        piece->buffer = all->buffer;
        for (int32_t axis = 0; axis <= cut->axis; axis++)
            piece->buffer.offset += first[axis] * all->strides[axis] * rms_dtype_size(all->dtype);
        each->elements = piece;
    }

    rms_call *call = &work->call;
    call->rows = cut->elements[0].count / call->width;
    if (!call->dweight) return;
    call->rows_before = 0;
    for (int32_t axis = 0; axis < whole->rank - work->normalized_rank; axis++)
        call->rows_before = call->rows_before * whole->dims[axis] + first[axis];
    call->rows_after = cut->rows - call->rows_before - call->rows;
}
