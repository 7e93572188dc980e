/* The error bounds of forward's outputs. */
#ifndef CHECK_ORACLE_FORWARD_BOUNDS_H
#define CHECK_ORACLE_FORWARD_BOUNDS_H

#include "check/oracle/bounded_call.h"

/* Sets the sum's exact values as well as its bounds. The call must still have its residual. */
void bound_sum(const bounded_call *call);

/* The call must be prepared, and have its exact values. */
void bound_y(const bounded_call *call);

#endif
