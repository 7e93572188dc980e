/* Times one call on one device, beside a plain copy of x.
 *
 * A norm is bound by memory, so the copy's rate is the limit to compare it with. The call and the
 * copy are timed in alternation, so that whatever else slows the machine slows both alike. */
#ifndef CLI_RUN_TIMING_H
#define CLI_RUN_TIMING_H

#include <rmsnorm/args.h>

typedef struct timed_shapes {
    rms_shape x;
    rms_shape weight; /* also that of the bias, and of their gradients */
} timed_shapes;

typedef struct timing {
    double median_seconds; /* of one call */
    double lower_quartile_seconds, upper_quartile_seconds;
    /* Bytes read and written in a second. The call's rate counts each operand of x's shape once. */
    double bytes_per_second, copy_bytes_per_second;
    bool is_host_memory;
} timing;

/* `call` has no tensors. It gives the direction and the options, and in `dtypes` the dtype of each
 * operand that the call is to have. Those that the direction takes are made here, with random
 * values. */
rms_status time_call(rms_device *device, const rms_args *call, timed_shapes shapes, timing *result);

#endif
