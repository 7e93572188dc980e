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
    bool has_extreme_rows;
    rms_tensor *packed[RMS_ROLES]; /* each in its own memory; NULL for what the call lacks */
    /* For a run in place: the input whose memory each output takes, or RMS_NO_ROLE. */
    rms_role overwrites[RMS_ROLES];
} random_call;

random_call draw_call(rms_device *device);

static inline bool one_in(int64_t n) { return draw(1, n) == 1; }

#endif
