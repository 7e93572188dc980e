/* Times one call on one device, turn by turn with a copy of the same size. */
#ifndef CLI_TIMING_H
#define CLI_TIMING_H

#include "cli.h"

typedef struct workload {
    rms_shape shape;
    rms_dtype dtype;
    bool backward;
    rms_dtype weight_dtype; /* RMS_DTYPE_NONE for x's */
    double weight_offset;
    bool early_rounding, residual;
} workload;

typedef struct timing {
    double seconds, low, high; /* the median and the quartiles */
    double rate, copy_rate;    /* bytes read and written in a second */
} timing;

rms_status time_workload(rms_device *device, const workload *load, timing *result);

#endif
