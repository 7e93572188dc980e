#include "packing.h"

#include "memory.h"

static int32_t outer_rank(const request *work) {
    return work->operands[0].elements->shape.rank - work->normalized_rank;
}

/* A stand-in holds a row once, however often the operand repeats it along this axis. */
static bool skips_axis(const request *work, const operand *each, int32_t axis) {
    return !has_rows(each) || (!work->packs_repeats && each->elements->strides[axis] == 0);
}

/* The elements that the stand-in holds, where they lie in the operand. */
static layout distinct_rows(const request *work, const operand *each) {
    layout rows = *each->elements;
    for (int32_t axis = 0; has_rows(each) && axis < outer_rank(work); axis++) {
        if (!skips_axis(work, each, axis)) continue;
        rows.count /= rows.shape.dims[axis];
        rows.shape.dims[axis] = 1;
    }
    return rows;
}

/* Merges neighbouring outer axes that every operand steps through as one. Rows keep their order,
 * which dweight's bits depend on. False if too many axes remain. */
static bool merge_outer_axes(request *work) {
    const rms_shape *shape = &work->operands[0].elements->shape;
    int64_t *outer = work->call.outer, packed_strides[RMS_ROLES];
    int merged = RMS_OUTER_RANK;
    for (int i = 0; i < RMS_OUTER_RANK; i++) outer[i] = 1;
    for (int i = 0; i < RMS_ROLES; i++) packed_strides[i] = work->call.width;

    for (int32_t axis = outer_rank(work) - 1; axis >= 0; axis--) {
        if (shape->dims[axis] == 1) continue;
        int64_t strides[RMS_ROLES];
        bool continues = merged < RMS_OUTER_RANK;
        for (int i = 0; i < work->count; i++) {
            const operand *each = &work->operands[i];
            strides[i] = skips_axis(work, each, axis) ? 0
                         : each->packed               ? packed_strides[i]
                                                      : each->elements->strides[axis];
            if (strides[i] != 0) packed_strides[i] *= shape->dims[axis];
            continues = continues && strides[i] == each->passed.strides[merged] * outer[merged];
        }
        if (!continues) {
            if (merged-- == 0) return false;
            for (int i = 0; i < work->count; i++)
                work->operands[i].passed.strides[merged] = strides[i];
        }
        outer[merged] *= shape->dims[axis];
    }
    return true;
}

static int64_t stand_in_bytes(const request *work, const operand *each) {
    return scratch_padded(distinct_rows(work, each).count * rms_dtype_size(each->passed.dtype));
}

int64_t packing_plan(request *work) {
    operand *const end = work->operands + work->count;
    work->packs_repeats = false;
    for (operand *each = work->operands; each < end; each++) {
        const layout *elements = each->elements;
        each->passed = (rms_operand){elements->buffer, each->passed.dtype, {0}};
        const bool rows_are_runs =
            layout_is_packed(elements) || elements->adjacent_rank >= work->normalized_rank;
        each->packed = !rows_are_runs || each->passed.dtype != elements->dtype;
    }
    if (!merge_outer_axes(work)) {
        work->packs_repeats = true;
        for (operand *each = work->operands; each < end; each++) {
            each->packed |= !layout_is_packed(each->elements);
            memset(each->passed.strides, 0, sizeof each->passed.strides);
        }
        merge_outer_axes(work);
    }
    int64_t bytes = 0;
    for (const operand *each = work->operands; each < end; each++)
        if (each->packed) bytes += stand_in_bytes(work, each);
    return bytes;
}

static rms_status copy_rows(const request *work, const operand *each, bool inwards) {
    const layout rows = distinct_rows(work, each);
    const layout stand_in = layout_packed(each->passed.buffer, each->passed.dtype, rows.shape);
    return memory_copy(each->tensor->device, inwards ? &stand_in : &rows,
                       inwards ? &rows : &stand_in, work->call.stream);
}

rms_status packing_begin(request *work, rms_buffer base) {
    const rms_call *call = &work->call;
    for (operand *each = work->operands; each < work->operands + work->count; each++) {
        if (!each->packed) continue;
        each->passed.buffer = base;
        base.offset += stand_in_bytes(work, each);
        if (!each->role->is_output || (&each->passed == call->dweight && call->accumulate))
            TRY(copy_rows(work, each, true));
    }
    return RMS_OK;
}

rms_status packing_end(const request *work) {
    const rms_call *call = &work->call;
    for (const operand *each = work->operands; each < work->operands + work->count; each++) {
        const bool unfinished = &each->passed == call->dweight && call->rows_after > 0;
        if (each->packed && each->role->is_output && !unfinished) TRY(copy_rows(work, each, false));
    }
    return RMS_OK;
}
