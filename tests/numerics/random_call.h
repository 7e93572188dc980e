/* Draws calls for the property test: any direction, shape, operands, dtypes and options, with
 * values of any magnitude. It uses the seeded generator of fixtures.h. */
#ifndef TESTS_RANDOM_CALL_H
#define TESTS_RANDOM_CALL_H

#include "fixtures.h"

typedef struct random_call {
    rms_direction direction;
    call_options options;
    rms_shape shape, row_shape; /* of x, and of its normalized dimensions */
    int64_t width;
    axis_set weight_axes, bias_axes; /* the leading axes of x that they have */
    /* The call itself has its rows last. If this is not 0, it is also made with them moved here. */
    int32_t channel_axis;
    bool has_extreme_rows;
    rms_tensor *packed[RMS_ROLES]; /* each in its own memory; NULL for what the call lacks */
    /* For a run in place: the input whose memory each output takes, or RMS_NO_ROLE. */
    rms_role overwrites[RMS_ROLES];
} random_call;

/* Without `takes_pieces`, it draws no call that such a backend must refuse. */
random_call draw_call(rms_device *device, bool takes_pieces);

static inline int32_t leading_rank(const random_call *call) {
    return call->shape.rank - call->row_shape.rank;
}

/* The leading axes of x that an operand has, and its shape with a 1 for each of the others. */
axis_set axes_of(const random_call *call, rms_role role);
rms_shape full_rank_shape(const random_call *call, rms_role role);

static inline bool one_in(int64_t n) { return draw(1, n) == 1; }

#endif
