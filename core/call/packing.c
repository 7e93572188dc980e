#include "core/call/packing.h"

#include "common/status.h"
#include "core/device/memory.h"

/* Whether the backend sees the same row of this operand all along an axis of x. */
static bool repeats_along(const lowered_call *lowered, const operand *each, int32_t axis) {
    if (has_axis(each->broadcast_axes, axis)) return true;
    return !lowered->packs_repeated_rows &&
           each->elements->strides[own_axis(lowered, each, axis)] == 0;
}

/* The elements that an operand's packed copy holds, at their places in the operand. */
static layout distinct_rows(const lowered_call *lowered, const operand *each) {
    layout rows = *each->elements;
    for (int32_t axis = 0; axis < lowered->shape.outer_rank; axis++) {
        if (has_axis(each->broadcast_axes, axis) || !repeats_along(lowered, each, axis)) continue;
        int64_t *size = &rows.shape.dims[own_axis(lowered, each, axis)];
        rows.count /= *size;
        *size = 1;
    }
    return rows;
}

/* Maps x's leading axes onto the outer axes of the rms_call, from the last one to the first. An
 * axis joins the one after it if every operand steps through the two as through one, unless a
 * sample ends between them. The rows keep their order, since the bits of a reduced output depend on
 * it. Returns false if more than RMS_OUTER_RANK axes remain. */
static bool merge_outer_axes(lowered_call *lowered) {
    const rms_shape *x = &lowered->operands[0].elements->shape;
    int64_t *outer = lowered->for_backend.outer;
    for (int i = 0; i < RMS_OUTER_RANK; i++) outer[i] = 1;
    const ptrdiff_t operand_count = lowered->end_of_operands - lowered->operands;
    int64_t packed_strides[MOST_OPERANDS]; /* along the current axis, in each packed copy */
    for (int i = 0; i < MOST_OPERANDS; i++) packed_strides[i] = lowered->shape.width;

    int current = RMS_OUTER_RANK; /* the outer axis that is being built; there is none yet */
    int64_t rows_so_far = 1;
    for (int32_t axis = lowered->shape.outer_rank - 1; axis >= 0; axis--) {
        if (x->dims[axis] == 1) continue;
        int64_t strides[MOST_OPERANDS];
        bool joins = current < RMS_OUTER_RANK && rows_so_far != lowered->for_backend.sample_rows;
        for (int i = 0; i < operand_count; i++) {
            const operand *each = &lowered->operands[i];
            if (repeats_along(lowered, each, axis)) {
                strides[i] = 0;
            } else if (each->needs_copy) {
                strides[i] = packed_strides[i];
                packed_strides[i] *= x->dims[axis];
            } else {
                strides[i] = each->elements->strides[own_axis(lowered, each, axis)];
            }
            joins = joins && strides[i] == each->for_backend.strides[current] * outer[current];
        }
        if (!joins) {
            if (current == 0) return false;
            current--;
            for (int i = 0; i < operand_count; i++)
                lowered->operands[i].for_backend.strides[current] = strides[i];
        }
        outer[current] *= x->dims[axis];
        rows_so_far *= x->dims[axis];
    }
    return true;
}

static int64_t packed_bytes(const lowered_call *lowered, const operand *each) {
    const int64_t count = distinct_rows(lowered, each).count;
    return scratch_padded(count * rms_dtype_size(each->for_backend.dtype));
}

/* Packs each operand whose rows are not adjacent elements, or whose dtype must change. */
static void choose_packed_operands(lowered_call *lowered) {
    lowered->packs_repeated_rows = false;
    EACH_OPERAND (each, lowered) {
        const layout *elements = each->elements;
        const rms_dtype dtype = each->for_backend.dtype;
        const bool has_adjacent_rows =
            layout_is_packed(elements) || elements->adjacent_rank >= lowered->shape.normalized_rank;
        each->needs_copy = !has_adjacent_rows || dtype != elements->dtype;
        each->for_backend =
            (rms_operand){.buffer = elements->buffer, .dtype = dtype, .element_stride = 1};
    }
}

static int64_t all_packed_bytes(const lowered_call *lowered) {
    int64_t bytes = 0;
    EACH_OPERAND (each, lowered) {
        if (each->needs_copy) bytes += packed_bytes(lowered, each);
    }
    return bytes;
}

/* Most calls are one sample, with operands that are packed already. This gives them the plan that
 * the functions above would, more quickly. It returns false for any other call. */
