/* Which side of l2-clamped's clamp a row is on.
 *
 * y is continuous there, but dx jumps: a clamped row's divisor does not depend on x, so nothing is
 * subtracted from its gradient. A row whose norm is within rounding of eps may fall on either side.
 * It must then be right for one of them as a whole, and nothing between the two passes. */
#ifndef CHECK_ORACLE_CLAMP_H
#define CHECK_ORACLE_CLAMP_H

#include "check/oracle/bounded_call.h"

/* Whether a group is clamped however its sum of squares is rounded. */
bool is_surely_clamped(const bounded_call *call, const row_group *group);

/* For each group that may fall on either side, this replaces the exact dx and dgate with those of
 * the side that the device's `outputs` are nearer to. The call must be a prepared backward. */
rms_status follow_device_at_clamp(rms_device *reference, const bounded_call *call,
                                  const host_arrays *outputs);

#endif
