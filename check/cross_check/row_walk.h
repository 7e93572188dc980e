/* The order in which a cross-check goes through the rows of a caller's tensors.
 *
 * The caller's x may have any rank, a channel axis, and operands that are modulated along any of
 * its axes. A walk sorts the axes that count its rows into the three outer axes of a case:
 *
 *     [sums, samples, rows]
 *
 * The first has the axes along which one gradient changes, so the rows that go into each of its
 * sums are consecutive, and the oracle needs to hold only one sum at a time. The other axes keep
 * their order, on which the bits of a sum depend. The last of them, along which nothing is
 * modulated, make up `rows`. So a call that is not modulated has the outer axes [1, 1, rows]. */
#ifndef CHECK_CROSS_CHECK_ROW_WALK_H
#define CHECK_CROSS_CHECK_ROW_WALK_H

#include "check/cases/spec.h"

typedef struct row_walk {
    rms_shape x;
    call_shape shape;
    int64_t outer[OUTER_AXES];
    /* For each axis of x in the walk's order: its number in `shape`, and the case's axis that it is
     * part of. The axes of a row come last, and are part of none. */
    int32_t order[RMS_MAX_RANK], case_axis[RMS_MAX_RANK];
    /* For each role, the case's axes that it is broadcast over. */
    axis_set broadcast_axes[RMS_ROLES];
    /* For each role, its row-major strides in the walk's order. They are 0 where it is broadcast.
     */
    int64_t strides[RMS_ROLES][RMS_MAX_RANK];
} row_walk;

/* Makes the walk in which the sums of this reduced output are consecutive. */
row_walk walk_for(rms_shape x, const call_shape *shape, rms_role reduced_output);

/* Where one row of a case's operand lies in the caller's tensor. */
typedef struct row_place {
    int64_t start, stride; /* These give the row-major index of each of its elements. */
    int64_t number; /* This counts the rows as if a channel axis had been moved to the end. */
} row_place;

row_place place_of_row(const row_walk *walk, rms_role role, int64_t row);

/* The shape of a case's operand, with all of x's axes apart and in the walk's order. */
rms_shape walked_shape(const row_walk *walk, rms_role role);

/* Puts the strides of a tensor of x's shape into the walk's order. */
void walked_strides(const row_walk *walk, const rms_tensor *tensor, int64_t strides[RMS_MAX_RANK]);

#endif
