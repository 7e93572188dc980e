/* Turns an operand's shape and layout into strides, within a region that also holds its guards.
 *
 * Everything here counts in elements. A guard is memory that belongs to the region but not to the
 * operand: there is some before the first row, between rows if the layout has gaps, and after the
 * last row unless the layout is LAYOUT_END_OF_MEMORY. */
#ifndef CHECK_TRIAL_GEOMETRY_H
#define CHECK_TRIAL_GEOMETRY_H

#include "check/cases/spec.h"

typedef struct geometry {
    operand_shape shape;
    int64_t width;
    int64_t outer_strides[OUTER_AXES], inner_stride;
    int64_t offset;      /* The operand's first element lies here in the region. */
    int64_t region_size; /* With LAYOUT_FAR_ROWS, this counts only the rows and their guards. */
} geometry;

/* With LAYOUT_FAR_ROWS, each row gets guards of its own, and those parts lie side by side. It is
 * left to the caller to spread them out. */
geometry lay_out(operand_shape shape, int64_t width, case_layout layout);

/* Where a row's first element lies in the region. */
int64_t row_start(const geometry *where, int64_t row);

/* The element that is nearest to some place in the region. */
typedef struct nearest_element {
    int64_t row, column; /* For a guard, the column may be negative or past the width. */
    bool is_exact;       /* The place is that element of the operand, and not a guard. */
} nearest_element;

nearest_element find_nearest_element(const geometry *where, int64_t place);

#endif