static bool plan_simplest_call(lowered_call *lowered) {
    rms_call *call = &lowered->for_backend;
    if (call->sample_rows != call->rows) return false;
    EACH_OPERAND (each, lowered) {
        const layout *elements = each->elements;
        if (!layout_is_packed(elements) || elements->dtype != each->for_backend.dtype) return false;
        each->needs_copy = false;
        each->for_backend = (rms_operand){.buffer = elements->buffer,
                                          .dtype = elements->dtype,
                                          .strides[RMS_OUTER_RANK - 1] =
                                              elements->count > call->width ? call->width : 0,
                                          .element_stride = 1};
    }
    for (int i = 0; i < RMS_OUTER_RANK - 1; i++) call->outer[i] = 1;
    call->outer[RMS_OUTER_RANK - 1] = call->rows;
    return true;
}

int64_t packing_plan(lowered_call *lowered) {
    if (plan_simplest_call(lowered)) return 0;
    choose_packed_operands(lowered);
    if (merge_outer_axes(lowered)) return all_packed_bytes(lowered);

    lowered->packs_repeated_rows = true;
    EACH_OPERAND (each, lowered) {
        each->needs_copy |= !layout_is_packed(each->elements);
        memset(each->for_backend.strides, 0, sizeof each->for_backend.strides);
    }
    /* Now only modulation keeps axes apart, and samples.h has seen to it that they fit. */
    merge_outer_axes(lowered);
    return all_packed_bytes(lowered);
}

/* Finds the one stride by which a layout steps through its last `rank` axes, if there is one. */
static bool find_element_stride(const layout *elements, int32_t rank, int64_t *stride) {
    int64_t count = 1;
    for (int32_t axis = elements->shape.rank - 1; axis >= elements->shape.rank - rank; axis--) {
        if (elements->shape.dims[axis] == 1) continue;
        if (count == 1) *stride = elements->strides[axis];
        if (elements->strides[axis] != *stride * count) return false;
        count *= elements->shape.dims[axis];
    }
    return true;
}

bool packing_plan_channels_first(lowered_call *lowered, int64_t *bytes) {
    choose_packed_operands(lowered);
    EACH_OPERAND (each, lowered) {
        if (!each->needs_copy || is_broadcast(each->role)) continue;
        int64_t *stride = &each->for_backend.element_stride;
        if (each->for_backend.dtype != each->elements->dtype ||
            !find_element_stride(each->elements, lowered->shape.normalized_rank, stride))
            return false;
        each->needs_copy = false;
    }
    if (!merge_outer_axes(lowered)) return false;
    EACH_OPERAND (each, lowered) {
        const rms_operand *seen = &each->for_backend;
        if (seen->element_stride != 1 && seen->strides[RMS_OUTER_RANK - 1] != 1) return false;
    }
    *bytes = all_packed_bytes(lowered);
    return true;
}

typedef enum copy_direction { INTO_SCRATCH, OUT_OF_SCRATCH } copy_direction;

static rms_status copy_rows(const lowered_call *lowered, const operand *each, copy_direction way) {
    const layout rows = distinct_rows(lowered, each);
    const layout copy =
        layout_packed(each->for_backend.buffer, each->for_backend.dtype, rows.shape);
    void *stream = lowered->for_backend.stream;
    return way == INTO_SCRATCH ? memory_copy(lowered->device, &copy, &rows, stream)
                               : memory_copy(lowered->device, &rows, &copy, stream);
}

rms_status packing_begin(lowered_call *lowered, rms_buffer scratch) {
    EACH_OPERAND (each, lowered) {
        if (!each->needs_copy) continue;
        each->for_backend.buffer = scratch;
        scratch.offset += packed_bytes(lowered, each);
        const bool is_read =
            !each->is_output || (is_reduced(each->role) && lowered->for_backend.accumulate);
        if (is_read) TRY(copy_rows(lowered, each, INTO_SCRATCH));
    }
    return RMS_OK;
}

rms_status packing_end(const lowered_call *lowered) {
    EACH_OPERAND (each, lowered) {
        /* Only the last piece of a call writes a reduced output. */
        const bool is_unfinished = is_reduced(each->role) && lowered->for_backend.rows_after > 0;
        if (each->needs_copy && each->is_output && !is_unfinished)
            TRY(copy_rows(lowered, each, OUT_OF_SCRATCH));
    }
    return RMS_OK;
}
