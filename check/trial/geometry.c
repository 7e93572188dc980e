#include "check/trial/geometry.h"

#include <stdlib.h>

enum {
    GUARD = 128, /* This many elements keep the 256-byte alignment of an allocation. */
    ODD_GAP = 3,
    ROW_ALIGNMENT = 64
};

/* The distance from the start of one row to the start of the next. */
static int64_t row_pitch(int64_t row_extent, case_layout layout) {
    if (layout == LAYOUT_ODD_GAPS) return row_extent + ODD_GAP;
    if (layout == LAYOUT_ALIGNED_GAPS) return (row_extent / ROW_ALIGNMENT + 1) * ROW_ALIGNMENT;
    if (layout == LAYOUT_FAR_ROWS) return GUARD + row_extent + GUARD;
    return row_extent;
}

static int64_t with_guards(int64_t extent, case_layout layout) {
    if (layout == LAYOUT_FAR_ROWS) return extent;
    if (layout == LAYOUT_END_OF_MEMORY) return GUARD + extent;
    return GUARD + 1 + extent + GUARD; /* The one more is for LAYOUT_MISALIGNED. */
}

geometry lay_out(operand_shape shape, int64_t width, case_layout layout) {
    geometry where = {.shape = shape,
                      .width = width,
                      .inner_stride = layout == LAYOUT_INNER_STRIDE ? 2 : 1,
                      .offset = layout == LAYOUT_MISALIGNED ? GUARD + 1 : GUARD};

    /* This goes through the outer axes from the smallest stride to the largest. */
    int64_t extent = row_pitch(width * where.inner_stride, layout);
    int step = 0;
    if (is_channels_first(layout)) {
        where.outer_strides[OUTER_AXES - 1] = 1;
        where.inner_stride = shape.outer[OUTER_AXES - 1] + (layout == LAYOUT_IMAGE ? 0 : ODD_GAP);
        extent = width * where.inner_stride;
        step = 1;
    }
    for (; step < OUTER_AXES; step++) {
        const int axis = layout == LAYOUT_SWAPPED_AXES ? step : OUTER_AXES - 1 - step;
        where.outer_strides[axis] = extent;
        extent *= shape.outer[axis];
        if (layout == LAYOUT_HEADS_IN_QKV && step == 0) {
            /* A token's heads of K lie between as many of Q and of V. */
            where.offset += extent;
            extent *= 3;
        }
    }
    where.region_size = with_guards(extent, layout);

    for (int axis = 0; axis < OUTER_AXES; axis++) {
        if (layout == LAYOUT_REVERSED_ROWS) {
            where.offset += (shape.outer[axis] - 1) * where.outer_strides[axis];
            where.outer_strides[axis] = -where.outer_strides[axis];
        }
        if (repeats_values(layout)) where.outer_strides[axis] = 0;
    }
    if (layout == LAYOUT_REPEATED_ELEMENT) where.inner_stride = 0;
    return where;
}

int64_t row_start(const geometry *where, int64_t row) {
    int64_t start = where->offset;
    int axis = OUTER_AXES - 1;
    /* Most cases have one outer axis, and so need no division. */
    for (; axis > 0 && row >= where->shape.outer[axis]; row /= where->shape.outer[axis--])
        start += row % where->shape.outer[axis] * where->outer_strides[axis];
    return start + row * where->outer_strides[axis];
}

nearest_element find_nearest_element(const geometry *where, int64_t place) {
    const int64_t step = where->inner_stride ? where->inner_stride : 1;
    const int64_t first_to_last = (where->width - 1) * step;
    int64_t nearest_row = 0, from_start = place - where->offset, least_distance = INT64_MAX;
    for (int64_t row = 0; row < where->shape.rows; row++) {
        const int64_t from_this_start = place - row_start(where, row);
        if (from_this_start >= 0 && from_this_start <= first_to_last && from_this_start % step == 0)
            return (nearest_element){
                .row = row, .column = from_this_start / step, .is_exact = true};
        /* This is twice the distance to the middle of the row, which keeps it an integer. */
        const int64_t distance = llabs(2 * from_this_start - first_to_last);
        if (distance >= least_distance) continue;
        least_distance = distance;
        nearest_row = row;
        from_start = from_this_start;
    }
    return (nearest_element){.row = nearest_row, .column = from_start / step};
}
