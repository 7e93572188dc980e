/* Finds a call's call_shape: which of x's axes form a row, and along which of the others the weight
 * and the bias change. It checks the shape of every tensor that is present, and reads no device. */
#ifndef CORE_CALL_SHAPE_H
#define CORE_CALL_SHAPE_H

#include "common/call.h"

/* The call must have an x. */
rms_status find_shape(const norm_call *call, call_shape *shape);

/* Makes the options name the row's axes outright, counting from the end of x. The row then stays
 * the same if the call loses the weight or the bias whose rank was the default. */
static inline void name_row_axes(const call_shape *shape, call_options *options) {
    if (options->channel_axis) {
        options->channel_axis = shape->first_row_axis - rank_of_x(shape);
    } else {
        options->normalized_rank = shape->normalized_rank;
    }
}

/* Returns the error for an axis that x does not have. */
rms_status refuse_axis(const rms_shape *x, double axis);

#endif
