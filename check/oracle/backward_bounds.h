/* The error bounds of the gradients. */
#ifndef CHECK_ORACLE_BACKWARD_BOUNDS_H
#define CHECK_ORACLE_BACKWARD_BOUNDS_H

#include "check/oracle/bounded_call.h"

/* The call must be prepared, and have its exact values. A reduced output gets its bounds in the
 * piece that ends its sums. */
rms_status bound_gradients(const bounded_call *call);

#endif
