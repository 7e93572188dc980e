/* Puts a call's axes in the order that the plugin ABI needs, without moving any data.
 *
 * A backend's rows are x's last axes, so a channel axis goes to the end. A backend's samples are
 * runs of consecutive rows, so the axes that count the samples go to the front:
 *
 *     x [B, C, H, W], channel axis 1            becomes  [B, H, W, C]
 *     x [T, H, D], dweight [H, D], axis -1      becomes  [H, T, D]
 *
 * The other axes keep their order. So do the rows that one row of a reduced output sums, on which
 * its bits depend. */
#ifndef CORE_CALL_AXES_H
#define CORE_CALL_AXES_H

#include "core/call/lower.h"

/* Most calls have neither a channel axis nor modulation, and need not call order_axes. */
static inline bool may_need_ordering(const call_shape *shape) {
    return shape->first_row_axis != shape->outer_rank || shape->modulated_axes;
}

/* Chooses the order. If that is not x's own, it gives each operand a view in that order. */
void order_axes(lowered_call *lowered);

/* All of an operand, with its axes in the call's order. */
layout ordered_layout(const lowered_call *lowered, const operand *each);

#endif
